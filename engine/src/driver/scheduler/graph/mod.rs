//! The tasks that a driver knows, what each needs, and where each one's shards are.
//!
//! A task is submitted once its inputs are done. It waits for them again only when their shards have been lost.

mod cohort;
mod request;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::channel::oneshot;
use policyjob_protocol::task::{Stored, TaskOutput};

use self::cohort::Cohort;
use self::request::QueuePlace;
pub use self::request::{BlockWork, TaskId, TaskRequest};
use crate::Time;

#[derive(Clone, Debug, PartialEq, Eq)]
enum TaskState {
    Ready,
    /// Until a lost input is rebuilt, or until its next try is due.
    Parked,
    Running {
        attempts: u32,
    },
    /// With its shards, unless it made none or they are gone.
    Done(Option<Stored>),
}

pub(crate) struct TaskEntry {
    pub request: TaskRequest,
    /// Failures that count toward `backoffLimit`.
    pub faults: u32,
    /// Times that its shards were lost, or its worker lacked its blocks.
    losses: u32,
    state: TaskState,
    cohort: Arc<Cohort>,
    /// Takes the output of its first success to the stage that submitted it.
    reply: Option<oneshot::Sender<TaskOutput>>,
}

impl TaskEntry {
    /// Returns how many it has had.
    pub fn count_loss(&mut self) -> u32 {
        self.losses += 1;
        self.losses
    }
}

/// A task that has joined the graph.
pub(crate) struct SubmittedTask {
    pub id: TaskId,
    pub output: oneshot::Receiver<TaskOutput>,
}

/// How many tasks want one of a worker's slots.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TaskLoad {
    pub waiting: usize,
    /// Waiting or running.
    pub unfinished: usize,
}

#[derive(Default)]
pub(crate) struct Graph {
    next_id: u64,
    entries: BTreeMap<TaskId, TaskEntry>,
    /// Ready tasks that take a slot, and ready steps.
    ready: BTreeSet<QueuePlace>,
    ready_steps: BTreeSet<QueuePlace>,
    /// Parked tasks, by an input that they wait for.
    blocked: BTreeMap<TaskId, Vec<TaskId>>,
    /// Parked tasks, by when their next try is due.
    delayed: BTreeSet<(Time, TaskId)>,
    /// The running tasks that take a slot.
    running: usize,
    /// Shards to tell the shuffle services to drop.
    pub(crate) garbage: Vec<Stored>,
}

impl Graph {
    pub fn get(&self, id: TaskId) -> Option<&TaskEntry> {
        self.entries.get(&id)
    }

    pub fn get_mut(&mut self, id: TaskId) -> Option<&mut TaskEntry> {
        self.entries.get_mut(&id)
    }

    pub fn load(&self) -> TaskLoad {
        TaskLoad {
            waiting: self.ready.len(),
            unfinished: self.ready.len() + self.running,
        }
    }

    /// The ready tasks, in the order in which they should run.
    pub fn ready(&self) -> impl Iterator<Item = (TaskId, &TaskRequest)> {
        self.ready
            .iter()
            .map(|place| (place.task, &self.entries[&place.task].request))
    }

    /// The same for steps.
    pub fn ready_steps(&self) -> Vec<TaskId> {
        self.ready_steps.iter().map(|place| place.task).collect()
    }

