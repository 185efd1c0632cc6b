//! A task as the stages submit it: what to run, on which inputs, and how soon.

use std::sync::Arc;

use policyjob_protocol::task::{Scope, Task};

/// Ids rise in the order in which tasks are submitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskId(pub(super) u64);

#[derive(Clone, Debug)]
pub struct TaskRequest {
    pub scope: Scope,
    pub task: Arc<Task>,
    /// The tasks whose shards this one reads.
    pub needs: Arc<[TaskId]>,
    /// Lower tree batches go first, so that a few trees finish before many begin.
    pub(crate) tree_batch: u32,
    /// The task whose rows a worker keeps in its cache for this one.
    pub block: Option<TaskId>,
}

impl TaskRequest {
    pub fn new(task: Task) -> Self {
        Self {
            scope: Scope::Main,
            task: Arc::new(task),
            needs: Arc::default(),
            tree_batch: 0,
            block: None,
        }
    }

    pub(crate) fn needs(self, needs: Arc<[TaskId]>) -> Self {
        Self { needs, ..self }
    }

    pub(crate) fn in_tree_batch(self, tree_batch: u32) -> Self {
        Self { tree_batch, ..self }
    }

    /// This request once for each of `blocks`.
    pub(crate) fn on_each(self, blocks: &[TaskId]) -> Vec<Self> {
        let on_block = |&block: &TaskId| Self {
            needs: [block].into(),
            block: Some(block),
            ..self.clone()
        };
        blocks.iter().map(on_block).collect()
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
