//! What a result says of its experiments: the effects, the policies' values, and the findings that bear on them.

use policyjob_learn::data::contract::request::Section;
use policyjob_learn::decision::Prices;
use policyjob_learn::evaluation::effects::Effects;
use policyjob_learn::evaluation::estimate::Estimate;
use policyjob_learn::evaluation::summary::{Comparison, Evaluation, Rivals};
use policyjob_learn::evaluation::values::{NetValues, OutcomeCounts};
use policyjob_learn::finding::{Finding, FindingCode};
use policyjob_learn::phrase::quote;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::job::PolicySource;
use policyjob_protocol::publication::Gate;
use policyjob_protocol::task::Scope;

use crate::output::evaluation_file::{EvaluationFile, HoldoutDetails, Reported, TreatmentEffect, named};
use crate::output::promotion::HoldoutRule;
use crate::output::record::{LeadOverLatest, Record};
use crate::output::work::{ComparedRun, Training, WorkFile};
use crate::tasks::evaluate::contenders::Benchmark;
use crate::tasks::evaluate::holdout::Concluded;
use crate::tasks::findings::evaluation::{self, Judged};
use crate::tasks::{TaskContext, expected, findings};

/// What was found in the scope's rows, before any policy was judged on them.
fn findings_in_rows(context: &TaskContext) -> Result<Vec<Finding>> {
    let train = context.train()?;
    let experiment = context.experiment()?;
    let mut found = findings::design::of(train, &experiment, &context.design()?);
    let effects = context.file::<Effects>(WorkFile::Effects)?;
    found.extend(evaluation::without_control(train, &experiment, &effects));
    if train.observational && train.features.is_empty() && train.section == Section::Evaluate {
        found.push(findings::design::unadjusted());
    }
    found.extend(context.file::<Training>(WorkFile::Training)?.findings.clone());
    if context.manifest()?.experiment(context.scope)?.audit.is_some() {
        found.extend(context.work().load::<Vec<Finding>>(WorkFile::Audit)?);
    }
    // Clusters unbalance the features, and other advice would then mislead.
    if found.iter().any(|finding| finding.code == FindingCode::Clusters) {
        found.retain(|finding| finding.code != FindingCode::Imbalance);
    }
    if train.section == Section::Evaluate && context.executor.job.train.is_some() {
        for finding in &mut found {
            finding.message.insert_str(0, "In evaluate.input: ");
        }
    }
    Ok(found)
}

/// Adds what the scope's rows say with no policy, unless the record has that from the training rows.
fn add_effects(context: &TaskContext, record: &mut Record, file: &mut EvaluationFile) -> Result<()> {
    record.findings.extend(findings_in_rows(context)?);
    if record.summary.rows.read > 0 {
        return Ok(());
    }
    let experiment = context.experiment()?;
    record.summary.rows.read = experiment.census.used.saturating_add(experiment.census.skipped);
    record.summary.rows.skipped = experiment.census.skipped;

    let effects = context.file::<Effects>(WorkFile::Effects)?;
    record.summary.effects = named(&experiment.contract.arms, effects.outcome.by_arm.clone());
    for (arm, &effect) in &record.summary.effects {
        let treatment = TreatmentEffect { effect, curves: None };
        file.treatments.insert(arm.clone(), treatment);
    }
    Ok(())
}

fn add_holdout(
    context: &TaskContext,
    concluded: &Concluded,
    record: &mut Record,
    file: &mut EvaluationFile,
) -> Result<()> {
    let train = context.train()?;
    let experiment = context.experiment()?;
    let policy = &context.learned_policy()?.policy;
    let Concluded { values, curves, .. } = concluded;
    let evaluated = values
        .policies
        .first()
        .ok_or_else(|| Failure::bug("no policy was evaluated"))?;
    let supply = context.supply()?;
    let rivals = Rivals {
        arms: &experiment.contract.arms,
        best_arm: concluded.best_arm,
        supply: supply.as_deref(),
    };
    let evaluation = Evaluation::new(values, evaluated, &rivals, train.holdout.folds());

    let judged = Judged {
        train,
        experiment: &experiment,
        values,
        names: vec!["the policy".into()],
    };
    record.findings.extend(judged.findings());
    record
        .findings
        .extend(evaluation::of_loss(&context.executor.job, &evaluation));
    record.summary.evaluation = Some(evaluation.clone());

    for (arm, curves) in experiment.contract.arms.iter().zip(&curves.by_arm) {
        if let Some(treatment) = file.treatments.get_mut(arm) {
            treatment.curves = Some(curves.clone());
        }
    }
    file.holdout = Some(HoldoutDetails {
        evaluation,
        spend: policy.decision().spend_varies().then_some(evaluated.spend),
        effective_sample_size: evaluated.effective_rows,
        value_by_spend: curves.value_by_spend.clone(),
        importance: policy.importance(),
    });
    Ok(())
}