    /// Where a task's shards are, if it is done and they are still there.
    pub fn stored(&self, id: TaskId) -> Option<&Stored> {
        match self.state(id)? {
            TaskState::Done(stored) => stored.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn is_unfinished(&self, id: TaskId) -> bool {
        !matches!(self.state(id), None | Some(TaskState::Done(_)))
    }

    pub(crate) fn has_one_attempt(&self, id: TaskId) -> bool {
        self.state(id) == Some(&TaskState::Running { attempts: 1 })
    }

    /// Whether a task has a single attempt, and that has run far longer than the others of its cohort did.
    pub(crate) fn is_straggler(&self, id: TaskId, running_for: Time) -> bool {
        self.has_one_attempt(id) && self.entries[&id].cohort.is_straggler(running_for)
    }

    pub(crate) fn submit(&mut self, requests: Vec<TaskRequest>) -> Vec<SubmittedTask> {
        let cohort = Arc::new(Cohort::new(requests.len()));
        let mut submitted = Vec::with_capacity(requests.len());
        for request in requests {
            let id = TaskId(self.next_id);
            self.next_id += 1;
            let (reply, output) = oneshot::channel();
            let entry = TaskEntry {
                request,
                faults: 0,
                losses: 0,
                state: TaskState::Parked,
                cohort: cohort.clone(),
                reply: Some(reply),
            };
            self.entries.insert(id, entry);
            self.set_state(id, TaskState::Ready);
            submitted.push(SubmittedTask { id, output });
        }
        submitted
    }

    /// Counts one more attempt and returns the shards of what it `needs`. If some are gone, a ready task waits while they
    /// are rebuilt.
    pub fn start(&mut self, id: TaskId, needs: &[TaskId]) -> Option<Vec<Stored>> {
        let attempts = match self.get(id)?.state {
            TaskState::Running { attempts } => attempts,
            _ => 0,
        };

        let inputs: Option<Vec<Stored>> = needs.iter().map(|&need| self.stored(need).cloned()).collect();
        if inputs.is_some() {
            self.set_state(id, TaskState::Running { attempts: attempts + 1 });
        } else if attempts == 0 {
            self.rebuild_inputs(id, needs);
        }
        inputs
    }

    /// Parks a task behind the last of its unfinished inputs, and readies those whose shards are gone.
    fn rebuild_inputs(&mut self, id: TaskId, needs: &[TaskId]) {
        self.set_state(id, TaskState::Parked);
        for &need in needs {
            self.redo_if_gone(need);
        }
        if let Some(&need) = needs.iter().rfind(|&&need| self.is_unfinished(need)) {
            self.blocked.entry(need).or_default().push(id);
        }
    }

    /// Readies a task that was done, unless its shards are still there.
    pub fn redo_if_gone(&mut self, id: TaskId) {
        if self.state(id) == Some(&TaskState::Done(None)) {
            self.set_state(id, TaskState::Ready);
        }
    }

    /// Takes a task's first success. The shards of any later one are dropped.
    pub fn finish(&mut self, id: TaskId, output: TaskOutput, stored: Option<Stored>, time: Time) {
        if !self.is_unfinished(id) {
            self.garbage.extend(stored);
            return;
        }

        self.set_state(id, TaskState::Done(stored));
        if let Some(entry) = self.entries.get_mut(&id)
            && let Some(reply) = entry.reply.take()
        {
            entry.cohort.record(time);
            // Stages that have started over no longer listen.
            let _ = reply.send(output);
        }
        for waiting in self.blocked.remove(&id).unwrap_or_default() {
            self.unpark(waiting);
        }
    }

    /// Ends one attempt. If it was the only one, the task is ready again at once, or at `not_before`.
    pub(crate) fn retry(&mut self, id: TaskId, not_before: Option<Time>) {
        let Some(&TaskState::Running { attempts }) = self.state(id) else {
            return;
        };
        if attempts > 1 {
            self.set_state(id, TaskState::Running { attempts: attempts - 1 });
        } else if let Some(due) = not_before {
            self.set_state(id, TaskState::Parked);
            self.delayed.insert((due, id));
        } else {
            self.set_state(id, TaskState::Ready);
        }
    }

    /// Readies the tasks whose next try is due.
    pub(crate) fn wake(&mut self, now: Time) {
        while let Some(&(due, id)) = self.delayed.first()
            && due <= now
        {
            self.delayed.pop_first();
            self.unpark(id);
        }
    }

    /// Marks the matching shards as gone, and returns the most losses that one of their tasks has had.
    pub(crate) fn lose(&mut self, is_lost: impl Fn(&Stored) -> bool) -> u32 {
        let mut lost = Vec::new();
        let mut most_losses = 0;
        for (&id, entry) in &mut self.entries {
            if let TaskState::Done(Some(stored)) = &entry.state
                && is_lost(stored)
            {
                most_losses = most_losses.max(entry.count_loss());
                lost.push(id);
            }
        }
        self.release(&lost);
        most_losses
    }

    /// Drops these tasks' shards, but remembers how to make them again.
    pub fn release(&mut self, ids: &[TaskId]) {
        for &id in ids {
            if self.stored(id).is_some() {
                self.set_state(id, TaskState::Done(None));
            }
        }
    }

    /// Drops these tasks and their shards.
    pub fn forget(&mut self, ids: &[TaskId]) {
        for &id in ids {
            // A parked task is in no count and has no shards.
            self.set_state(id, TaskState::Parked);
            self.entries.remove(&id);
            self.blocked.remove(&id);
        }
    }

    pub fn clear(&mut self) {
        let all: Vec<TaskId> = self.entries.keys().copied().collect();
        self.forget(&all);
    }

    fn state(&self, id: TaskId) -> Option<&TaskState> {
        self.get(id).map(|entry| &entry.state)
    }

    /// Every change of state passes here, which keeps the counts right and leaves no shards behind.
    fn set_state(&mut self, id: TaskId, state: TaskState) {
        let Some(entry) = self.entries.get_mut(&id) else {
            return;
        };
        let place = QueuePlace::of(id, &entry.request);
        let (ready, slots) = if entry.request.work.is_step() {
            (&mut self.ready_steps, 0)
        } else {
            (&mut self.ready, 1)
        };

        let previous = std::mem::replace(&mut entry.state, state);
        match previous {
            TaskState::Ready => {
                ready.remove(&place);
            }
            TaskState::Running { .. } => self.running -= slots,
            TaskState::Done(stored) => self.garbage.extend(stored),
            TaskState::Parked => {}
        }
        match entry.state {
            TaskState::Ready => {
                ready.insert(place);
            }
            TaskState::Running { .. } => self.running += slots,
            TaskState::Done(_) | TaskState::Parked => {}
        }
    }

    fn unpark(&mut self, id: TaskId) {
        if self.state(id) == Some(&TaskState::Parked) {
            self.set_state(id, TaskState::Ready);
        }
    }
}
