//! The tasks that a driver knows, what each needs, and where each one's blocks are.
//!
//! A task is submitted once its inputs are done. It waits for them again only when their blocks have been lost.

use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::channel::oneshot;
use policyjob_protocol::task::{Stored, Task, TaskOutput};

use crate::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskId(u64);

#[derive(Clone, Debug)]
pub struct TaskRequest {
    pub task: Arc<Task>,
    pub needs: Arc<[TaskId]>,
    /// Lower lanes go first, so that a few trees finish before many begin.
    pub tree_batch: u32,
    /// The task whose rows a worker keeps in its cache for this one.
    pub block: Option<TaskId>,
}

impl TaskRequest {
    pub fn new(task: Task) -> Self {
        Self {
            task: Arc::new(task),
            needs: Arc::default(),
            tree_batch: 0,
            block: None,
        }
    }

    pub fn needs(self, needs: Arc<[TaskId]>) -> Self {
        Self { needs, ..self }
    }

    pub fn in_tree_batch(self, tree_batch: u32) -> Self {
        Self { tree_batch, ..self }
    }

    /// This request once for each of `blocks`.
    pub fn on_each(self, blocks: &[TaskId]) -> Vec<Self> {
        blocks
            .iter()
            .map(|&block| Self {
                block: Some(block),
                ..self.clone().needs([block].into())
            })
            .collect()
    }
}

/// Tasks that were submitted together, and how long those that are done took.
struct Cohort {
    size: usize,
    times: Mutex<Vec<Time>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum TaskState {
    Ready,
    /// Until a lost input is rebuilt, or until its next try is due.
    Parked,
    /// With this many attempts.
    Running(u32),
    /// With its blocks, unless it made none or they are gone.
    Done(Option<Stored>),
}

pub struct Entry {
    pub request: TaskRequest,
    /// Failures that count toward `backoffLimit`.
    pub faults: u32,
    /// Times that its blocks were lost.
    pub losses: u32,
    /// When no shuffle service would take its blocks, unless one has since.
    pub first_refused: Option<Time>,
    state: TaskState,
    batch: Arc<Cohort>,
    reply: Option<oneshot::Sender<TaskOutput>>,
}

#[derive(Default)]
pub struct Graph {
    next: u64,
    entries: BTreeMap<TaskId, Entry>,
    ready: BTreeSet<(u32, TaskId)>,
    /// By an input that they wait for.
    blocked: BTreeMap<TaskId, Vec<TaskId>>,
    delayed: BTreeSet<(Time, TaskId)>,
    running: usize,
    /// Blocks to tell the shuffle services to drop.
    pub garbage: Vec<Stored>,
}

impl Graph {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, id: TaskId) -> Option<&Entry> {
        self.entries.get(&id)
    }

    pub fn get_mut(&mut self, id: TaskId) -> Option<&mut Entry> {
        self.entries.get_mut(&id)
    }

    /// How many tasks are ready, and how many are running.
    pub fn load(&self) -> (usize, usize) {
        (self.ready.len(), self.running)
    }

    pub fn ready(&self) -> impl Iterator<Item = (TaskId, &TaskRequest)> {
        self.ready.iter().map(|(_, id)| (*id, &self.entries[id].request))
    }

    pub fn stored(&self, id: TaskId) -> Option<&Stored> {
        match &self.get(id)?.state {
            TaskState::Done(stored) => stored.as_ref(),
            _ => None,
        }
    }

    pub fn is_unfinished(&self, id: TaskId) -> bool {
        self.get(id)
            .is_some_and(|entry| !matches!(entry.state, TaskState::Done(_)))
    }

    pub fn submit(&mut self, requests: Vec<TaskRequest>) -> (Arc<[TaskId]>, Vec<oneshot::Receiver<TaskOutput>>) {
        let batch = Arc::new(Cohort {
            size: requests.len(),
            times: Mutex::default(),
        });
        let add = |request: TaskRequest| {
            let (id, (reply, receiver)) = (TaskId(self.next), oneshot::channel());
            self.next += 1;
            self.ready.insert((request.tree_batch, id));
            self.entries.insert(
                id,
                Entry {
                    request,
                    faults: 0,
                    losses: 0,
                    first_refused: None,
                    state: TaskState::Ready,
                    batch: batch.clone(),
                    reply: Some(reply),
                },
            );
            (id, receiver)
        };
        let (ids, receivers): (Vec<_>, _) = requests.into_iter().map(add).unzip();
        (ids.into(), receivers)
    }

