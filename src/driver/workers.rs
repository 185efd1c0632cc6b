//! The workers that a driver has, what each is running, and which suits a task best.

use std::collections::{BTreeMap, BTreeSet};

use policyjob_worker::output::record::WorkerTime;
use policyjob_worker::task::AttemptId;

use super::graph::{Request, TaskId};
use super::{Arrival, WorkerView};
use crate::Time;

/// How many workers a result's timings list.
const MAX_TIMES: usize = 2_000;

/// One connection of one worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkerId(pub u64);

#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    pub task: TaskId,
    pub started: Time,
    /// When the worker last showed that it had the attempt.
    pub confirmed: Time,
}

pub struct Worker {
    pub name: String,
    pub node: String,
    pub slots: u32,
    pub remote: bool,
    pub attempts: BTreeMap<AttemptId, Attempt>,
    pub heard: Time,
    /// When it joined, or last ended a task.
    pub last_busy: Time,
    /// The blocks that it has probably cached.
    blocks: BTreeSet<TaskId>,
}

#[derive(Default)]
pub struct Workers {
    pub connected: BTreeMap<WorkerId, Worker>,
    pub draining: BTreeSet<String>,
    /// Who last counted each lane's trees on each block, and so knows which rows lie in which node.
    claims: BTreeMap<(u32, TaskId), WorkerId>,
    times: BTreeMap<String, WorkerTime>,
}

impl Workers {
    pub fn join(&mut self, id: WorkerId, Arrival { name, node, slots, remote }: Arrival, now: Time) {
        let worker = Worker {
            name,
            node,
            remote,
            slots: slots.clamp(1, 256),
            attempts: BTreeMap::new(),
            heard: now,
            last_busy: now,
            blocks: BTreeSet::new(),
        };
        self.connected.insert(id, worker);
    }

    pub fn named(&self, name: &str) -> Option<WorkerId> {
        self.connected.iter().find(|(_, worker)| worker.name == name).map(|(&id, _)| id)
    }

    /// Those that can take a task, oldest first, so that spare workers fall idle and can be released.
    pub fn free(&self) -> impl Iterator<Item = (WorkerId, &Worker)> {
        let free =
            |worker: &Worker| worker.attempts.len() < worker.slots as usize && !self.draining.contains(&worker.name);
        self.connected.iter().filter(move |(_, worker)| free(worker)).map(|(&id, worker)| (id, worker))
    }

    /// How well a worker's caches suit a task; more is better. A task that needs no cache suits all.
    pub fn suitability(&self, id: WorkerId, request: &Request) -> u8 {
        let Some(block) = request.block else { return 4 };
        match (self.claims.get(&(request.lane, block)), self.connected[&id].blocks.contains(&block)) {
            (Some(&claimant), _) if claimant == id => 4,
            (None, true) => 3,
            (Some(_), true) => 2,
            (None, false) => 1,
            (Some(_), false) => 0,
        }
    }

    pub fn start(&mut self, id: WorkerId, attempt: AttemptId, task: TaskId, request: &Request, now: Time) {
        let Some(worker) = self.connected.get_mut(&id) else { return };
        worker.attempts.insert(attempt, Attempt { task, started: now, confirmed: now });
        if let Some(block) = request.block {
            worker.blocks.insert(block);
            self.claims.insert((request.lane, block), id);
        }
    }

    /// Ends an attempt, if the worker has it.
    pub fn end(&mut self, id: WorkerId, attempt: AttemptId, now: Time) -> Option<Attempt> {
        let worker = self.connected.get_mut(&id)?;
        let attempt = worker.attempts.remove(&attempt)?;
        worker.last_busy = now;
        if self.times.len() < MAX_TIMES && !self.times.contains_key(&worker.name) {
            self.times.insert(
                worker.name.clone(),
                WorkerTime {
                    name: worker.name.clone(),
                    node: worker.node.clone(),
                    tasks: 0,
                    busy_seconds: 0.0,
                    from_second: attempt.started.as_secs_f64(),
                    to_second: 0.0,
                },
            );
        }
        if let Some(time) = self.times.get_mut(&worker.name) {
            (time.tasks, time.to_second) = (time.tasks + 1, now.as_secs_f64());
            time.busy_seconds += now.saturating_sub(attempt.started).as_secs_f64();
        }
        Some(attempt)
    }

    pub fn forget_lane(&mut self, lane: u32) {
        self.claims.retain(|(claimed, _), _| *claimed != lane);
    }

    pub fn times(&self) -> Vec<WorkerTime> {
        self.times.values().cloned().collect()
    }

    pub fn views(&self, now: Time) -> Vec<WorkerView> {
        let view = |worker: &Worker| WorkerView {
            name: worker.name.clone(),
            slots: worker.slots,
            idle: worker.attempts.is_empty().then(|| now.saturating_sub(worker.last_busy)),
        };
        self.connected.values().map(view).collect()
    }
}
