//! Which worker gets which ready task, and where its shards go.

use std::cmp::Reverse;

use policyjob_protocol::id::AttemptId;
use policyjob_protocol::task::{Assignment, ServiceAddress, Task};

use super::Scheduler;
use super::graph::{QueuePlace, TaskId, TaskRequest};
use super::locality::CacheFit;
use super::workers::ConnectedWorker;
use crate::Time;
use crate::driver::event::{Action, ShuffleService, WorkerId};

/// How many ready tasks and free workers are compared to find the best pair.
const PAIRING_WINDOW: usize = 32;

/// How many services a task may offer its shards to: the node's own, and others in case that is missing, full or down.
const SERVICES_OFFERED: usize = 3;

/// No copy is made of a task that has run for less than this.
const MIN_STRAGGLER_TIME: Time = Time::from_secs(2);

/// How often the scheduler looks for stragglers.
const SPECULATION_INTERVAL: Time = Time::from_millis(250);

/// How well a worker and a task go together. The greater is better, and the fields count in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PairingRank {
    fit: CacheFit,
    /// Among tasks that fit fully, the earliest goes first wherever its input is, or shards would pile up.
    urgency: Option<Reverse<QueuePlace>>,
    input_is_on_node: bool,
}

#[derive(Clone, Copy)]
struct Pairing {
    worker: WorkerId,
    task: TaskId,
    rank: PairingRank,
}

impl Scheduler {
    /// Hands out ready tasks for as long as a worker can take one.
    pub fn dispatch(&mut self) {
        self.graph.wake(self.now);
        while let Some(pairing) = self.best_pairing() {
            self.assign(pairing.worker, pairing.task);
        }
        self.speculate();
    }

    /// The free worker and ready task that fit best: by what the worker has cached, and then by its node.
    fn best_pairing(&self) -> Option<Pairing> {
        let free: Vec<_> = self.workers.free().take(PAIRING_WINDOW).collect();
        if free.is_empty() {
            return None;
        }

        let mut best: Option<Pairing> = None;
        for (task, request) in self.graph.ready().take(PAIRING_WINDOW) {
            if self.services.is_empty() && needs_shuffle(&request.task) {
                continue;
            }
            let input_node = self.input_node(request);
            // A task may wait for its block's home, which must then be asked even if it is outside the window.
            for (id, worker) in free.iter().copied().chain(self.free_home(request)) {
                let Some(fit) = self.locality.fit(id, request) else {
                    continue;
                };
                let rank = PairingRank {
                    fit,
                    urgency: (fit == CacheFit::Full).then_some(Reverse(QueuePlace::of(task, request))),
                    input_is_on_node: input_node == Some(&worker.node),
                };
                if best.is_none_or(|best| rank > best.rank) {
                    best = Some(Pairing { worker: id, task, rank });
                }
            }
        }
        best
    }

    /// The node that holds a task's first input.
    fn input_node(&self, request: &TaskRequest) -> Option<&String> {
        let stored = self.graph.stored(*request.needs.first()?)?;
        Some(&self.service_at(&stored.service)?.node)
    }

    /// The home of a task's block, if that worker can take a task.
    fn free_home(&self, request: &TaskRequest) -> Option<(WorkerId, &ConnectedWorker)> {
        let id = self.locality.home(request)?;
        let worker = self.workers.connected.get(&id)?;
        self.workers.is_free(worker).then_some((id, worker))
    }

    fn assign(&mut self, worker: WorkerId, task: TaskId) {
        let Some(inputs) = self.graph.start(task) else {
            return;
        };
        let Some(entry) = self.graph.get(task) else {
            return;
        };

        let attempt = AttemptId(self.next_attempt);
        self.next_attempt += 1;
        self.workers.start(worker, attempt, task, self.now);
        // A straggler's copy may go to a worker that the task would not wait for. That does not move the block.
        if self.locality.fit(worker, &entry.request).is_some() {
            self.locality.assign(worker, &entry.request);
        }

        let assignment = Assignment {
            attempt,
            run: self.run,
            scope: entry.request.scope,
            task: entry.request.task.clone(),
            inputs,
            put_to: self.services_for(&self.workers.connected[&worker].node, attempt),
        };
        self.actions.push(Action::Assign(worker, assignment));
    }

    /// The node's own service first and suspected ones last. Attempts take turns among the rest.
    fn services_for(&self, node: &str, attempt: AttemptId) -> Vec<ServiceAddress> {
        let mut services: Vec<&ShuffleService> = self.services.iter().collect();
        services.rotate_left(attempt.0 as usize % self.services.len().max(1));
        services.sort_by_key(|service| (self.suspected.contains_key(&service.address), service.node != node));
        services.truncate(SERVICES_OFFERED);
        services.iter().map(|service| service.address.clone()).collect()
    }

    /// Copies stragglers to other workers' idle slots.
    fn speculate(&mut self) {
        if !self.retry_policy.speculation || self.now - self.last_speculation < SPECULATION_INTERVAL {
            return;
        }
        self.last_speculation = self.now;

        let mut long_running = Vec::new();
        for (&id, worker) in &self.workers.connected {
            for &attempt in worker.attempts.values() {
                if self.now - attempt.started >= MIN_STRAGGLER_TIME {
                    long_running.push((id, attempt));
                }
            }
        }

        for (slow_worker, attempt) in long_running {
            let spare = self.workers.free().map(|(id, _)| id).find(|&id| id != slow_worker);
            if let Some(spare) = spare
                && self.graph.is_straggler(attempt.task, self.now - attempt.started)
            {
                self.assign(spare, attempt.task);
            }
        }
    }
}

/// Whether a task gets or puts shards.
fn needs_shuffle(task: &Task) -> bool {
    !matches!(task, Task::Inspect | Task::Score { .. } | Task::Commit { .. })
}
