//! Boosting: grow a tree for each fold's model, round after round, until the loss stops falling.

use std::sync::Arc;

use futures::future::try_join;
use policyjob_learn::boosting::{Booster, EarlyStopping, Loss};
use policyjob_protocol::task::{History, Task};

use super::grow::DistributedGrower;
use crate::driver::handle::{Result, SchedulerHandle, unexpected_report};
use crate::driver::scheduler::graph::TaskRequest;

/// The steps of progress that one booster counts for.
pub(crate) const STEPS: u64 = 20;
/// No one knows when a booster will stop, so its progress slows as it nears the end. It is half done at this round.
const HALFWAY_ROUND: u64 = 100;

/// Fits a booster in one task.
pub(crate) async fn fit_whole(handle: &SchedulerHandle, booster: u16) -> Result<()> {
    let draw = TaskRequest::new(Task::DrawSample { booster });
    handle.sum(draw, Task::FitBooster { booster }).await?;
    handle.advance(STEPS);
    Ok(())
}

/// Saves the oldest of the recent rounds as the next segment, if there are enough, and says whether there were.
async fn save_segment(handle: &SchedulerHandle, booster: u16, history: &History, losses: &[Loss]) -> Result<bool> {
    let Some(rounds) = history.recent.get(..History::SEGMENT as usize) else {
        return Ok(false);
    };
    let save = Task::SaveRounds {
        booster,
        segment: history.segments,
        rounds: rounds.into(),
        losses: losses[history.earlier_rounds as usize..][..rounds.len()].into(),
    };
    let save = TaskRequest::new(save).in_tree_batch(booster.into());
    handle.run_one(save).await?;
    Ok(true)
}

/// Fits a booster on the workers' portions. `saved` are the losses of the rounds that an earlier driver saved.
pub(crate) async fn fit(grower: &DistributedGrower<'_>, id: u16, booster: &Booster, saved: &[Loss]) -> Result<()> {
    let handle = grower.handle;
    let mut early_stopping = EarlyStopping::new(booster);
    let saved_rounds = saved.iter().take_while(|&&loss| early_stopping.goes_on(loss)).count() as u32;
    if saved_rounds as usize != saved.len() || !saved_rounds.is_multiple_of(History::SEGMENT) {
        return Err(unexpected_report());
    }

    handle.lock().scheduler.holdings.boosters.insert(id);
    let mut history = History {
        segments: saved_rounds / History::SEGMENT,
        earlier_rounds: saved_rounds,
        ..History::default()
    };
    let mut losses = saved.to_vec();
    let mut steps_shown = 0;
    loop {
        history.earlier_loss = early_stopping.last_loss();
        let round = history.rounds();
        let numbers: Vec<u32> = booster.trees(round).collect();
        let grow = grower.grow(id.into(), &numbers, &history, 0);
        let (grown, has_saved) = try_join(grow, save_segment(handle, id, &history, &losses)).await?;
        if !early_stopping.goes_on(grown.loss) {
            break;
        }
        if has_saved {
            history = history.after(history.earlier_rounds + History::SEGMENT);
            history.segments += 1;
        }
        history.recent.push(Arc::new(grown.trees));
        losses.push(grown.loss);

        let steps = STEPS * u64::from(round) / (u64::from(round) + HALFWAY_ROUND);
        handle.advance(steps - steps_shown);
        steps_shown = steps;
    }
    handle.lock().scheduler.holdings.boosters.remove(&id);
    tracing::debug!(booster = id, rounds = history.rounds() + 1, "grew a booster");

    let save = Task::SaveModel {
        booster: id,
        history,
        rounds: early_stopping.kept(),
        gain: early_stopping.gain(),
    };
    handle.run_one(TaskRequest::new(save)).await?;
    handle.advance(STEPS - steps_shown);
    Ok(())
}
