//! The Grow stage: the models that a job's plan needs, in order, and then the policy.

use std::ops::Range;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use policyjob_learn::additive::Additive;
use policyjob_learn::boosting::Booster;
use policyjob_learn::causal::plan::TrainingPlan;
use policyjob_learn::labels::LabelStage;
use policyjob_learn::tree::for_limits::MAX_CANDIDATES;
use policyjob_protocol::job::{Dimensions, Job, Train};
use policyjob_protocol::task::{Checkpoint, Task, TaskOutput};

use super::grow::DistributedGrower;
use super::{boost, forest};
use crate::driver::handle::{Result, SchedulerHandle, unexpected_report};
use crate::driver::progress::Stage;
use crate::driver::scheduler::graph::TaskRequest;
use crate::plan::growth::GrowthLayout;
use crate::plan::layout::BlockLayout;

/// Each booster keeps residuals on the workers, so only a few run at one time.
const MODELS_AT_ONCE: usize = 4;
/// The steps of progress that one additive model counts for.
const ADDITIVE_STEPS: u64 = 3;

pub(crate) struct Trainer<'a> {
    pub handle: &'a SchedulerHandle,
    pub job: &'a Job,
    pub train: &'a Train,
    pub(crate) dimensions: Dimensions,
    pub blocks: BlockLayout,
    pub found: &'a Checkpoint,
}

impl Trainer<'_> {
    /// Fits and saves all that the checkpoint does not hold.
    pub async fn train(&self) -> Result<()> {
        let &Self { handle, dimensions, .. } = self;
        let learner = &self.train.learner;
        let plan = self.train.plan(dimensions);
        let own_steps = if learner.boosts() {
            0
        } else {
            forest::steps(learner, dimensions)
        };
        let model_steps = boost::STEPS * plan.boosters.len() as u64 + ADDITIVE_STEPS * plan.additives.len() as u64;
        handle.begin(Stage::Grow, own_steps + model_steps);
        handle.lock().scheduler.holdings.is_training = true;

        for stages in plan.stages() {
            for &stage in &stages {
                let sums = TaskRequest::new(Task::SumLabels { stage });
                handle.sum(sums, Task::MergeLabelStats { stage }).await?;
            }
            self.fit_models(&plan, &stages).await?;
        }
        if !plan.parts.is_empty() {
            handle.sum(TaskRequest::new(Task::SumParts), Task::StackParts).await?;
        }

        if learner.fits_limits() && self.job.fits_tree_for_limits() {
            self.fit_for_limits().await?;
        } else if !learner.boosts() {
            self.grow_trees(0..learner.trees).await?;
        }

        let diagnoses = TaskRequest::new(Task::Diagnose);
        handle.sum(diagnoses, Task::Assemble).await?;
        handle.lock().scheduler.holdings.is_training = false;
        Ok(())
    }

    /// Grows and saves the learner's own trees with these numbers, which must all take the same labels.
    async fn grow_trees(&self, numbers: Range<u32>) -> Result<()> {
        let learner = &self.train.learner;
        let saved = &self.found.saved_trees;
        let missing: Vec<u32> = numbers
            .clone()
            .filter(|tree| saved.binary_search(tree).is_err())
            .collect();
        if let Some(candidate) = self.job.net_value_candidate(numbers.start)
            && !missing.is_empty()
        {
            let sums = TaskRequest::new(Task::SumNetValues { candidate });
            self.handle.sum(sums, Task::MergeNetValues { candidate }).await?;
        }

        let grower = DistributedGrower {
            handle: self.handle,
            learner,
            layout: &GrowthLayout::new(self.dimensions, learner, self.blocks),
            booster: None,
        };
        if !learner.searches_pairs() {
            return forest::grow(&grower, &missing, self.blocks.blocks).await;
        }
        for tree in missing {
            forest::optimal(&grower, self.dimensions, tree).await?;
        }
        Ok(())
    }

    /// Grows candidates for the one tree, each at the prices that those before it suggest.
    async fn fit_for_limits(&self) -> Result<()> {
        for candidate in 0..MAX_CANDIDATES {
            self.grow_trees(candidate..candidate + 1).await?;
            let worths = TaskRequest::new(Task::ValueLeaves { candidate });
            if self.handle.sum(worths, Task::JudgeTree { candidate }).await? != TaskOutput::AnotherPass {
                return Ok(());
            }
        }
        Err(unexpected_report())
    }

    /// Fits the models that take the labels of some stages. Tables come first, since boosters start from them.
    async fn fit_models(&self, plan: &TrainingPlan, stages: &[LabelStage]) -> Result<()> {
        let additives = (0..)
            .zip(&plan.additives)
            .filter(|(_, additive)| stages.contains(&additive.aim.stage));
        let fits: Vec<_> = additives.map(|(id, _)| self.fit_additive(id).boxed()).collect();
        stream::iter(fits)
            .buffer_unordered(MODELS_AT_ONCE)
            .try_collect::<()>()
            .await?;

        let boosters = (0..)
            .zip(&plan.boosters)
            .filter(|(_, booster)| stages.contains(&booster.aim.stage));
        let fits: Vec<_> = boosters
            .map(|(id, booster)| self.fit_booster(id, booster).boxed())
            .collect();
        stream::iter(fits).buffer_unordered(MODELS_AT_ONCE).try_collect().await
    }

    async fn fit_additive(&self, model: u16) -> Result<()> {
        if self.found.saved_additives.contains(&model) {
            self.handle.advance(ADDITIVE_STEPS);
            return Ok(());
        }
        for pass in 0..Additive::MAX_PASSES {
            let sums = TaskRequest::new(Task::SumLevels { model, pass });
            if self.handle.sum(sums, Task::UpdateTables { model, pass }).await? != TaskOutput::AnotherPass {
                tracing::debug!(model, passes = pass + 1, "fitted tables");
                self.handle.advance(ADDITIVE_STEPS);
                return Ok(());
            }
        }
        Err(unexpected_report())
    }

    async fn fit_booster(&self, id: u16, booster: &Booster) -> Result<()> {
        if self.found.saved_boosters.contains(&id) {
            self.handle.advance(boost::STEPS);
            return Ok(());
        }
        let layout = GrowthLayout::for_booster(self.dimensions, booster, self.blocks);
        if layout.is_whole {
            return boost::fit_whole(self.handle, id).await;
        }
        let grower = DistributedGrower {
            handle: self.handle,
            learner: &booster.learner,
            layout: &layout,
            booster: Some(id),
        };
        let saved_losses = self.found.begun_boosters.get(&id).map_or(&[][..], Vec::as_slice);
        boost::fit(&grower, id, booster, saved_losses).await
    }
}
