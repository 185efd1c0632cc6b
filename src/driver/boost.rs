//! Boosting: grow a tree for each fold's model, round after round, until the loss stops falling.

use std::sync::Arc;

use policyjob_learn::boost::{Booster, Stopper};
use policyjob_worker::task::{History, Task};

use super::graph::Request;
use super::grow::Grower;
use super::link::Result;

/// The steps of progress that one booster counts for.
pub const STEPS: u64 = 20;

pub async fn fit(grower: &Grower<'_>, id: u16, booster: &Booster) -> Result<()> {
    let (link, lane) = (grower.link, u32::from(id));
    let (mut stopper, mut history, mut shown) = (Stopper::new(booster), History::default(), 0);
    loop {
        let round = history.rounds();
        let trees: Vec<u32> = (0..booster.models).map(|model| booster.tree(round, model)).collect();
        let (steps, loss) = grower.grow(lane, &trees, &history, 0).await?;
        if !stopper.goes_on(loss) {
            break;
        }
        history.recent.push(Arc::new(steps));
        if history.recent.len() == History::SEGMENT as usize {
            let next = History { segments: history.segments + 1, recent: Vec::new() };
            let history = std::mem::replace(&mut history, next);
            link.run_one(Request::new(Task::Save { booster: id, history }).in_lane(lane)).await?;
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
