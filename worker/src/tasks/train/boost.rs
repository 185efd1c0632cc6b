//! A booster's saved rounds, and the residuals that they leave on a block.

use parking_lot::Mutex;
use policyjob_learn::boosting::{BoosterState, Loss, Model, Round};
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::{History, TaskOutput};

use crate::output::work::{Segment, WorkFile};
use crate::tasks::cache::BlockPart;
use crate::tasks::{TaskContext, TaskResult};
use crate::threads::overlapped;

/// A booster's rounds from `first` on.
fn rounds_from(context: &TaskContext, booster: u16, history: &History, first: u32) -> Result<Vec<Round>> {
    let (work, start) = (context.work(), (first / History::SEGMENT).min(history.segments));
    let segments: Vec<u32> = (start..history.segments).collect();
    let saved = overlapped(&segments, |&segment| {
        work.load::<Segment>(WorkFile::Segment(booster, segment))
    })?;
    let (saved, skip) = (
        saved.into_iter().flat_map(|segment| segment.rounds),
        (first - start * History::SEGMENT) as usize,
    );
    let recent = history
        .recent
        .iter()
        .skip(first.saturating_sub(history.segments * History::SEGMENT) as usize);
    Ok(saved
        .skip(skip)
        .chain(recent.map(|round| Round::clone(round)))
        .collect())
}

pub fn save(context: &TaskContext, booster: u16, history: &History, losses: &[Loss]) -> Result<TaskResult> {
    let rounds = history.recent.iter().map(|round| Round::clone(round)).collect();
    context.work().save(
        WorkFile::Segment(booster, history.segments),
        &Segment {
            rounds,
            losses: losses.into(),
        },
    )?;
    Ok(TaskOutput::Done.into())
}

pub fn keep(context: &TaskContext, booster: u16, history: &History, kept: u32, gain: f64) -> Result<TaskResult> {
    let mut rounds = rounds_from(context, booster, history, 0)?;
    rounds.truncate(kept as usize);
    context.work().save(WorkFile::Model(booster), &Model { rounds, gain })?;
    Ok(TaskOutput::Done.into())
}

/// Hands `take` the block's residuals after the rounds of `history`.
pub fn with_state<T>(
    context: &TaskContext,
    id: u16,
    history: &History,
    take: impl FnOnce(&mut BoosterState) -> T,
) -> Result<T> {
    let method = context.method()?;
    let booster = &method.boosters[usize::from(id)];
    let fresh = || -> Result<BoosterState> {
        let stage = method.stage(booster.target);
        let (label_stats, labels) = (context.label_stats(stage)?, context.labels(stage)?);
        Ok(BoosterState::new(
            booster,
            &label_stats,
            context.training_rows()?,
            &labels,
            context.experiment()?.cap(),
        ))
    };
    let sampled = booster.row_share < 1.0;
    let kept = context.part(
        if sampled {
            BlockPart::SampledResiduals(id)
        } else {
            BlockPart::Residuals(id)
        },
        || {
            let state = fresh()?;
            let bytes = state.bytes();
            Ok((Mutex::new(state), bytes))
        },
    )?;
    if !sampled {
        // The residuals hold on to the rows, so the rows must count as in use for as long as they do.
        context.training_rows()?;
    }
    let (mut kept, mut own) = (kept.lock(), None);
    // A late attempt at an earlier round must not set back what later rounds use.
    let state = if kept.rounds() > history.rounds() {
        own.insert(fresh()?)
    } else {
        &mut *kept
    };
    state.apply(
        context.executor.kernel,
        &rounds_from(context, id, history, state.rounds())?,
    );
    Ok(take(state))
}
