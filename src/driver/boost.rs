//! Boosting: grow a tree for each fold's model, round after round, until the loss stops falling.

use std::sync::Arc;

use policyjob_learn::boost::{Booster, Loss, Stopper};
use policyjob_worker::task::{History, Task};

use super::graph::Request;
use super::grow::Grower;
use super::link::{Result, unexpected};

/// The steps of progress that one booster counts for.
pub const STEPS: u64 = 20;

/// Fits a booster. `saved` are the losses of the rounds that an earlier driver saved.
pub async fn fit(grower: &Grower<'_>, id: u16, booster: &Booster, saved: &[Loss]) -> Result<()> {
    let (link, lane) = (grower.link, u32::from(id));
    let (mut stopper, mut losses, mut shown) = (Stopper::new(booster), Vec::new(), 0);
    let rounds = saved.iter().take_while(|&&loss| stopper.goes_on(loss)).count() as u32;
    if rounds as usize != saved.len() || !rounds.is_multiple_of(History::SEGMENT) {
        return Err(unexpected());
    }
    let mut history = History { segments: rounds / History::SEGMENT, recent: Vec::new() };
    loop {
        let round = history.rounds();
        let trees: Vec<u32> = (0..booster.models).map(|model| booster.tree(round, model)).collect();
        let (steps, loss) = grower.grow(lane, &trees, &history, 0).await?;
        if !stopper.goes_on(loss) {
            break;
        }
        history.recent.push(Arc::new(steps));
        losses.push(loss);
        if history.recent.len() == History::SEGMENT as usize {
            let next = History { segments: history.segments + 1, recent: Vec::new() };
            let (history, losses) = (std::mem::replace(&mut history, next), std::mem::take(&mut losses));
            link.run_one(Request::new(Task::Save { booster: id, history, losses }).in_lane(lane)).await?;
        }
        // No one knows when it will stop, so progress slows as it nears the end.
        let reached = STEPS * u64::from(round) / (u64::from(round) + 100);
        link.advance(reached - std::mem::replace(&mut shown, reached));
    }
    link.run_one(Request::new(Task::Keep { booster: id, history, rounds: stopper.kept(), gain: stopper.gain() }))
        .await?;
    link.advance(STEPS - shown);
    link.lock().scheduler.caches.forget_lane(lane);
    Ok(())
}
