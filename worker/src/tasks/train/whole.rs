//! Models on so few rows that one task fits them sooner than many could.

use bytes::Bytes;
use policyjob_learn::boosting::{Boosting, FitThreads};
use policyjob_learn::data::block::Block;
use policyjob_learn::labels::Labels;
use policyjob_learn::tree::growth::grow;
use policyjob_learn::tree::leaves::LeafSums;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::encode;
use serde::{Deserialize, Serialize};

use super::{boost, leaves};
use crate::output::work::WorkFile;
use crate::tasks::{Executor, TaskContext, TaskResult};

/// The rows that a booster takes from some blocks.
#[derive(Default, Serialize, Deserialize)]
struct BoosterSample {
    /// As each block stores them.
    rows: Vec<Bytes>,
    labels: Labels,
}

impl BoosterSample {
    fn append(&mut self, other: Self) {
        self.rows.extend(other.rows);
        self.labels.append(other.labels);
    }
}

pub(crate) fn draw_sample(context: &TaskContext, id: u16) -> Result<TaskResult> {
    let plan = context.plan()?;
    let booster = plan.booster(id);
    let of_block = |view: &TaskContext| {
        let block = view.training_rows()?;
        let rows = booster.rows(&block);
        Ok(BoosterSample {
            rows: vec![block.store(&rows).into()],
            labels: view.labels(booster.aim.stage)?.select(&rows),
        })
    };
    let sample = context.sum_blocks(of_block, BoosterSample::append)?;
    Ok(TaskResult::shards(vec![encode(&sample)?]))
}

impl FitThreads for Executor {
    type Error = Failure;

    fn map<T: Send, U: Send>(&self, items: Vec<T>, call: impl Fn(T) -> U + Sync) -> Result<Vec<U>> {
        self.check_wanted()?;
        Ok(self.cores.map(items, call))
    }
}

pub(crate) fn fit_booster(context: &TaskContext, id: u16) -> Result<TaskResult> {
    let mut sample = BoosterSample::default();
    context.merge_shards(0, |part| sample.append(part))?;
    let block = Block::join(&sample.rows, context.row_layout()?);

    let plan = context.plan()?;
    let booster = plan.booster(id);
    let model = context.with_finder(booster.aim.stage, |finder| {
        let boosting = Boosting::new(booster, finder.label_stats, context.executor.kernel);
        boost::with_rows(context, booster, &block, &sample.labels, |rows| {
            boosting.fit(finder, rows, context.executor)
        })?
    })?;
    context.work().save(WorkFile::Model(id), &model)?;
    Ok(TaskOutput::Done.into())
}

pub(crate) fn grow_trees(context: &TaskContext, numbers: &[u32]) -> Result<TaskResult> {
    let blocks = context.blocks()?;
    let label_stats = context.learner_label_stats()?;
    let estimator = leaves::estimator(context, &label_stats)?;
    for &tree in numbers {
        context.executor.check_wanted()?;
        let samples = blocks.iter().map(|block| block.tree_sample(tree));
        let mut samples = samples.collect::<Result<Vec<_>>>()?;
        let structure = context.with_tree_finder(tree, |finder| Ok(grow(&finder, tree, &mut samples)?.structure))?;

        let mut sums = LeafSums::new(&structure, label_stats.shares.len());
        for block in &blocks {
            sums.merge(&leaves::sum_block(block, &estimator, tree, &structure)?);
        }
        let filled = estimator.fill(&structure, sums);
        context.work().save(WorkFile::Tree(tree), &filled)?;
    }
    Ok(TaskOutput::Done.into())
}