pub(super) fn add_training(context: &TaskContext, record: &mut Record, file: &mut EvaluationFile) -> Result<()> {
    add_effects(context, record, file)?;
    let train = context.train()?;
    let experiment = context.experiment()?;
    let rows = &mut record.summary.rows;
    rows.trained = experiment.counted(context.file::<Training>(WorkFile::Training)?.rows);
    rows.held_out = experiment.census.used.saturating_sub(rows.trained);
    record.ids_repeat = context.design()?.rows_per_unit > 1.0;
    record.trained_on = Some(experiment.fingerprint.clone());
    record.holdout = HoldoutRule::of(train)?;

    let mut concluded: Option<Concluded> = None;
    if train.is_evaluated() {
        concluded = context.work().load(WorkFile::Evaluation)?;
        let message = "The holdout has too few rows to evaluate the policy. Set train.folds: 5 to evaluate on all.";
        match &concluded {
            Some(concluded) => add_holdout(context, concluded, record, file)?,
            None => record.findings.push(FindingCode::NoEvaluation.saying(message)),
        }
    }
    let reported = Reported {
        train,
        experiment: &experiment,
        effects: &*context.file(WorkFile::Effects)?,
        policy: concluded
            .as_ref()
            .and_then(|concluded| concluded.values.policies.first()),
        policies: &[],
        names: &[],
    };
    reported.add_to(file);
    Ok(())
}

/// Of the policies that have seen the log, and of the first that has costs if the job has none.
fn findings_in_policies(log: &TaskContext) -> Result<Vec<Finding>> {
    let job = &log.executor.job;
    let logged = Some(log.experiment()?.fingerprint.clone());
    let mut found = Vec::new();
    let mut unpriced = None;
    for (place, (name, source)) in (0..).zip(&expected(&job.evaluate)?.policies) {
        let contender = log.within(Scope::Contender(place));
        let trained_on = match source {
            PolicySource::Rule(_) => continue,
            PolicySource::Trained => Some(log.within(Scope::Main).experiment()?.fingerprint.clone()),
            PolicySource::Saved(_) => contender.origin()?.and_then(|origin| origin.trained_on),
        };
        found.extend((trained_on == logged).then(|| evaluation::seen_rows(name)));
        if job.prices == Prices::default() && !contender.policy()?.policy.decision().is_free() {
            unpriced.get_or_insert_with(|| evaluation::unpriced(name));
        }
    }
    found.extend(unpriced);
    Ok(found)
}

/// `log` is a view of the log's scope.
pub(super) fn add_comparison(log: &TaskContext, record: &mut Record, file: &mut EvaluationFile) -> Result<()> {
    add_effects(log, record, file)?;
    let train = log.train()?;
    let experiment = log.experiment()?;
    let contract = &experiment.contract;
    let values: NetValues = log.work().load(WorkFile::Evaluation)?;
    let names: Vec<String> = expected(&log.executor.job.evaluate)?.policies.keys().cloned().collect();
    let baseline = match log.benchmark(contract)? {
        Benchmark::Contender(place) => &names[place],
        Benchmark::Arm(arm) => &contract.arms[arm.index()],
    };

    let judged = Judged {
        train,
        experiment: &experiment,
        values: &values,
        names: names.iter().map(|name| quote(name)).collect(),
    };
    record.findings.extend(judged.findings());
    let limits = log.log_limits()?.by_arm(contract)?;
    let of_policies = names.iter().zip(values.policies.iter().map(|policy| &policy.usage));
    let of_baseline = (!names.contains(baseline)).then_some((baseline, &values.baseline_usage));
    let mut over_limits = Vec::new();
    for (name, usage) in of_policies.chain(of_baseline) {
        let excesses = usage.excesses(&limits, experiment.rows() as f64);
        if !excesses.is_empty() {
            record
                .findings
                .push(evaluation::over_limits(name, &excesses, &contract.arms));
            over_limits.push(name.clone());
        }
    }
    let comparison = Comparison::new(&values, &names, baseline, over_limits);
    record.findings.extend(findings_in_policies(log)?);
    record.summary.rows.evaluated = experiment.census.used;
    record.summary.comparison = Some(comparison.clone());

    let leader = names.iter().position(|name| *name == comparison.leader);
    let reported = Reported {
        train,
        experiment: &experiment,
        effects: &*log.file(WorkFile::Effects)?,
        policy: leader.map(|place| &values.policies[place]),
        policies: &values.policies,
        names: &names,
    };
    reported.add_to(file);
    if file.holdout.is_none() {
        let if_tried = values.arms.iter().zip(&experiment.arm_rows);
        file.logged_arms = named(
            &contract.arms,
            if_tried.map(|(&value, &rows)| (rows > 0).then_some(value)),
        );
    }
    file.comparison = Some(comparison);
    Ok(())
}

/// `log` is a view of the log's scope.
pub(super) fn add_lead_over_latest(log: &TaskContext, latest: &ComparedRun, record: &mut Record) -> Result<()> {
    let experiment = log.experiment()?;
    let logged = Some(experiment.fingerprint.clone());
    for (policy, trained_on) in [("new", &record.trained_on), ("latest", &latest.trained_on)] {
        if *trained_on == logged {
            refuse!(
                "{}: evaluate.input has the rows that the {policy} policy was trained on; name a log that neither has seen",
                Gate::MARGIN_FIELD
            );
        }
    }
    let values: NetValues = log.work().load(WorkFile::Evaluation)?;
    record.compared_on_one_outcome = OutcomeCounts::never_vary(&values.outcome_counts, experiment.binary);
    if let (Some(earlier), Some(own)) = (latest.verdict, &record.summary.evaluation) {
        record.findings.extend(evaluation::lost_verdict(earlier, own.verdict));
    }

    let estimate: Option<Estimate> = log.work().load(WorkFile::LeadOverLatest)?;
    record.summary.over_latest = Some(LeadOverLatest {
        run: latest.run.to_string(),
        rows: experiment.census.used,
        estimate: *expected(&estimate)?,
    });
    Ok(())
}
