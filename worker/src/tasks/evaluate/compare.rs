//! What each policy of `evaluate` is worth on the log.

use policyjob_learn::data::arms::ArmId;
use policyjob_learn::evaluation::effects::Effects;
use policyjob_learn::evaluation::interval::FittedOn;
use policyjob_learn::evaluation::values::{Choices, ValueTotals};
use policyjob_learn::{merge_by_field, refuse};
use policyjob_protocol::failure::Result;
use policyjob_protocol::job::TRAINED;
use policyjob_protocol::task::TaskOutput;
use serde::{Deserialize, Serialize};

use super::contenders::Benchmark;
use crate::output::work::WorkFile;
use crate::tasks::{TaskContext, TaskResult, expected};

#[derive(Default, Serialize, Deserialize)]
struct LogTotals {
    /// Of the job's policies, over its baseline.
    policies: ValueTotals,
    /// Of the trained policy, over that of `latest`. They are empty if there is none.
    over_latest: ValueTotals,
}

merge_by_field!(LogTotals { policies, over_latest });

pub(crate) fn compare(context: &TaskContext) -> Result<TaskResult> {
    context.sum_into_shard(sum_values)
}

fn choices(arms: &[ArmId]) -> Choices<'_> {
    Choices {
        arms,
        final_arms: None,
        lottery: None,
    }
}

fn sum_values(context: &TaskContext) -> Result<LogTotals> {
    let block = &*context.training_rows()?;
    let named = &expected(&context.executor.job.evaluate)?.policies;
    let arms = context.contenders_choices(block)?;
    let baseline = match context.benchmark(&context.experiment()?.contract)? {
        Benchmark::Contender(place) => arms[place].clone(),
        Benchmark::Arm(arm) => vec![arm; block.len()],
    };
    let (of_named, of_latest) = arms.split_at(named.len());
    let policies: Vec<Choices> = of_named.iter().map(|arms| choices(arms)).collect();
    let trained = named.keys().position(|name| name == TRAINED);

    let valuation = context.net_valuation(None)?;
    valuation.with_rows(context, block, context.cross_fitted(block)?, |rows| {
        let over_latest = trained
            .zip(of_latest.first())
            .map(|(trained, latest)| ValueTotals::of(&rows, &[choices(&arms[trained])], latest));
        Ok(LogTotals {
            policies: ValueTotals::of(&rows, &policies, &baseline),
            over_latest: over_latest.unwrap_or_default(),
        })
    })
}

pub(crate) fn merge_values(context: &TaskContext) -> Result<TaskResult> {
    let totals: LogTotals = context.merged()?;
    let effects = context.file::<Effects>(WorkFile::Effects)?;
    let Some(values) = totals.policies.conclude(&effects, FittedOn::SameRows) else {
        refuse!("evaluate.id: all rows are one unit, so no interval can be given");
    };
    let over_latest = totals.over_latest.conclude(&effects, FittedOn::SameRows);
    let lead = over_latest.and_then(|values| Some(values.policies.first()?.over_baseline));
    context.work().save(WorkFile::LeadOverLatest, &lead)?;
    context.work().save(WorkFile::Evaluation, &values)?;
    Ok(TaskOutput::Done.into())
}
