//! The Lock stage: bring the rows together in blocks, and leave those with the workers.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use policyjob_protocol::task::Task;

use crate::driver::handle::{Result, SchedulerHandle};
use crate::driver::scheduler::graph::{BlockWork, TaskId, TaskRequest};
use crate::plan::layout::{BlockExchange, BlockLayout};

/// Groups are dealt out side by side until they have about this many blocks. Each takes its size again in shards.
const BLOCKS_AT_ONCE: u32 = 1024;
/// They never have more than one of this many equal shares of all blocks.
const SHARES_OF_THE_BLOCKS: u32 = 4;

/// An experiment's binned rows, on their way to blocks.
pub(super) struct ScatteredRows {
    layout: BlockLayout,
    pub tasks: Arc<[TaskId]>,
}

/// The tasks that made some blocks. They stay known while those may have to be made again.
pub(super) struct Gathered {
    regroups: Vec<TaskId>,
    gathers: Vec<TaskId>,
}

impl Gathered {
    pub fn forget(self, handle: &SchedulerHandle) {
        handle.lock().scheduler.holdings.close();
        handle.forget(&self.gathers);
        handle.forget(&self.regroups);
    }
}

fn gather(block: u32, shard: u32, inputs: &Arc<[TaskId]>) -> TaskRequest {
    let request = TaskRequest::new(Task::Gather { shard }).needs(inputs.clone());
    request.with(BlockWork::Makes(block))
}

impl ScatteredRows {
    pub async fn new(handle: &SchedulerHandle, input_splits: u32, layout: BlockLayout) -> Result<Self> {
        let shards = match layout.exchange {
            BlockExchange::Direct => layout.blocks,
            BlockExchange::ByGroup { groups, .. } => groups,
        };
        let scatter = |input_split| TaskRequest::new(Task::Scatter { input_split, shards });
        let tasks = handle.run((0..input_splits).map(scatter).collect(), 1).await?.ids;
        Ok(Self { layout, tasks })
    }

    /// Makes the blocks of the handle's scope. Each is then both in a shuffle service and with its home.
    pub async fn gather(&self, handle: &SchedulerHandle) -> Result<Gathered> {
        handle.open_blocks(self.layout);
        let gathered = match self.layout.exchange {
            BlockExchange::Direct => {
                let gathers = (0..self.layout.blocks).map(|block| gather(block, block, &self.tasks));
                Gathered {
                    regroups: Vec::new(),
                    gathers: handle.run(gathers.collect(), 1).await?.ids.to_vec(),
                }
            }
            BlockExchange::ByGroup {
                groups,
                splits_per_task,
            } => self.gather_groups(handle, groups, splits_per_task).await?,
        };
        let gathers = gathered.gathers[..].into();
        handle.lock().scheduler.holdings.set_gathers(gathers);

        let holds = handle.on_portions(TaskRequest::new(Task::Hold));
        handle.forget(&handle.run(holds, 0).await?.ids);
        Ok(gathered)
    }

    async fn gather_groups(&self, handle: &SchedulerHandle, groups: u32, splits_per_task: usize) -> Result<Gathered> {
        let blocks = self.layout.blocks;
        let blocks_per_group = blocks / groups;
        let gather_group = async |group: u32| {
            let regroup = |scatters: &[TaskId]| {
                let request = TaskRequest::new(Task::Regroup { group, groups, blocks });
                request.needs(scatters.into()).in_tree_batch(group)
            };
            let regroups = self.tasks.chunks(splits_per_task).map(regroup).collect();
            let regroups = handle.run(regroups, 0).await?.ids;
            let gather = |shard: u32| gather(shard * groups + group, shard, &regroups).in_tree_batch(group);
            let gathers = handle.run((0..blocks_per_group).map(gather).collect(), 1).await?.ids;
            handle.release(&regroups);
            Result::Ok(Gathered {
                regroups: regroups.to_vec(),
                gathers: gathers.to_vec(),
            })
        };
        let at_once = (BLOCKS_AT_ONCE.min(blocks / SHARES_OF_THE_BLOCKS) / blocks_per_group).max(1);
        let each: Vec<_> = (0..groups).map(|group| gather_group(group).boxed()).collect();
        let by_group: Vec<Gathered> = stream::iter(each).buffered(at_once as usize).try_collect().await?;

        let gather_of = |block: u32| by_group[(block % groups) as usize].gathers[(block / groups) as usize];
        Ok(Gathered {
            regroups: by_group.iter().flat_map(|group| &group.regroups).copied().collect(),
            gathers: (0..blocks).map(gather_of).collect(),
        })
    }
}
