//! The Evaluate stage: a trained policy on its holdout or its folds, and the policies of `evaluate` on their log.

use policyjob_protocol::input::InputRole;
use policyjob_protocol::job::Job;
use policyjob_protocol::task::{Inspection, Scope, Task};

use super::allocate::{allocate, allocate_blocks};
use super::lock::ScatteredRows;
use super::study::{BlockTasks, Study};
use crate::driver::handle::{Result, SchedulerHandle};
use crate::driver::scheduler::graph::TaskRequest;

/// The steps of progress of a log: its blocks, its models and its sums.
const LOG_STEPS: u64 = 3;

/// Those of the whole stage. A training has one for its effects, and one for each fold or for its holdout.
pub(super) fn steps(job: &Job) -> u64 {
    let of_training = job.train.as_ref().map(|train| 1 + train.holdout.folds().unwrap_or(1));
    u64::from(of_training.unwrap_or(0)) + LOG_STEPS * u64::from(job.evaluate.is_some())
}

/// Sums the holdout, for `merge`.
async fn sum_holdout(study: &Study<'_>, merge: Task) -> Result<()> {
    if study.job.limits.any() {
        study.sum(Task::SumChoices, Task::MatchLottery).await?;
    }
    study.sum(Task::Evaluate, merge).await
}

/// Fits a fold's policy, prices the limits for it, and sums the rows that it has not seen.
async fn evaluate_fold(fold: &Study<'_>, scattered: &ScatteredRows, inspection: &Inspection) -> Result<()> {
    let gathered = scattered.gather(&fold.handle).await?;
    fold.fit().await?;
    if fold.job.limits.any() && !fold.found.allocated {
        allocate(&fold.handle, &fold.found, inspection.splits(InputRole::Score)).await?;
    }
    sum_holdout(fold, Task::SaveFold).await?;
    gathered.forget(&fold.handle);
    Ok(())
}

pub(super) async fn training(study: &Study<'_>, blocks: BlockTasks, inspection: &Inspection) -> Result<()> {
    let handle = &study.handle;
    study.examine().await?;
    handle.advance(1);
    let is_due = study.train.is_evaluated() && !study.found.evaluated;
    let Some(folds) = study.train.holdout.folds().filter(|_| is_due) else {
        if is_due {
            sum_holdout(study, Task::ConcludeEvaluation).await?;
        }
        blocks.forget(handle);
        return Ok(());
    };

    blocks.gathered.forget(handle);
    for fold in 0..folds as u8 {
        let fold = study.fold(fold, inspection);
        if !fold.found.evaluated {
            evaluate_fold(&fold, &blocks.scattered, inspection).await?;
        }
        handle.advance(1);
    }
    handle.forget(&blocks.scattered.tasks);
    handle.run_one(TaskRequest::new(Task::ConcludeEvaluation)).await?;
    Ok(())
}

pub(super) async fn log(main: &SchedulerHandle, study: &Study<'_>, inspection: &Inspection) -> Result<()> {
    if study.found.evaluated {
        return Ok(());
    }
    let blocks = study.make_blocks().await?;
    main.advance(1);
    study.fit().await?;
    main.advance(1);

    study.examine().await?;
    for (&scope, checkpoint) in &inspection.checkpoints {
        if matches!(scope, Scope::Contender(_)) && !checkpoint.allocated {
            allocate_blocks(&main.within(scope), checkpoint, study.layout.blocks).await?;
        }
    }
    study.sum(Task::Compare, Task::MergeValues).await?;
    blocks.forget(main);
    Ok(())
}
