//! What each policy of `evaluate` is worth on the log.

use policyjob_learn::evaluation::effects::Effects;
use policyjob_learn::evaluation::interval::FittedOn;
use policyjob_learn::evaluation::values::{Choices, ValueTotals};
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;

use super::contenders::Benchmark;
use crate::output::work::WorkFile;
use crate::tasks::{TaskContext, TaskResult};

pub(crate) fn compare(context: &TaskContext) -> Result<TaskResult> {
    context.sum_into_shard(sum_values)
}

fn sum_values(context: &TaskContext) -> Result<ValueTotals> {
    let block = &*context.training_rows()?;
    let arms = context.contenders_choices(block)?;
    let baseline = match context.benchmark(&context.experiment()?.contract)? {
        Benchmark::Contender(place) => arms[place].clone(),
        Benchmark::Arm(arm) => vec![arm; block.len()],
    };
    let policies: Vec<Choices> = arms
        .iter()
        .map(|arms| Choices {
            arms,
            final_arms: None,
            lottery: None,
        })
        .collect();

    let valuation = context.net_valuation(None)?;
    valuation.with_rows(context, block, context.cross_fitted(block)?, |rows| {
        Ok(ValueTotals::of(&rows, &policies, &baseline))
    })
}

pub(crate) fn merge_values(context: &TaskContext) -> Result<TaskResult> {
    let totals: ValueTotals = context.merged()?;
    let effects = context.file::<Effects>(WorkFile::Effects)?;
    let Some(values) = totals.conclude(&effects, FittedOn::SameRows) else {
        refuse!("evaluate.id: all rows are one unit, so no interval can be given");
    };
    context.work().save(WorkFile::Evaluation, &values)?;
    Ok(TaskOutput::Done.into())
}
