//! The Evaluate stage: a trained policy on its holdout or its folds, and the policies of `evaluate` on their log.

use policyjob_protocol::input::InputRole;
use policyjob_protocol::job::Job;
use policyjob_protocol::task::{Inspection, Scope, Task};

use super::allocate::{allocate, allocate_blocks};
use super::study::{BlockTasks, Study};
use crate::driver::handle::{Result, SchedulerHandle};
use crate::driver::scheduler::graph::{TaskId, TaskRequest};

/// The steps of progress of a log: its blocks, its models and its sums.
const LOG_STEPS: u64 = 3;

/// Those of the whole stage. A training has one for its effects, and one for each fold or for its holdout.
pub(super) fn steps(job: &Job) -> u64 {
    let of_training = job.train.as_ref().map(|train| 1 + train.holdout.folds().unwrap_or(1));
    u64::from(of_training.unwrap_or(0)) + LOG_STEPS * u64::from(job.evaluate.is_some())
}

/// Sums the holdout of some blocks, for `merge`.
async fn sum_holdout(study: &Study<'_>, gathers: &[TaskId], merge: Task) -> Result<()> {
    if study.job.limits.any() {
        study.sum(Task::SumChoices, gathers, Task::MatchLottery).await?;
    }
    study.sum(Task::Evaluate, gathers, merge).await
}

/// Fits a fold's policy, prices the limits for it, and sums the rows that it has not seen.
async fn evaluate_fold(fold: &Study<'_>, blocks: &BlockTasks, inspection: &Inspection) -> Result<()> {
    let gathers = fold.gather(&blocks.scatters).await?;
    fold.fit(&gathers).await?;
    if fold.job.limits.any() && !fold.found.allocated {
        allocate(&fold.handle, &fold.found, inspection.splits(InputRole::Score)).await?;
    }
    sum_holdout(fold, &gathers, Task::SaveFold).await?;
    fold.handle.forget(&gathers);
    Ok(())
}

pub(super) async fn training(study: &Study<'_>, blocks: &BlockTasks, inspection: &Inspection) -> Result<()> {
    let handle = &study.handle;
    study.examine(&blocks.gathers).await?;
    handle.advance(1);
    if !study.train.is_evaluated() || study.found.evaluated {
        return Ok(());
    }
    let Some(folds) = study.train.holdout.folds() else {
        return sum_holdout(study, &blocks.gathers, Task::ConcludeEvaluation).await;
    };

    handle.release(&blocks.gathers);
    for fold in 0..folds as u8 {
        let fold = study.fold(fold, inspection);
        if !fold.found.evaluated {
            evaluate_fold(&fold, blocks, inspection).await?;
        }
        handle.advance(1);
    }
    handle.run_one(TaskRequest::new(Task::ConcludeEvaluation)).await?;
    Ok(())
}

pub(super) async fn log(main: &SchedulerHandle, study: &Study<'_>, inspection: &Inspection) -> Result<()> {
    if study.found.evaluated {
        return Ok(());
    }
    let blocks = study.make_blocks().await?;
    main.advance(1);
    study.fit(&blocks.gathers).await?;
    main.advance(1);

    study.examine(&blocks.gathers).await?;
    for (&scope, checkpoint) in &inspection.checkpoints {
        if matches!(scope, Scope::Contender(_)) && !checkpoint.allocated {
            allocate_blocks(&main.within(scope), checkpoint, &blocks.gathers).await?;
        }
    }
    study.sum(Task::Compare, &blocks.gathers, Task::MergeValues).await?;
    blocks.forget(main);
    Ok(())
}
