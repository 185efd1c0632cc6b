//! Boosting: grow a tree for each fold's model, round after round, until the loss stops falling.

use std::sync::Arc;

use policyjob_learn::boosting::{Booster, EarlyStopping, Loss};
use policyjob_protocol::task::{History, Task};

use super::grow::DistributedGrower;
use crate::driver::handle::{Result, unexpected};
use crate::driver::scheduler::graph::TaskRequest;

/// The steps of progress that one booster counts for.
pub const STEPS: u64 = 20;

/// Fits a booster. `saved` are the losses of the rounds that an earlier driver saved.
pub async fn fit(grower: &DistributedGrower<'_>, id: u16, booster: &Booster, saved: &[Loss]) -> Result<()> {
    let (handle, tree_batch) = (grower.handle, u32::from(id));
    let (mut early_stopping, mut losses, mut shown) = (EarlyStopping::new(booster), Vec::new(), 0);
    let rounds = saved.iter().take_while(|&&loss| early_stopping.goes_on(loss)).count() as u32;
    if rounds as usize != saved.len() || !rounds.is_multiple_of(History::SEGMENT) {
        return Err(unexpected());
    }
    let mut history = History {
        segments: rounds / History::SEGMENT,
        recent: Vec::new(),
    };
    loop {
        let round = history.rounds();
        let trees: Vec<u32> = (0..booster.models).map(|model| booster.tree(round, model)).collect();
        let (steps, loss) = grower.grow(tree_batch, &trees, &history, 0).await?;
        if !early_stopping.goes_on(loss) {
            break;
        }
        history.recent.push(Arc::new(steps));
        losses.push(loss);
        if history.recent.len() == History::SEGMENT as usize {
            let next = History {
                segments: history.segments + 1,
                recent: Vec::new(),
            };
            let (history, losses) = (std::mem::replace(&mut history, next), std::mem::take(&mut losses));
            handle
                .run_one(
                    TaskRequest::new(Task::SaveRounds {
                        booster: id,
                        history,
                        losses,
                    })
                    .in_tree_batch(tree_batch),
                )
                .await?;
        }
        // No one knows when it will stop, so progress slows as it nears the end.
        let reached = STEPS * u64::from(round) / (u64::from(round) + 100);
        handle.advance(reached - std::mem::replace(&mut shown, reached));
    }
    handle
        .run_one(TaskRequest::new(Task::SaveModel {
            booster: id,
            history,
            rounds: early_stopping.kept(),
            gain: early_stopping.gain(),
        }))
        .await?;
    handle.advance(STEPS - shown);
    handle.lock().scheduler.caches.forget_tree_batch(tree_batch);
    Ok(())
}
