//! A task as the stages submit it: what to run, on which inputs, and how soon.

use std::sync::Arc;

use policyjob_protocol::blocks::BlockSet;
use policyjob_protocol::task::{Scope, Task};

/// Ids rise in the order in which tasks are submitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskId(pub(super) u64);

/// What a task has to do with the blocks.
#[derive(Clone, Debug)]
pub enum BlockWork {
    None,
    /// It makes this one.
    Makes(u32),
    /// It reads these, on any worker.
    Reads(BlockSet),
    /// It is a step: it reads a portion at its home, on all of that worker's cores.
    Step(BlockSet),
}

impl BlockWork {
    pub fn blocks_read(&self) -> Option<&BlockSet> {
        match self {
            Self::None | Self::Makes(_) => None,
            Self::Reads(blocks) | Self::Step(blocks) => Some(blocks),
        }
    }

    pub fn is_step(&self) -> bool {
        matches!(self, Self::Step(_))
    }
}

#[derive(Clone, Debug)]
pub struct TaskRequest {
    pub scope: Scope,
    pub task: Arc<Task>,
    /// The tasks whose shards this one reads.
    pub needs: Arc<[TaskId]>,
    /// Lower tree batches go first, so that a few trees finish before many begin.
    pub(crate) tree_batch: u32,
    pub work: BlockWork,
}

impl TaskRequest {
    pub fn new(task: Task) -> Self {
        Self {
            scope: Scope::Main,
            task: Arc::new(task),
            needs: Arc::default(),
            tree_batch: 0,
            work: BlockWork::None,
        }
    }

    pub(crate) fn needs(self, needs: Arc<[TaskId]>) -> Self {
        Self { needs, ..self }
    }

    pub(crate) fn in_tree_batch(self, tree_batch: u32) -> Self {
        Self { tree_batch, ..self }
    }

    pub(crate) fn with(self, work: BlockWork) -> Self {
        Self { work, ..self }
    }
}

/// A task's place in the queue of ready tasks. The lowest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueuePlace {
    tree_batch: u32,
    pub task: TaskId,
}

impl QueuePlace {
    pub fn of(task: TaskId, request: &TaskRequest) -> Self {
        Self {
            tree_batch: request.tree_batch,
            task,
        }
    }
}
