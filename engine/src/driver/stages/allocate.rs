//! The Allocate stage: list every scored row's offers once, and then pass over them until the limits' prices are found.

use std::sync::Arc;

use policyjob_learn::decision::budget::Window;
use policyjob_learn::decision::capacity::MAX_PASSES;
use policyjob_protocol::blocks::BlockSet;
use policyjob_protocol::task::{Checkpoint, Task, TaskOutput};

use crate::driver::handle::{Result, SchedulerHandle, unexpected_report};
use crate::driver::progress::Stage;
use crate::driver::scheduler::graph::{BlockWork, TaskId, TaskRequest};

/// The most tasks of earlier passes that are remembered.
const MAX_LINEAGE: usize = 40_000;

fn list_offers(input_split: u32) -> TaskRequest {
    TaskRequest::new(Task::ListOffers { input_split })
}

/// Shares the limits out among the scored rows.
pub(super) async fn allocate(handle: &SchedulerHandle, found: &Checkpoint, input_splits: u32) -> Result<()> {
    handle.begin(Stage::Allocate, input_splits.into());
    share_out(handle, found, (0..input_splits).map(list_offers).collect()).await
}

/// Shares them out among the rows of the blocks.
pub(super) async fn allocate_blocks(handle: &SchedulerHandle, found: &Checkpoint, blocks: u32) -> Result<()> {
    let list = |block: u32| list_offers(block).with(BlockWork::Reads(BlockSet::one(block)));
    share_out(handle, found, (0..blocks).map(list).collect()).await
}

async fn share_out(handle: &SchedulerHandle, found: &Checkpoint, lists: Vec<TaskRequest>) -> Result<()> {
    let lists = handle.run(lists, 1).await?.ids;
    handle
        .run_one(TaskRequest::new(Task::MergeDemand).needs(lists.clone()))
        .await?;

    if found.has_capacity {
        find_moves(handle, &lists).await?;
    } else {
        find_cutoff(handle, &lists).await?;
    }
    handle.forget(&lists);
    Ok(())
}

/// Narrows down to the first increment that the budget does not reach.
async fn find_cutoff(handle: &SchedulerHandle, lists: &[TaskId]) -> Result<()> {
    let mut window = Window::default();
    for _ in 0..Window::PASSES {
        let sum = TaskRequest::new(Task::SumCosts { window: window.clone() });
        let sums = lists.iter().map(|&list| sum.clone().needs([list].into())).collect();
        match handle.reduce(sums, 0, Task::NarrowWindow { window }).await? {
            TaskOutput::Window(narrower) => window = narrower,
            _ => return Ok(()),
        }
    }
    Err(unexpected_report())
}

/// Each pass starts from the groups of the one before. Where too many tasks would have to stay known for that, a pass
/// starts from the offers alone.
async fn find_moves(handle: &SchedulerHandle, lists: &[TaskId]) -> Result<()> {
    let mut lineage: Vec<Arc<[TaskId]>> = Vec::new();
    let forget = |lineage: &mut Vec<Arc<[TaskId]>>| {
        while let Some(pass) = lineage.pop() {
            handle.forget(&pass);
        }
    };
    for pass in 0..MAX_PASSES {
        if lineage.len() * lists.len() > MAX_LINEAGE {
            forget(&mut lineage);
        }
        let before = lineage.last();
        let sum = |(input_split, &list): (u32, &TaskId)| {
            let groups = before.map(|sums| sums[input_split as usize]);
            TaskRequest::new(Task::SumMoves { input_split, pass }).needs([list].into_iter().chain(groups).collect())
        };
        let sums = handle.run((0..).zip(lists).map(sum).collect(), 0).await?.ids;
        if let Some(before) = before {
            handle.release(before);
        }

        let plan = TaskRequest::new(Task::PlanMoves { pass }).needs(sums.clone());
        let output = handle.run_one(plan).await?;
        lineage.push(sums);
        if output != TaskOutput::AnotherPass {
            forget(&mut lineage);
            return Ok(());
        }
    }
    Err(unexpected_report())
}
