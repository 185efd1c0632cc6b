//! Which worker gets which ready task, and where its blocks go.

use std::collections::BTreeMap;

use policyjob_protocol::id::AttemptId;
use policyjob_protocol::task::{Assignment, ServiceAddress, Task};

use super::Scheduler;
use super::graph::{TaskId, TaskRequest};
use super::locality::Fit;
use crate::Time;
use crate::driver::{Action, ShuffleService, WorkerId};

/// No copy is made of a task that has run for less than this.
const MIN_STRAGGLE: Time = Time::from_secs(2);

/// How many ready tasks and free workers are compared to find the best pair.
const WINDOW: usize = 32;

impl Scheduler {
    /// What should be done now. Tasks are handed out only while the job is `active`.
    pub fn actions(&mut self, active: bool) -> Vec<Action> {
        if active {
            self.graph.wake(self.now);
            while let Some((worker, task)) = self.best_pair() {
                self.assign(worker, task);
            }
            self.speculate();
        }
        let (waiting, running) = self.graph.load();
        self.peak_load = (self.peak_load.0.max(waiting), self.peak_load.1.max(waiting + running));
        let mut garbage: BTreeMap<ServiceAddress, Vec<AttemptId>> = BTreeMap::new();
        self.graph
            .garbage
            .drain(..)
            .for_each(|stored| garbage.entry(stored.service).or_default().push(stored.attempt));
        self.actions.extend(
            garbage
                .into_iter()
                .map(|(service, attempts)| Action::Release(service, attempts)),
        );
        std::mem::take(&mut self.actions)
    }

    /// The free worker and ready task that fit best: by what the worker has cached, and then by its node.
    fn best_pair(&self) -> Option<(WorkerId, TaskId)> {
        let free: Vec<_> = self.workers.free().take(WINDOW).collect();
        let can_run = |request: &TaskRequest| {
            !self.services.is_empty()
                || matches!(*request.task, Task::Inspect | Task::Score { .. } | Task::Commit { .. })
        };
        let mut best = None;
        for (task, request) in self
            .graph
            .ready()
            .take(if free.is_empty() { 0 } else { WINDOW })
            .filter(|(_, request)| can_run(request))
        {
            let source = request.needs.first().and_then(|&need| self.graph.stored(need));
            let node = source
                .and_then(|stored| self.services.iter().find(|service| service.address == stored.service))
                .map(|service| &service.node);
            // A task may wait for its block's home, which must then be asked even if it is outside the window.
            let home = self
                .caches
                .home(request)
                .and_then(|id| Some((id, self.workers.connected.get(&id)?)));
            for (id, worker) in free
                .iter()
                .copied()
                .chain(home.filter(|(_, worker)| self.workers.is_free(worker)))
            {
                let Some(fit) = self.caches.fit(id, request) else {
                    continue;
                };
                // Among tasks that fit fully, the earliest goes first wherever its input is, or blocks would pile up.
                let urgency = (fit == Fit::Full).then_some(std::cmp::Reverse((request.tree_batch, task)));
                let rank = (fit, urgency, node == Some(&worker.node));
                if best.is_none_or(|(best, _)| rank > best) {
                    best = Some((rank, (id, task)));
                }
            }
        }
        best.map(|(_, pair)| pair)
    }

    fn assign(&mut self, worker: WorkerId, task: TaskId) {
        let (Some(inputs), Some(entry)) = (self.graph.start(task), self.graph.get(task)) else {
            return;
        };
        let attempt = AttemptId(self.next_attempt);
        self.next_attempt += 1;
        self.workers.start(worker, attempt, task, self.now);
        if self.caches.fit(worker, &entry.request).is_some() {
            self.caches.assign(worker, &entry.request);
        }
        let put_to = self.services_for(&self.workers.connected[&worker].node, attempt);
        self.actions.push(Action::Assign(
            worker,
            Assignment {
                attempt,
                run: self.run,
                task: entry.request.task.clone(),
                inputs,
                put_to,
            },
        ));
    }

    /// The node's own service, and two others in case that is missing, full or down.
    fn services_for(&self, node: &str, attempt: AttemptId) -> Vec<ServiceAddress> {
        let mut services: Vec<&ShuffleService> = self.services.iter().collect();
        services.rotate_left(attempt.0 as usize % self.services.len().max(1));
        services.sort_by_key(|service| (self.suspected.contains_key(&service.address), service.node != node));
        services
            .into_iter()
            .take(3)
            .map(|service| service.address.clone())
            .collect()
    }

    /// Copies stragglers to other workers' idle slots.
    fn speculate(&mut self) {
        if !self.retry_policy.speculation || self.now - self.last_speculation < Time::from_millis(250) {
            return;
        }
        self.last_speculation = self.now;
        let attempts = self
            .workers
            .connected
            .iter()
            .flat_map(|(&id, worker)| worker.attempts.values().map(move |attempt| (id, *attempt)));
        for (slow, attempt) in attempts
            .filter(|(_, attempt)| self.now - attempt.started >= MIN_STRAGGLE)
            .collect::<Vec<_>>()
        {
            let spare = self.workers.free().map(|(id, _)| id).find(|&id| id != slow);
            if let Some(spare) = spare.filter(|_| self.graph.straggles(attempt.task, self.now - attempt.started)) {
                self.assign(spare, attempt.task);
            }
        }
    }
}
