//! Commit: turn the work files into a result, mark it whole, and point `latest` at it.

use policyjob_learn::arms;
use policyjob_learn::evaluation::Evaluation;
use policyjob_learn::phrase::{count, quote};
use policyjob_learn::policy::{FORMAT_VERSION, Policy};
use policyjob_learn::refuse;
use policyjob_learn::tree::Node;
use serde::Serialize;

use super::{Context, Executor, Made};
use crate::failure::{Failure, Result};
use crate::input::Source;
use crate::output::record::{Decided, Record, RootSplit, Summary, Timings};
use crate::output::results::json;
use crate::output::scores::{Receipt, Tally};
use crate::output::work::{Name, Training};
use crate::storage::overlapped;
use crate::task::{Output, RunId};

const MAX_WARNINGS: usize = 20;

/// A file's content with the format version before it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Versioned<'a, T> {
    format_version: u32,
    #[serde(flatten)]
    content: &'a T,
}

fn add_json(context: &Context, record: &mut Record, path: &str, content: &impl Serialize) -> Result<()> {
    record.files.push(context.results().add(path, json(&Versioned { format_version: FORMAT_VERSION, content })?)?);
    Ok(())
}

fn root_split(policy: &Policy) -> Option<RootSplit> {
    let Node::Branch(root) = policy.trees().first()?.0.first()? else { return None };
    let feature = &policy.contract().features[usize::from(root.split.feature)];
    Some(RootSplit {
        feature: feature.name.clone(),
        // Through its text, so that 500.005 does not show as 500.0050048828125.
        threshold: root.split.threshold(feature).and_then(|threshold| threshold.to_string().parse().ok()),
        categories: root.split.categories(feature).into_iter().take(20).cloned().collect(),
        missing: root.split.missing,
        score: root.score,
    })
}

fn add_training(context: &Context, policy: &Policy, record: &mut Record) -> Result<()> {
    let (experiment, train, work) = (context.experiment()?, context.train()?, context.work());
    let Training { arm_rows, .. } = work.load(Name::Training)?;
    let rows = &mut record.summary.rows;
    (rows.skipped, rows.trained) = (experiment.skipped, arm_rows.iter().sum());
    rows.held_out = experiment.dimensions().rows - rows.trained;
    rows.read = rows.skipped + rows.trained + rows.held_out;
    if rows.skipped > 0 {
        record.warnings.push(format!("{} rows have no arm or no outcome and were skipped.", count(rows.skipped)));
    }
    if policy.trees().iter().all(|tree| tree.0.len() == 1) {
        record
            .warnings
            .push("No tree found a split, so every row gets the same arm. With few rows, lower minLeafRows.".into());
    }
    for (index, (arm, &rows)) in policy.contract().arms.iter().zip(&arm_rows).enumerate() {
        if !train.learner.can_split_arm(rows) {
            let effect = if index == policy.contract().control.index() {
                "no effect can be told from noise"
            } else {
                "it is never chosen"
            };
            record.warnings.push(format!("The arm {} has only {rows} training rows, so {effect}.", quote(arm)));
        }
    }
    if train.holdout > 0.0 {
        match work.load::<Option<Evaluation>>(Name::Evaluation)? {
            Some(evaluation) => {
                add_json(context, record, "evaluation.json", &evaluation)?;
                record.summary.evaluation = Some(evaluation);
            }
            None => record.warnings.push("The holdout has too few rows to evaluate the policy.".into()),
        }
    }
    Ok(())
}

fn add_scores(context: &Context, policy: &Policy, source: &Source, record: &mut Record) -> Result<()> {
    let (contract, work, mut tally) = (policy.contract(), context.work(), Tally::new(policy));
    for splits in (0..source.splits()).collect::<Vec<_>>().chunks(1024) {
        for receipt in overlapped(splits, |&split| work.load::<Receipt>(Name::Receipt(split)))? {
            tally.merge(&receipt.tally);
            record.files.extend(receipt.file);
        }
    }
    let summary = &mut record.summary;
    summary.rows.scored = tally.actions.iter().sum();
    if context.executor.job.train.is_none() {
        summary.rows.read = summary.rows.scored;
    }
    if summary.rows.scored == 0 {
        refuse!("score.input: the input is empty: it has no rows");
    }
    summary.scores_signature = Some(tally.signature.signature());
    summary.decision = Some(Decided {
        spend: policy.decision().costs.iter().zip(&tally.actions).map(|(cost, &rows)| cost * rows as f64).sum(),
        actions: contract.arms.iter().cloned().zip(tally.actions).collect(),
    });
    for (feature, rows) in contract.features.iter().zip(tally.unseen).filter(|(_, rows)| *rows > 0) {
        let (rows, feature) = (count(rows), quote(&feature.name));
        record.warnings.push(format!(
            "{rows} scored rows have a category of {feature} that training never saw; it was treated as missing."
        ));
    }
    Ok(())
}

fn write_result(context: &Context, timings: &Timings) -> Result<Record> {
    let (manifest, (policy, _), results) = (context.manifest()?, &*context.policy()?, context.results());
    let contract = policy.contract();
    let sources =
        manifest.train.iter().map(|(source, _)| source).chain(manifest.score.iter().map(|(source, _)| source));
    sources.into_iter().try_for_each(|source| source.check_unchanged(&context.executor.storage))?;
    let mut record = Record {
        format_version: FORMAT_VERSION,
        run: context.assignment.run.to_string(),
        summary: Summary {
            path: results.address(),
            contract_signature: contract.signature(),
            policy_signature: policy.signature().into(),
            root_split: root_split(policy),
            ..Summary::default()
        },
        warnings: Vec::new(),
        score_columns: contract.arms.iter().cloned().zip(arms::score_columns(&contract.arms)).collect(),
        files: Vec::new(),
        timings: timings.clone(),
    };
    if manifest.train.is_some() {
        add_training(context, policy, &mut record)?;
    }
    if let Some((source, _)) = &manifest.score {
        add_scores(context, policy, source, &mut record)?;
    }
    if record.warnings.len() > MAX_WARNINGS {
        let more = record.warnings.split_off(MAX_WARNINGS - 1).len();
        record.warnings.push(format!("There are {more} more warnings."));
    }
    add_json(context, &mut record, "contract.json", contract)?;
    record.files.push(results.add("policy.json", context.work().load_bytes(Name::Policy)?)?);
    let present = results.present()?;
    if let Some(file) = record.files.iter().find(|file| !present(file)) {
        return Err(Failure::StartOver(format!("{} is gone from {}", file.path, results.address())));
    }
    results.commit(&record)?;
    Ok(record)
}

pub fn commit(context: &Context, timings: &Timings) -> Result<Made> {
    // An earlier attempt may have committed, and cleared the work files, before its report was lost.
    let record = context.results().committed()?.map_or_else(|| write_result(context, timings), Ok)?;
    publish(context.executor, context.assignment.run, record, false)
}

pub(super) fn publish(executor: &Executor, run: RunId, record: Record, reused: bool) -> Result<Made> {
    executor.check_wanted()?;
    let mut published = executor.results(run).publish(record, reused)?;
    if let Err(failure) = executor.work(run).clear() {
        published.warnings.push(format!("The work files were left behind: {failure}"));
    }
    Ok(Output::Published(serde_json::to_string(&published).map_err(Failure::bug)?).into())
}
