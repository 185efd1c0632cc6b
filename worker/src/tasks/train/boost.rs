//! A booster's saved rounds, and the residuals that they leave on a block.

use std::sync::Arc;

use policyjob_learn::boosting::{
    BoostedModel, Booster, BoosterRows, BoosterState, Boosting, Loss, Round, RoundScorers,
};
use policyjob_learn::data::block::Block;
use policyjob_learn::labels::Labels;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::task::{History, TaskOutput};

use crate::output::work::{Segment, WorkFile};
use crate::tasks::cache::BlockPart;
use crate::tasks::{TaskContext, TaskResult};
use crate::threads::overlapped;

/// A booster's rounds from `first` on.
fn rounds_from(context: &TaskContext, booster: u16, history: &History, first: u32) -> Result<Vec<Round>> {
    let mut rounds = Vec::new();
    if first < history.earlier_rounds {
        let numbers: Vec<u32> = (first / History::SEGMENT..history.earlier_rounds.div_ceil(History::SEGMENT)).collect();
        if numbers.last().is_some_and(|&last| last >= history.segments) {
            return Err(Failure::NotHeld);
        }
        let work = context.work();
        let segments = overlapped(&numbers, |&number| {
            work.load::<Segment>(WorkFile::Segment(booster, number))
        })?;
        let saved = segments.into_iter().flat_map(|segment| segment.rounds);
        let from_first = saved.skip((first % History::SEGMENT) as usize);
        rounds.extend(from_first.take((history.earlier_rounds - first) as usize));
    }
    rounds.extend(history.after(first).recent.into_iter().map(Arc::unwrap_or_clone));
    Ok(rounds)
}

pub(crate) fn save_rounds(
    context: &TaskContext,
    booster: u16,
    number: u32,
    rounds: &[Arc<Round>],
    losses: &[Loss],
) -> Result<TaskResult> {
    let segment = Segment {
        rounds: rounds.iter().map(|round| Round::clone(round)).collect(),
        losses: losses.into(),
    };
    context.work().save(WorkFile::Segment(booster, number), &segment)?;
    Ok(TaskOutput::Done.into())
}

pub(crate) fn save_model(
    context: &TaskContext,
    booster: u16,
    history: &History,
    kept: u32,
    gain: f64,
) -> Result<TaskResult> {
    let mut rounds = rounds_from(context, booster, history, 0)?;
    rounds.truncate(kept as usize);
    context
        .work()
        .save(WorkFile::Model(booster), &BoostedModel { rounds, gain })?;
    Ok(TaskOutput::Done.into())
}

/// Hands `take` some rows, with what a booster starts from on them.
pub(super) fn with_rows<T>(
    context: &TaskContext,
    booster: &Booster,
    block: &Block,
    labels: &Labels,
    take: impl FnOnce(BoosterRows) -> T,
) -> Result<T> {
    let start = booster
        .start
        .map(|tables| context.file(WorkFile::Tables(tables)))
        .transpose()?;
    Ok(take(BoosterRows {
        block,
        labels,
        cap: context.experiment()?.cap(),
        start: start.as_deref(),
    }))
}

/// The round of a booster that is being grown.
pub(super) struct NextRound<'a> {
    id: u16,
    boosting: Boosting<'a>,
    earlier: Vec<Arc<RoundScorers>>,
}

/// Hands `take` the round after those of `history`.
pub(super) fn with_round<T>(
    context: &TaskContext,
    id: u16,
    history: &History,
    take: impl FnOnce(&NextRound) -> Result<T>,
) -> Result<T> {
    let plan = context.plan()?;
    let booster = plan.booster(id);
    let stats = context.label_stats(booster.aim.stage)?;

    let known = context.known_rounds(id)?;
    let mut known = known.lock();
    let new = rounds_from(context, id, history, known.len() as u32)?;
    known.extend(
        new.iter()
            .map(|round| Arc::new(RoundScorers::new(round, &stats.shares))),
    );
    let earlier = known[..history.rounds() as usize].to_vec();
    drop(known);

    take(&NextRound {
        id,
        boosting: Boosting::new(booster, &stats, context.executor.kernel),
        earlier,
    })
}

impl NextRound<'_> {
    fn first_state(&self, block: &TaskContext) -> Result<BoosterState> {
        let booster = self.boosting.booster;
        let labels = block.labels(booster.aim.stage)?;
        with_rows(block, booster, &*block.training_rows()?, &labels, |rows| {
            self.boosting.start(rows)
        })
    }

    /// Hands `take` a block's state, ready for the round's trees, and returns its loss.
    pub fn with_state(&self, block: &TaskContext, take: impl FnOnce(&mut BoosterState)) -> Result<Loss> {
        let round = self.earlier.len() as u32;
        let first_state = || self.first_state(block);
        block.change_part(BlockPart::Residuals(self.id), first_state, |kept| {
            // A late attempt at an earlier round must not set back what later rounds use.
            let state = if kept.rounds() > round {
                &mut first_state()?
            } else {
                kept
            };
            let loss = match state.loss_before(round) {
                Some(loss) => loss,
                None => {
                    let missing = &self.earlier[state.rounds() as usize..];
                    self.boosting.advance(state, missing, || block.training_rows())?
                }
            };
            take(state);
            Ok(loss)
        })
    }
}
