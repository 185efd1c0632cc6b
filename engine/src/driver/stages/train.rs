//! The Grow stage: the models that a job's plan needs, in order, and then the policy.

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use policyjob_learn::boosting::Booster;
use policyjob_learn::causal::plan::TrainingPlan;
use policyjob_learn::labels::LabelStage;
use policyjob_protocol::job::{Dimensions, Train};
use policyjob_protocol::task::{Inspection, Task};

use super::grow::DistributedGrower;
use super::{boost, forest};
use crate::driver::handle::{Result, SchedulerHandle};
use crate::driver::progress::Stage;
use crate::driver::scheduler::graph::{TaskId, TaskRequest};
use crate::plan::layout::{TaskLayout, cached_bytes};

/// Each booster keeps residuals on the workers, so only a few run at one time.
const BOOSTERS_AT_ONCE: usize = 4;

pub(crate) struct Trainer<'a> {
    pub handle: &'a SchedulerHandle,
    pub train: &'a Train,
    pub(crate) dimensions: Dimensions,
    pub layout: &'a TaskLayout,
    pub gathers: &'a [TaskId],
    pub found: &'a Inspection,
}

impl Trainer<'_> {
    /// Fits and saves all that the checkpoint does not hold.
    pub async fn train(&self) -> Result<()> {
        let &Self {
            handle,
            layout,
            gathers,
            dimensions,
            ..
        } = self;
        let learner = &self.train.learner;
        let plan = self.train.plan(dimensions);
        let own_steps = if learner.boosts() {
            0
        } else {
            forest::steps(learner, dimensions)
        };
        handle.begin(Stage::Grow, own_steps + boost::STEPS * plan.boosters.len() as u64);
        self.expect_cached(cached_bytes(dimensions, self.train.holdout));

        for stage in plan.stages() {
            let sums = TaskRequest::new(Task::SumLabels { stage }).on_each(gathers);
            handle.reduce(sums, 0, Task::MergeLabelStats { stage }).await?;
            self.fit_boosters(&plan, stage).await?;
        }

        let grower = DistributedGrower {
            handle,
            learner,
            layout,
            gathers,
            booster: None,
        };
        if learner.pairs() {
            forest::optimal(&grower, dimensions, &self.found.saved_trees).await?;
        } else if !learner.boosts() {
            forest::grow(&grower, &self.found.saved_trees).await?;
        }

        let diagnoses = TaskRequest::new(Task::Diagnose).on_each(gathers);
        handle.reduce(diagnoses, 0, Task::Assemble).await?;
        self.expect_cached(0);
        Ok(())
    }

    fn expect_cached(&self, bytes: u64) {
        self.handle.lock().scheduler.locality.reset(bytes);
    }

    /// Fits the boosters that take the labels of a stage.
    async fn fit_boosters(&self, plan: &TrainingPlan, stage: LabelStage) -> Result<()> {
        let ids = plan.ids(|target| plan.stage(target) == stage);
        let fits: Vec<_> = ids
            .into_iter()
            .map(|id| self.fit_booster(id, plan.booster(id)).boxed())
            .collect();
        stream::iter(fits)
            .buffer_unordered(BOOSTERS_AT_ONCE)
            .try_collect()
            .await
    }

    async fn fit_booster(&self, id: u16, booster: &Booster) -> Result<()> {
        if self.found.saved_boosters.contains(&id) {
            self.handle.advance(boost::STEPS);
            return Ok(());
        }
        let grower = DistributedGrower {
            handle: self.handle,
            learner: &booster.learner,
            layout: &self.layout.for_booster(self.dimensions, booster),
            gathers: self.gathers,
            booster: Some(id),
        };
        let saved_losses = self.found.begun_boosters.get(&id).map_or(&[][..], Vec::as_slice);
        boost::fit(&grower, id, booster, saved_losses).await
    }
}