    /// Every change of state passes here, which keeps the counts right and leaves no blocks behind.
    fn set(&mut self, id: TaskId, state: TaskState) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        match std::mem::replace(&mut entry.state, state) {
            TaskState::Ready => drop(self.ready.remove(&(entry.request.tree_batch, id))),
            TaskState::Running(_) => self.running -= 1,
            TaskState::Done(stored) => self.garbage.extend(stored),
            TaskState::Parked => {}
        }
        match entry.state {
            TaskState::Ready => drop(self.ready.insert((entry.request.tree_batch, id))),
            TaskState::Running(_) => self.running += 1,
            TaskState::Done(_) => entry.first_refused = None,
            TaskState::Parked => {}
        }
    }

    fn state(&self, id: TaskId) -> Option<&TaskState> {
        self.get(id).map(|entry| &entry.state)
    }

    fn unpark(&mut self, id: TaskId) {
        if self.state(id) == Some(&TaskState::Parked) {
            self.set(id, TaskState::Ready);
        }
    }

    /// Counts one more attempt and returns its inputs. If some are gone, a ready task waits while they are rebuilt.
    pub fn start(&mut self, id: TaskId) -> Option<Vec<Stored>> {
        let needs = self.get(id)?.request.needs.clone();
        let inputs: Option<Vec<Stored>> = needs.iter().map(|&need| self.stored(need).cloned()).collect();
        match (self.state(id)?, &inputs) {
            (&TaskState::Running(attempts), Some(_)) => self.set(id, TaskState::Running(attempts + 1)),
            (TaskState::Running(_), None) => {}
            (_, Some(_)) => self.set(id, TaskState::Running(1)),
            (_, None) => {
                self.set(id, TaskState::Parked);
                for &need in needs.iter() {
                    if self.state(need) == Some(&TaskState::Done(None)) {
                        self.set(need, TaskState::Ready);
                    }
                }
                if let Some(&need) = needs.iter().rfind(|&&need| self.is_unfinished(need)) {
                    self.blocked.entry(need).or_default().push(id);
                }
            }
        }
        inputs
    }

    /// Takes a task's first success. The blocks of any later one are dropped.
    pub fn finish(&mut self, id: TaskId, output: TaskOutput, stored: Option<Stored>, time: Time) {
        if !self.is_unfinished(id) {
            return self.garbage.extend(stored);
        }
        self.set(id, TaskState::Done(stored));
        if let Some(entry) = self.entries.get_mut(&id)
            && let Some(reply) = entry.reply.take()
        {
            entry.batch.times.lock().push(time);
            // A flow that has been replaced no longer listens.
            let _ = reply.send(output);
        }
        self.blocked
            .remove(&id)
            .into_iter()
            .flatten()
            .for_each(|waiting| self.unpark(waiting));
    }

    /// Ends one attempt. If it was the only one, the task is ready again at once, or at `not_before`.
    pub fn retry(&mut self, id: TaskId, not_before: Option<Time>) {
        match (self.state(id), not_before) {
            (Some(TaskState::Running(1)), None) => self.set(id, TaskState::Ready),
            (Some(TaskState::Running(1)), Some(time)) => {
                self.set(id, TaskState::Parked);
                self.delayed.insert((time, id));
            }
            (Some(&TaskState::Running(attempts)), _) => self.set(id, TaskState::Running(attempts - 1)),
            _ => {}
        }
    }

    pub fn wake(&mut self, now: Time) {
        while let Some(&(_, id)) = self.delayed.first().filter(|(time, _)| *time <= now) {
            self.delayed.pop_first();
            self.unpark(id);
        }
    }

    /// Marks the matching blocks as gone, and returns the most losses that one of their tasks has had.
    pub fn lose(&mut self, is_lost: impl Fn(&Stored) -> bool) -> u32 {
        let lost: Vec<TaskId> = self
            .entries
            .keys()
            .copied()
            .filter(|&id| self.stored(id).is_some_and(&is_lost))
            .collect();
        self.release(&lost);
        let count = |id| {
            let entry = self.entries.get_mut(&id)?;
            entry.losses += 1;
            Some(entry.losses)
        };
        lost.into_iter().filter_map(count).max().unwrap_or(0)
    }

    pub fn release(&mut self, ids: &[TaskId]) {
        for &id in ids {
            if self.stored(id).is_some() {
                self.set(id, TaskState::Done(None));
            }
        }
    }

    pub fn forget(&mut self, ids: &[TaskId]) {
        for &id in ids {
            self.set(id, TaskState::Parked);
            self.entries.remove(&id);
            self.blocked.remove(&id);
        }
    }

    pub fn clear(&mut self) {
        self.forget(&self.entries.keys().copied().collect::<Vec<_>>());
    }

    /// Whether a task's only attempt has run three times its batch's median, with nine tenths of the batch done.
    pub fn straggles(&self, id: TaskId, running_for: Time) -> bool {
        let Some(entry) = self.get(id).filter(|entry| entry.state == TaskState::Running(1)) else {
            return false;
        };
        let times = &mut *entry.batch.times.lock();
        let middle = times.len() / 2;
        times.len() >= (entry.batch.size * 9 / 10).max(1) && running_for > *times.select_nth_unstable(middle).1 * 3
    }
}
