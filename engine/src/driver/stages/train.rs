//! The Grow stage: the models that a job's method needs, in order, and then the policy.

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use policyjob_learn::boosting::Target;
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

pub struct Trainer<'a> {
    pub handle: &'a SchedulerHandle,
    pub train: &'a Train,
    pub dimensions: Dimensions,
    pub layout: &'a TaskLayout,
    pub gathers: &'a [TaskId],
    pub found: &'a Inspection,
}

impl Trainer<'_> {
    /// Fits and saves all that the checkpoint does not hold.
    pub async fn train(&self) -> Result<()> {
        let (
            &Self {
                handle,
                layout,
                gathers,
                ..
            },
            learner,
        ) = (self, &self.train.learner);
        let method = self.train.method(self.dimensions);
        let own_steps = if learner.boosts() {
            0
        } else {
            forest::steps(learner, self.dimensions)
        };
        handle.begin(Stage::Grow, own_steps + boost::STEPS * method.boosters.len() as u64);
        handle
            .lock()
            .scheduler
            .caches
            .expect(cached_bytes(self.dimensions, self.train.holdout));
        for stage in method.stages() {
            handle
                .reduce(
                    TaskRequest::new(Task::SumLabels { stage }).on_each(gathers),
                    0,
                    Task::MergeLabelStats { stage },
                )
                .await?;
            self.boost(&method, stage).await?;
        }
        let grower = DistributedGrower {
            handle,
            learner,
            layout,
            gathers,
            booster: None,
        };
        if learner.pairs() {
            forest::optimal(&grower, self.dimensions, &self.found.saved_trees).await?;
        } else if !learner.boosts() {
            forest::grow(&grower, &self.found.saved_trees).await?;
        }
        handle
            .reduce(TaskRequest::new(Task::Diagnose).on_each(gathers), 0, Task::Assemble)
            .await?;
        handle.lock().scheduler.caches.expect(0);
        Ok(())
    }

    /// Runs the boosters that are fitted on a basis.
    async fn boost(&self, method: &TrainingPlan, stage: LabelStage) -> Result<()> {
        let one = async |id: u16| {
            if self.found.saved_boosters.contains(&id) {
                self.handle.advance(boost::STEPS);
                return Ok(());
            }
            let booster = &method.boosters[usize::from(id)];
            let layout = &self.layout.for_booster(self.dimensions, booster);
            let grower = DistributedGrower {
                handle: self.handle,
                learner: &booster.learner,
                layout,
                gathers: self.gathers,
                booster: Some(id),
            };
            boost::fit(
                &grower,
                id,
                booster,
                self.found.begun_boosters.get(&id).map_or(&[], Vec::as_slice),
            )
            .await
        };
        let ids = method.ids(|target: Target| method.stage(target) == stage);
        let boosters: Vec<_> = ids.into_iter().map(|id| one(id).boxed()).collect();
        stream::iter(boosters)
            .buffer_unordered(BOOSTERS_AT_ONCE)
            .try_collect()
            .await
    }
}
