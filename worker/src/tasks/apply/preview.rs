//! A look at the scored rows before training, so that a bad cost or too much exploration does not wait for its end.
//!
//! There are no scores yet, so every outcome counts as zero and a spend is the least that it can be.

use std::collections::BTreeSet;

use policyjob_learn::decision::actions::Candidates;
use policyjob_learn::decision::menu::Menu;
use policyjob_learn::decision::supply::Demand;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::encode;

use crate::output::work::WorkFile;
use crate::tasks::{TaskContext, TaskResult, expected};

pub(crate) fn preview(context: &TaskContext, input_split: u32) -> Result<TaskResult> {
    let job = &context.executor.job;
    let manifest = context.manifest()?;
    let scoring = expected(&manifest.score)?;
    let contract = &context.experiment()?.contract;
    let decision = context.decision_for(contract)?;
    let constraints = job.limits.by_arm(contract)?;

    // Some column must be read for the rows to be counted.
    let column = scoring.unit.iter().chain(&scoring.features).next();
    let source = scoring.source.narrowed(&BTreeSet::from_iter(column.cloned()));
    let mut demand = Demand::new(contract.arms.len());
    let rows = context.read(&source, input_split, |batch| {
        let columns = batch.terms(&scoring.terms)?;
        let units = batch.unit_hashes(scoring.unit.as_deref())?;
        let candidates = Candidates {
            menu: &Menu::new(&decision, contract.control, &columns)?,
            scores: &vec![vec![0.0; batch.rows()]; contract.arms.len()],
            exploration: job.explore.as_ref().zip(units.as_deref()),
        };
        for row in 0..batch.rows() {
            demand.add_row(
                &constraints,
                candidates.menu.row(candidates.scores, row),
                candidates.lot(row),
            );
        }
        Ok(())
    })?;
    Ok(TaskResult {
        rows,
        ..TaskResult::shards(vec![encode(&demand)?])
    })
}

pub(crate) fn merge_previews(context: &TaskContext) -> Result<TaskResult> {
    let contract = &context.experiment()?.contract;
    let mut demand = Demand::new(contract.arms.len());
    context.merge_shards(0, |part| demand.merge(&part))?;
    let supply = demand.supply(&context.executor.job.limits.by_arm(contract)?, &contract.arms)?;
    context.work().save(WorkFile::PreviewedSupply, &supply)?;
    Ok(TaskOutput::Done.into())
}
