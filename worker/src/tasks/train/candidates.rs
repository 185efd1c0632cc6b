//! Trees that are grown on net values: where prices vary by row, and as candidates for the best tree within limits.

use std::sync::Arc;

use policyjob_learn::data::block::Block;
use policyjob_learn::decision::FlatPrices;
use policyjob_learn::decision::menu::Menu;
use policyjob_learn::decision::supply::Supply;
use policyjob_learn::decision::terms::TermColumns;
use policyjob_learn::labels::stats::{LabelStats, LabelStatsAccumulator};
use policyjob_learn::labels::{LabelStage, QuantizedLabels};
use policyjob_learn::refuse;
use policyjob_learn::tree::criterion::Criterion;
use policyjob_learn::tree::for_limits::{LeafWorths, TreeSearch};
use policyjob_learn::tree::learner::{Learner, Role};
use policyjob_learn::tree::net_values::{NetValueRows, PricedRows};
use policyjob_learn::tree::row_sample::RowSample;
use policyjob_learn::tree::splitting::SplitFinder;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::encode;

use crate::output::work::WorkFile;
use crate::tasks::cache::BlockPart;
use crate::tasks::{TaskContext, TaskResult};

fn search_before(context: &TaskContext, candidate: u32) -> Result<TreeSearch> {
    if candidate == 0 {
        return Ok(TreeSearch::new(context.experiment()?.contract.arms.len()));
    }
    Ok(TreeSearch::clone(&*context.file(WorkFile::TreeSearch(candidate))?))
}

/// Hands `take` the training rows of the task's block, with the decision's terms.
fn with_priced_rows<T>(context: &TaskContext, take: impl FnOnce(&PricedRows) -> T) -> Result<T> {
    let contract = &context.experiment()?.contract;
    let decision = context.decision_for(contract)?;
    let block = context.training_rows()?;
    let terms = context.training_terms()?;
    let columns = TermColumns::of_block(&terms, &block);
    Ok(take(&PricedRows {
        block: &block,
        labels: &*context.learner_labels()?,
        label_stats: &*context.learner_label_stats()?,
        menu: Menu::new(&decision, contract.control, &columns)?,
    }))
}

fn net_values(context: &TaskContext, candidate: u32) -> Result<Arc<NetValueRows>> {
    context.part(BlockPart::NetValues(candidate), || {
        let prices = search_before(context, candidate)?.prices;
        with_priced_rows(context, |rows| rows.net_values(&prices))
    })
}

pub(crate) fn sum_net_values(context: &TaskContext, candidate: u32) -> Result<TaskResult> {
    let arms = context.experiment()?.contract.arms.len();
    let of_block = |block: &TaskContext| {
        let rows = net_values(block, candidate)?;
        Ok(vec![LabelStatsAccumulator::of(
            &rows.block,
            &rows.labels,
            arms,
            f64::MAX,
        )])
    };
    context.sum_into_shards(of_block, LabelStatsAccumulator::merge)
}

pub(crate) fn merge_net_values(context: &TaskContext, candidate: u32) -> Result<TaskResult> {
    let mut sums = LabelStatsAccumulator::new(context.experiment()?.contract.arms.len());
    context.merge_shards(0, |part| sums.merge(&part))?;
    let Some(stats) = sums.conclude(LabelStage::Residual) else {
        refuse!(
            "decision.eligible: no training row is eligible for the arm that it got, so none is left to learn from"
        );
    };
    context.work().save(WorkFile::NetValueStats(candidate), &stats)?;
    Ok(TaskOutput::Done.into())
}

pub(crate) fn value_leaves(context: &TaskContext, candidate: u32) -> Result<TaskResult> {
    let tree = context.file(WorkFile::Tree(candidate))?;
    let of_block = |block: &TaskContext| {
        block.drop_part(BlockPart::NetValues(candidate))?;
        with_priced_rows(block, |rows| LeafWorths::of(context.executor.kernel, &tree, rows))
    };
    let worths = context.sum_blocks(of_block, LeafWorths::merge)?;
    Ok(TaskResult::shards(vec![encode(&worths)?]))
}

pub(crate) fn judge_tree(context: &TaskContext, candidate: u32) -> Result<TaskResult> {
    let mut worths = LeafWorths::default();
    context.merge_shards(0, |part| worths.merge(part))?;
    let supply = context.file::<Supply>(WorkFile::PreviewedSupply)?;
    let search = search_before(context, candidate)?.after(candidate, &worths, &supply);
    if search.is_done {
        context.work().save(WorkFile::BestCandidate, &search.best_candidate)?;
        return Ok(TaskOutput::Done.into());
    }
    context.work().save(WorkFile::TreeSearch(candidate + 1), &search)?;
    Ok(TaskOutput::AnotherPass.into())
}

impl TaskContext<'_> {
    /// Hands `take` the rows and labels that choose the splits of one of the learner's own trees.
    pub(crate) fn with_tree_rows<T>(&self, tree: u32, take: impl FnOnce(&Block, &QuantizedLabels) -> T) -> Result<T> {
        let Some(candidate) = self.executor.job.net_value_candidate(tree) else {
            return Ok(take(&*self.training_rows()?, &*self.quantized()?));
        };
        let NetValueRows { block, labels } = &*net_values(self, candidate)?;
        let stats = self.file::<LabelStats>(WorkFile::NetValueStats(candidate))?;
        Ok(take(block, &labels.quantize(block, &stats.quantizer)))
    }

    /// The rows of the view's block that choose a tree's splits.
    pub(crate) fn tree_sample(&self, tree: u32) -> Result<RowSample> {
        let learner = &self.train()?.learner;
        self.with_tree_rows(tree, |block, labels| {
            RowSample::new(block, labels, &learner.rows(tree, Role::ChoosesSplits, block))
        })
    }

    /// Hands `take` the split finder for those labels.
    pub(crate) fn with_tree_finder<T>(&self, tree: u32, take: impl FnOnce(SplitFinder) -> Result<T>) -> Result<T> {
        let Some(candidate) = self.executor.job.net_value_candidate(tree) else {
            return self.with_finder(self.plan()?.learner_stage(), take);
        };
        let contract = &self.experiment()?.contract;
        take(SplitFinder {
            contract,
            learner: &Learner {
                criterion: Criterion::PolicyValue,
                ..self.train()?.learner.clone()
            },
            label_stats: &*self.file(WorkFile::NetValueStats(candidate))?,
            prices: &FlatPrices::neutral(contract.arms.len()),
        })
    }
}
