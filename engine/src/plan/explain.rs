//! A job's logical, optimised and physical plan, in words.

use policyjob_learn::boosting::Target;
use policyjob_learn::phrase::{count, quote};
use policyjob_protocol::job::{Dimensions, Job, Train};
use policyjob_worker::input::Source;
use policyjob_worker::input::plan::Plan;
use policyjob_worker::meter::{Meter, OperatorUsage};
use policyjob_worker::output::work::Manifest;

/// The operators from first to last, for the training input and for the scored one.
fn operators(job: &Job, plans: [Option<&Plan>; 2]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut chain = |plan: &Plan, last: Vec<String>| {
        let operators = plan.describe().into_iter().chain(last).enumerate();
        lines.extend(operators.map(|(place, operator)| format!("  {}{operator}", if place == 0 { "" } else { "-> " })));
    };
    if let (Some(train), Some(plan)) = (&job.train, plans[0]) {
        let learn = format!(
            "Train {:?}: the effect of {} on {}",
            train.learner.kind,
            quote(&train.treatment),
            quote(&train.outcome)
        );
        let evaluate = (train.holdout > 0.0).then(|| format!("Evaluate on a holdout of {}", train.holdout));
        chain(
            plan,
            [learn]
                .into_iter()
                .chain(evaluate)
                .chain([format!("Write the policy to {:?}", job.output)])
                .collect(),
        );
    }
    if let Some(plan) = plans[1] {
        let budget = job
            .prices
            .budget
            .map_or(String::new(), |budget| format!(" within a budget of {budget}"));
        chain(
            plan,
            vec![
                format!("Score{budget}"),
                format!("Write {:?} to {:?}", job.output_format, job.output),
            ],
        );
    }
    lines
}

/// One kind of task.
struct PlanLine<'a> {
    stage: &'static str,
    task: &'static str,
    does: String,
    /// The input whose operators are fused into it.
    reads: Option<&'a Source>,
}

fn line(stage: &'static str, task: &'static str, does: impl Into<String>) -> PlanLine<'static> {
    PlanLine {
        stage,
        task,
        does: does.into(),
        reads: None,
    }
}

fn training<'a>(train: &Train, source: &'a Source) -> Vec<PlanLine<'a>> {
    // Which models there are does not depend on the size of the data.
    let method = train.plan(Dimensions {
        rows: 1,
        features: 1,
        arms: 2,
        bins: 2,
    });
    let models = [(Target::Baseline, "the baseline"), (Target::Effects, "the effects")];
    let models = models
        .into_iter()
        .filter(|&(target, _)| !method.ids(|own| own == target).is_empty())
        .map(|(_, name)| name);
    let own = (!train.learner.boosts() && !train.learner.pairs()).then_some("the trees");
    let grown: Vec<&str> = train
        .observational
        .then_some("the chances")
        .into_iter()
        .chain(models)
        .chain(own)
        .collect();
    let mut lines = vec![
        PlanLine {
            reads: Some(source),
            ..line("Profile", "Profile", "count and sample the rows")
        },
        line("Profile", "Contract", "merge them into the contract"),
        PlanLine {
            reads: Some(source),
            ..line("Lock", "Scatter", "bin the rows")
        },
        line("Lock", "Gather", "[all-to-all, by key] join them into blocks"),
        line("Grow", "Survey", "sum each block's labels"),
        line("Grow", "Settle", "merge them into scales and means"),
        line(
            "Grow",
            "Count",
            format!("for each level of {}: histograms of each block", grown.join(", ")),
        ),
        line("Grow", "Search", "[all-to-all, by feature] find the best splits"),
    ];
    if !method.boosters.is_empty() {
        lines.extend([
            line("Grow", "Save", "save boosted rounds"),
            line("Grow", "Keep", "save each boosted model"),
        ]);
    }
    if train.learner.pairs() {
        lines.push(line("Grow", "CountPairs", "histograms of each pair of features"));
        lines.push(line(
            "Grow",
            "SearchPairs",
            "[all-to-all, by root feature] find the best tree",
        ));
    }
    if !train.learner.boosts() {
        lines.extend([
            line("Grow", "Fill", "sum each block by leaf"),
            line("Grow", "Finish", "save the trees"),
        ]);
    }
    lines.extend([
        line("Grow", "Diagnose", "sample each block"),
        line("Grow", "Assemble", "make the policy"),
    ]);
    lines
}

