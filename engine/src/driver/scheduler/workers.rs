//! The workers that a driver has, and what each is running.

use std::collections::{BTreeMap, BTreeSet};

use policyjob_protocol::id::AttemptId;
use policyjob_protocol::task::STEPS_AT_ONCE;
use policyjob_protocol::timings::WorkerTime;

use super::graph::TaskId;
use crate::Time;
use crate::driver::event::{Arrival, WorkerId, WorkerView};

/// How many workers a result's timings list.
const MAX_TIMED_WORKERS: usize = 2_000;

/// The most tasks that one worker is given at a time, whatever it claims.
pub(super) const MAX_SLOTS: u32 = 256;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Attempt {
    pub task: TaskId,
    pub is_step: bool,
    pub started: Time,
    /// When the worker last showed that it had the attempt.
    pub(crate) confirmed: Time,
}

pub(crate) struct ConnectedWorker {
    pub name: String,
    pub node: String,
    pub slots: u32,
    pub remote: bool,
    /// Whether it is overdue with a step, and gets no more tasks until it has ended its steps.
    pub is_stuck: bool,
    pub attempts: BTreeMap<AttemptId, Attempt>,
    pub(crate) last_heard: Time,
    /// When it joined, or last ended a task.
    pub(crate) last_busy: Time,
}

impl ConnectedWorker {
    pub fn steps(&self) -> usize {
        self.attempts.values().filter(|attempt| attempt.is_step).count()
    }

    pub fn taken_slots(&self) -> usize {
        self.attempts.len() - self.steps()
    }

    pub fn has_room_for_step(&self) -> bool {
        self.steps() < STEPS_AT_ONCE
    }
}

#[derive(Default)]
pub(crate) struct ConnectedWorkers {
    pub connected: BTreeMap<WorkerId, ConnectedWorker>,
    /// The names of those that get no more tasks.
    pub(crate) draining: BTreeSet<String>,
    times: BTreeMap<String, WorkerTime>,
}

impl ConnectedWorkers {
    pub fn join(&mut self, id: WorkerId, arrival: Arrival, now: Time) {
        let worker = ConnectedWorker {
            name: arrival.name,
            node: arrival.node,
            slots: arrival.slots.clamp(1, MAX_SLOTS),
            remote: arrival.remote,
            is_stuck: false,
            attempts: BTreeMap::new(),
            last_heard: now,
            last_busy: now,
        };
        self.connected.insert(id, worker);
    }

    pub(crate) fn named(&self, name: &str) -> Option<WorkerId> {
        self.connected
            .iter()
            .find(|(_, worker)| worker.name == name)
            .map(|(&id, _)| id)
    }

    /// Those that have a free slot, oldest first.
    pub fn free(&self) -> impl Iterator<Item = (WorkerId, &ConnectedWorker)> {
        self.connected
            .iter()
            .filter(|(_, worker)| worker.taken_slots() < worker.slots as usize && self.is_available(worker))
            .map(|(&id, worker)| (id, worker))
    }

    /// Whether a worker is given tasks at all.
    pub(crate) fn is_available(&self, worker: &ConnectedWorker) -> bool {
        !worker.is_stuck && !self.draining.contains(&worker.name)
    }

    pub fn slots(&self) -> usize {
        self.connected.values().map(|worker| worker.slots as usize).sum()
    }

    pub fn start(&mut self, id: WorkerId, attempt: AttemptId, task: TaskId, is_step: bool, now: Time) {
        let Some(worker) = self.connected.get_mut(&id) else {
            return;
        };
        let started = Attempt {
            task,
            is_step,
            started: now,
            confirmed: now,
        };
        worker.attempts.insert(attempt, started);
    }

    /// Ends an attempt, if the worker has it.
    pub(crate) fn end(&mut self, id: WorkerId, attempt: AttemptId, now: Time) -> Option<Attempt> {
        let worker = self.connected.get_mut(&id)?;
        let attempt = worker.attempts.remove(&attempt)?;
        worker.last_busy = now;

        if self.times.len() < MAX_TIMED_WORKERS && !self.times.contains_key(&worker.name) {
            let time = WorkerTime {
                name: worker.name.clone(),
                node: worker.node.clone(),
                tasks: 0,
                busy_seconds: 0.0,
                from_second: attempt.started.as_secs_f64(),
                to_second: 0.0,
            };
            self.times.insert(worker.name.clone(), time);
        }
        if let Some(time) = self.times.get_mut(&worker.name) {
            time.tasks += 1;
            time.busy_seconds += now.saturating_sub(attempt.started).as_secs_f64();
            time.to_second = now.as_secs_f64();
        }
        Some(attempt)
    }

    pub(crate) fn times(&self) -> Vec<WorkerTime> {
        self.times.values().cloned().collect()
    }

    pub(crate) fn views(&self, now: Time) -> Vec<WorkerView> {
        let view = |worker: &ConnectedWorker| WorkerView {
            name: worker.name.clone(),
            slots: worker.slots,
            idle: worker.attempts.is_empty().then(|| now.saturating_sub(worker.last_busy)),
        };
        self.connected.values().map(view).collect()
    }
}
