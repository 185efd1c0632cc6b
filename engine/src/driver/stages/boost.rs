//! Boosting: grow a tree for each fold's model, round after round, until the loss stops falling.

use std::sync::Arc;

use policyjob_learn::boosting::{Booster, EarlyStopping, Loss};
use policyjob_protocol::task::{History, Task};

use super::grow::DistributedGrower;
use crate::driver::handle::{Result, unexpected_report};
use crate::driver::scheduler::graph::TaskRequest;

/// The steps of progress that one booster counts for.
pub(crate) const STEPS: u64 = 20;
/// No one knows when a booster will stop, so its progress slows as it nears the end. It is half done at this round.
const HALFWAY_ROUND: u64 = 100;

/// Fits a booster. `saved` are the losses of the rounds that an earlier driver saved.
pub(crate) async fn fit(grower: &DistributedGrower<'_>, id: u16, booster: &Booster, saved: &[Loss]) -> Result<()> {
    let handle = grower.handle;
    let tree_batch = u32::from(id);
    let mut early_stopping = EarlyStopping::new(booster);
    let saved_rounds = saved.iter().take_while(|&&loss| early_stopping.goes_on(loss)).count() as u32;
    if saved_rounds as usize != saved.len() || !saved_rounds.is_multiple_of(History::SEGMENT) {
        return Err(unexpected_report());
    }

    let mut history = History {
        segments: saved_rounds / History::SEGMENT,
        recent: Vec::new(),
        earlier_loss: None,
    };
    let mut recent_losses = Vec::new();
    let mut steps_shown = 0;
    loop {
        history.earlier_loss = early_stopping.last_loss();
        let round = history.rounds();
        let numbers: Vec<u32> = booster.trees(round).collect();
        let grown = grower.grow(tree_batch, &numbers, &history, 0).await?;
        if !early_stopping.goes_on(grown.loss) {
            break;
        }
        history.recent.push(Arc::new(grown.trees));
        recent_losses.push(grown.loss);

        if history.recent.len() == History::SEGMENT as usize {
            let next = History {
                segments: history.segments + 1,
                recent: Vec::new(),
                earlier_loss: None,
            };
            let save = Task::SaveRounds {
                booster: id,
                history: std::mem::replace(&mut history, next),
                losses: std::mem::take(&mut recent_losses),
            };
            handle.run_one(TaskRequest::new(save).in_tree_batch(tree_batch)).await?;
        }

        let steps = STEPS * u64::from(round) / (u64::from(round) + HALFWAY_ROUND);
        handle.advance(steps - steps_shown);
        steps_shown = steps;
    }

    let save = Task::SaveModel {
        booster: id,
        history,
        rounds: early_stopping.kept(),
        gain: early_stopping.gain(),
    };
    handle.run_one(TaskRequest::new(save)).await?;
    handle.advance(STEPS - steps_shown);
    handle.lock().scheduler.locality.forget_tree_batch(tree_batch);
    Ok(())
}