fn tasks<'a>(job: &Job, manifest: &'a Manifest) -> Vec<PlanLine<'a>> {
    let mut lines = vec![line("Inspect", "Inspect", "pin the files and cut them into splits")];
    let scored = manifest.score.as_ref().map(|scoring| &scoring.source);
    lines.extend(
        job.train
            .iter()
            .zip(&manifest.train)
            .flat_map(|(train, (source, _))| training(train, source)),
    );
    if job.prices.budget.is_some() {
        lines.push(PlanLine {
            reads: scored,
            ..line("Allocate", "Price", "bin, traverse, and price each upgrade")
        });
        lines.extend([
            line("Allocate", "Bid", "sum their costs"),
            line("Allocate", "Narrow", "close in on the shadow price"),
        ]);
    }
    if job.train.as_ref().is_some_and(|train| train.holdout > 0.0) {
        lines.extend([
            line("Evaluate", "Evaluate", "sum each block's holdout"),
            line("Evaluate", "Conclude", "merge the sums"),
        ]);
    }
    lines.extend(scored.map(|_| PlanLine {
        reads: scored,
        ..line("Score", "Score", "bin, traverse, and write")
    }));
    lines.push(line("Commit", "Commit", "write the report, the commit mark and latest"));
    lines
}

fn used(usage: Option<OperatorUsage>, bytes: &str) -> String {
    let Some(usage) = usage else { return String::new() };
    let counts = [(usage.runs, "tasks"), (usage.rows, "rows"), (usage.bytes, bytes)];
    let counts: String = counts
        .iter()
        .filter(|(value, _)| *value > 0)
        .map(|(value, what)| format!("{} {what}, ", count(*value)))
        .collect();
    format!("  ({counts}{:.3} s)", usage.time.as_secs_f64())
}

fn physical(job: &Job, manifest: &Manifest, meter: &Meter) -> Vec<String> {
    let (mut lines, mut last_stage) = (Vec::new(), "");
    for PlanLine {
        stage,
        task,
        does,
        reads,
    } in tasks(job, manifest)
    {
        let stage = if std::mem::replace(&mut last_stage, stage) == stage {
            ""
        } else {
            stage
        };
        lines.push(format!(
            "  {stage:9}{task:12}{does}{}",
            used(meter.get(task, None), "bytes shuffled")
        ));
        let Some(source) = reads else { continue };
        let [splits, files, pruned] =
            [source.splits() as usize, source.files(), source.pruned].map(|value| count(value as u64));
        lines.push(format!(
            "{:23}fused, in {splits} split(s) of {files} file(s), with {pruned} file(s) or row group(s) ruled out:",
            ""
        ));
        for (step, operator) in source.plan.describe().iter().enumerate() {
            let operator = if step == 0 { "Read" } else { operator };
            lines.push(format!(
                "{:25}{operator}{}",
                "",
                used(meter.get(task, Some(step)), "bytes read")
            ));
        }
    }
    lines
}

/// The three plans. What `meter` has measured is added to the last; its times are summed over all threads.
pub fn describe(job: &Job, manifest: &Manifest, logical: &[Option<Plan>; 2], meter: &Meter) -> Vec<String> {
    let optimised = [
        manifest.train.as_ref().map(|(source, _)| &source.plan),
        manifest.score.as_ref().map(|scoring| &scoring.source.plan),
    ];
    let sections = [
        ("Logical plan", operators(job, logical.each_ref().map(Option::as_ref))),
        ("\nOptimised plan", operators(job, optimised)),
        ("\nPhysical plan", physical(job, manifest, meter)),
    ];
    sections
        .into_iter()
        .flat_map(|(title, lines)| [title.into()].into_iter().chain(lines))
        .collect()
}
