//! The Grow stage: the models that a job's method needs, in order, and then the policy.

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use policyjob_learn::boost::Target;
use policyjob_learn::labels::Basis;
use policyjob_learn::method::Method;
use policyjob_worker::job::{Dimensions, Train};
use policyjob_worker::task::{Inspection, Task};

use super::graph::{Request, TaskId};
use super::grow::Grower;
use super::link::{Link, Result};
use super::progress::Stage;
use super::{boost, forest};
use crate::plan::layout::{Layout, cached_bytes};

/// Each booster keeps residuals on the workers, so only a few run at one time.
const BOOSTERS_AT_ONCE: usize = 4;

pub struct Trainer<'a> {
    pub link: &'a Link,
    pub train: &'a Train,
    pub dimensions: Dimensions,
    pub layout: &'a Layout,
    pub gathers: &'a [TaskId],
    pub found: &'a Inspection,
}

impl Trainer<'_> {
    /// Fits and saves all that the checkpoint does not hold.
    pub async fn train(&self) -> Result<()> {
        let (&Self { link, layout, gathers, .. }, learner) = (self, &self.train.learner);
        let method = self.train.method(self.dimensions);
        let own_steps = if learner.boosts() { 0 } else { forest::steps(learner, self.dimensions) };
        link.begin(Stage::Grow, own_steps + boost::STEPS * method.boosters.len() as u64);
        link.lock().scheduler.caches.expect(cached_bytes(self.dimensions, self.train.holdout));
        for basis in method.bases() {
            link.reduce(Request::new(Task::Survey { basis }).on_each(gathers), 0, Task::Settle { basis }).await?;
            self.boost(&method, basis).await?;
        }
        let grower = Grower { link, learner, layout, gathers, booster: None };
        if learner.pairs() {
            forest::optimal(&grower, self.dimensions, &self.found.saved_trees).await?;
        } else if !learner.boosts() {
            forest::grow(&grower, &self.found.saved_trees).await?;
        }
        link.reduce(Request::new(Task::Diagnose).on_each(gathers), 0, Task::Assemble).await?;
        link.lock().scheduler.caches.expect(0);
        Ok(())
    }

    /// Runs the boosters that are fitted on a basis.
    async fn boost(&self, method: &Method, basis: Basis) -> Result<()> {
        let one = async |id: u16| {
            if self.found.saved_boosters.contains(&id) {
                self.link.advance(boost::STEPS);
                return Ok(());
            }
            let booster = &method.boosters[usize::from(id)];
            let layout = &self.layout.for_booster(self.dimensions, booster);
            let grower =
                Grower { link: self.link, learner: &booster.learner, layout, gathers: self.gathers, booster: Some(id) };
            boost::fit(&grower, id, booster, self.found.begun_boosters.get(&id).map_or(&[], Vec::as_slice)).await
        };
        let ids = method.ids(|target: Target| method.basis(target) == basis);
        let boosters: Vec<_> = ids.into_iter().map(|id| one(id).boxed()).collect();
        stream::iter(boosters).buffer_unordered(BOOSTERS_AT_ONCE).try_collect().await
    }
}
