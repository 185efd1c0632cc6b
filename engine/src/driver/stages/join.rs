//! The Join stage: each join in turn, and then any limit that had to wait for them.

use std::sync::Arc;

use policyjob_protocol::task::{Inspection, JoinId, PendingJoin, Task};
use policyjob_worker::input::MAX_SPLITS;

use crate::driver::handle::{Result, SchedulerHandle, unexpected_report};
use crate::driver::progress::Stage;
use crate::driver::scheduler::graph::{TaskId, TaskRequest};
use crate::plan::layout::JoinExchange;

pub(super) async fn join(handle: &SchedulerHandle, found: &Inspection) -> Result<()> {
    if found.joins.is_empty() && found.late_limits.is_empty() {
        return Ok(());
    }
    if found
        .joins
        .iter()
        .any(|pending| pending.joined_splits as usize > MAX_SPLITS)
    {
        return Err(unexpected_report());
    }
    let steps = |pending: &PendingJoin| u64::from(pending.joined_splits + found.splits(pending.join.input));
    handle.begin(Stage::Join, found.joins.iter().map(steps).sum());

    for pending in &found.joins {
        run_join(handle, *pending, found.splits(pending.join.input)).await?;
    }
    for &input in &found.late_limits {
        let count = |input_split| TaskRequest::new(Task::CountPassing { input, input_split });
        let counts = (0..found.splits(input)).map(count).collect();
        handle.reduce(counts, 0, Task::ShareLimit { input }).await?;
    }
    Ok(())
}

async fn run_join(handle: &SchedulerHandle, pending: PendingJoin, input_splits: u32) -> Result<()> {
    let join = pending.join;
    let exchange = JoinExchange::new(input_splits, pending.joined_splits);
    let partitions = exchange.partitions();
    let scatter = |input_split| {
        TaskRequest::new(Task::ScatterJoined {
            join,
            input_split,
            partitions,
        })
    };
    let joined = handle
        .run((0..pending.joined_splits).map(scatter).collect(), 1)
        .await?
        .ids;

    match exchange {
        JoinExchange::Broadcast => {
            let broadcast =
                |input_split| TaskRequest::new(Task::BroadcastJoin { join, input_split }).needs(joined.clone());
            let broadcasts = (0..input_splits).map(broadcast).collect();
            handle.reduce(broadcasts, 1, Task::CountMatches { join }).await?;
        }
        JoinExchange::ByKey { .. } => join_by_key(handle, join, input_splits, partitions, &joined).await?,
    }
    handle.forget(&joined);
    Ok(())
}

async fn join_by_key(
    handle: &SchedulerHandle,
    join: JoinId,
    input_splits: u32,
    partitions: u32,
    joined: &[TaskId],
) -> Result<()> {
    let scatter = |input_split| {
        TaskRequest::new(Task::ScatterKeys {
            join,
            input_split,
            partitions,
        })
    };
    let keys = handle.run((0..input_splits).map(scatter).collect(), 0).await?.ids;

    let sides: Arc<[TaskId]> = keys.iter().chain(joined).copied().collect();
    let match_keys = |partition| TaskRequest::new(Task::MatchKeys { join, partition }).needs(sides.clone());
    let matches = handle.run((0..partitions).map(match_keys).collect(), 0).await?.ids;
    handle.release(&sides);

    let collect = |input_split| TaskRequest::new(Task::CollectJoined { join, input_split }).needs(matches.clone());
    handle
        .reduce((0..input_splits).map(collect).collect(), 1, Task::CountMatches { join })
        .await?;
    handle.forget(&matches);
    handle.forget(&keys);
    Ok(())
}
