//! A booster's saved rounds, and the residuals that they leave on a block.

use parking_lot::Mutex;
use policyjob_learn::boosting::{BoostedModel, BoosterRows, BoosterState, Loss, Round};
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::{History, TaskOutput};

use crate::output::work::{Segment, WorkFile};
use crate::tasks::cache::BlockPart;
use crate::tasks::{TaskContext, TaskResult};
use crate::threads::overlapped;

fn recent_rounds(history: &History) -> impl Iterator<Item = Round> {
    history.recent.iter().map(|round| Round::clone(round))
}

/// A booster's rounds from `first` on.
fn rounds_from(context: &TaskContext, booster: u16, history: &History, first: u32) -> Result<Vec<Round>> {
    let work = context.work();
    let first_segment = (first / History::SEGMENT).min(history.segments);
    let numbers: Vec<u32> = (first_segment..history.segments).collect();
    let segments = overlapped(&numbers, |&number| {
        work.load::<Segment>(WorkFile::Segment(booster, number))
    })?;

    let saved = segments.into_iter().flat_map(|segment| segment.rounds);
    let before_first = (first - first_segment * History::SEGMENT) as usize;
    let recent_before_first = first.saturating_sub(history.segments * History::SEGMENT) as usize;
    let recent = history
        .recent
        .iter()
        .skip(recent_before_first)
        .map(|round| Round::clone(round));
    Ok(saved.skip(before_first).chain(recent).collect())
}

pub(crate) fn save_rounds(
    context: &TaskContext,
    booster: u16,
    history: &History,
    losses: &[Loss],
) -> Result<TaskResult> {
    let segment = Segment {
        rounds: recent_rounds(history).collect(),
        losses: losses.into(),
    };
    context
        .work()
        .save(WorkFile::Segment(booster, history.segments), &segment)?;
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

fn first_state(context: &TaskContext, id: u16) -> Result<BoosterState> {
    let plan = context.plan()?;
    let booster = plan.booster(id);
    let stage = booster.aim.stage;
    let stats = context.label_stats(stage)?;
    let labels = context.labels(stage)?;
    let start = booster
        .start
        .map(|tables| context.file(WorkFile::Tables(tables)))
        .transpose()?;
    let rows = BoosterRows {
        block: context.training_rows()?,
        labels: &labels,
        cap: context.experiment()?.cap(),
        start: start.as_deref(),
    };
    Ok(BoosterState::new(booster, &stats, rows))
}

/// Hands `take` the block's residuals after the rounds of `history`.
pub(crate) fn with_state<T>(
    context: &TaskContext,
    id: u16,
    history: &History,
    take: impl FnOnce(&mut BoosterState) -> T,
) -> Result<T> {
    let sampled = context.plan()?.booster(id).row_share < 1.0;
    let part = if sampled {
        BlockPart::SampledResiduals(id)
    } else {
        BlockPart::Residuals(id)
    };
    let cached = context.part(part, || {
        let state = first_state(context, id)?;
        let bytes = state.bytes();
        Ok((Mutex::new(state), bytes))
    })?;
    if !sampled {
        // The residuals hold on to the rows, so the rows must count as in use for as long as they do.
        context.training_rows()?;
    }

    let mut cached = cached.lock();
    // A late attempt at an earlier round must not set back what later rounds use.
    let state = if cached.rounds() > history.rounds() {
        &mut first_state(context, id)?
    } else {
        &mut *cached
    };
    state.apply(
        context.executor.kernel,
        &rounds_from(context, id, history, state.rounds())?,
    );
    Ok(take(state))
}
