//! From a spec's `output` to its gate and its retention.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use policyjob_learn::data::contract::request::Section;
use policyjob_learn::decision::supply::JobLimits;
use policyjob_learn::{Invalid, refuse};
use policyjob_protocol::job::{Evaluate, Holdout, Job, PolicySource, TRAINED, Train};
use policyjob_protocol::publication::{Gate, RunRetention};

use super::experiment::default_learner;
use crate::spec::output::OutputSpec;

const DEFAULT_KEEP_FOR: Duration = Duration::from_secs(24 * 3600);

pub(super) fn retention(spec: &OutputSpec) -> Result<Option<RunRetention>, Invalid> {
    let time = match &spec.keep_for {
        None if spec.keep_runs.is_none() => return Ok(None),
        None => DEFAULT_KEEP_FOR,
        Some(text) => match parse_time(text) {
            Some(time) => time,
            None => refuse!("output.keepFor: {text:?} is not a length of time, such as 90m, 36h or 7d12h"),
        },
    };
    Ok(Some(RunRetention {
        runs: spec.keep_runs,
        time,
    }))
}

fn parse_time(text: &str) -> Option<Duration> {
    let span: Span = text.parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours())
        .ok()?
        .try_into()
        .ok()
}

/// Sets the job's gate, with the log that it needs. Refuses one that could never be judged.
pub(super) fn add_gate(job: &mut Job, spec: &OutputSpec) -> Result<(), Invalid> {
    let conditions = spec.promote_if.clone().unwrap_or_default();
    let is_unjudged = match &job.train {
        Some(train) => !train.is_evaluated(),
        None => job.score.is_none(),
    };
    if conditions.verdict.is_some() && is_unjudged {
        refuse!("output.promoteIf.verdict: this job gives no verdict; it needs train with a holdout or folds");
    }

    let mut holdout = None;
    if conditions.no_worse_than_latest.is_some() {
        let Some(train) = &job.train else {
            refuse!(
                "{}: it compares a new policy with the last; add train",
                Gate::MARGIN_FIELD
            );
        };
        match &job.evaluate {
            Some(evaluate) => check_apart(train, &evaluate.log)?,
            None => holdout = Some(holdout_as_log(train, job.limits.clone())?),
        }
    }

    if spec.promote == Some(false) {
        job.gate.is_closed = true;
        return Ok(());
    }
    job.evaluate = job.evaluate.take().or(holdout);
    job.gate = Gate {
        is_closed: false,
        verdict: conditions.verdict,
        min_rows: conditions.min_rows.map(i64::unsigned_abs),
        margin: conditions.no_worse_than_latest,
    };
    Ok(())
}

/// Refuses a log whose paths the training reads whole.
fn check_apart(train: &Train, log: &Train) -> Result<(), Invalid> {
    let may_leave_rows = train.input.filter.is_some() || matches!(train.holdout, Holdout::Where(_));
    let is_trained_on = |path: &&String| {
        let holds = |trained: &String| *path == trained || path.starts_with(&format!("{trained}/"));
        train.input.paths.iter().any(holds)
    };
    if !may_leave_rows && let Some(path) = log.input.paths.iter().find(is_trained_on) {
        refuse!(
            "{}: evaluate.input has {path}, which the policy is trained on; name a log that it has not seen",
            Gate::MARGIN_FIELD
        );
    }
    Ok(())
}

/// An evaluation of the trained policy on its holdout. Inspect adds the policy of `latest`, and any draw of units.
fn holdout_as_log(train: &Train, limits: JobLimits) -> Result<Evaluate, Invalid> {
    let field = Gate::MARGIN_FIELD;
    let mut input = train.input.clone();
    match &train.holdout {
        Holdout::Share(_) if train.id.is_some() => {}
        Holdout::Share(_) => refuse!(
            "{field}: without train.id it cannot be known which rows the last policy was trained on; \
             set it, or add evaluate with a log that neither policy has seen"
        ),
        // Each ends its line, since it may end in a comment.
        Holdout::Where(condition) => {
            let filter = input.filter.as_deref().unwrap_or("TRUE");
            input.filter = Some(format!("({filter}\n) AND ({condition}\n)"));
        }
        Holdout::Folds(_) | Holdout::Nothing => refuse!(
            "{field}: with folds or with no holdout, the policy is trained on all rows; \
             add evaluate, with a log that neither policy has seen"
        ),
    }
    Ok(Evaluate {
        log: Train {
            section: Section::Evaluate,
            input,
            holdout: Holdout::Nothing,
            segments: Vec::new(),
            other_outcomes: Vec::new(),
            contract: None,
            learner: default_learner(),
            ..train.clone()
        },
        policies: [(TRAINED.into(), PolicySource::Trained)].into(),
        baseline: None,
        limits,
        is_holdout: true,
    })
}
