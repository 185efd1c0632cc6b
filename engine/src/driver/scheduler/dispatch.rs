//! Which worker gets which ready task, and where its shards go.

use std::cmp::Reverse;
use std::sync::Arc;

use policyjob_protocol::blocks::BlockSet;
use policyjob_protocol::id::AttemptId;
use policyjob_protocol::task::{Assignment, ServiceAddress, Task};

use super::Scheduler;
use super::graph::{BlockWork, TaskId, TaskRequest};
use super::workers::ConnectedWorker;
use crate::Time;
use crate::driver::event::{Action, ShuffleService, WorkerId};

/// How many ready tasks are looked through for one that a free worker can take.
const PAIRING_WINDOW: usize = 32;

/// A task with more inputs than this reads from many nodes, wherever it runs.
const MAX_NEARBY_INPUTS: usize = 2;

/// How many services a task may offer its shards to: the node's own, and others in case that is missing, full or down.
const SERVICES_OFFERED: usize = 3;

/// No copy is made of a task that has run for less than this.
const MIN_STRAGGLER_TIME: Time = Time::from_secs(2);
/// A step's copy moves its blocks, so it must have run for this long, and for as long again as a replay could take.
const MIN_STUCK_TIME: Time = Time::from_secs(15);

/// How often the scheduler looks for stragglers.
const SPECULATION_INTERVAL: Time = Time::from_millis(250);

/// How well a worker suits a task. The greater is better, and the fields count in their order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PairingRank {
    has_blocks: bool,
    input_is_on_node: bool,
    /// Homes stay anyway, so they go first and share the work evenly.
    home_load: Option<Reverse<usize>>,
    /// Of the others the oldest goes first, so that spare workers fall idle and can be released.
    age: Reverse<WorkerId>,
}

impl Scheduler {
    /// Hands out ready tasks for as long as a worker can take one.
    pub fn dispatch(&mut self) {
        self.graph.wake(self.now);
        self.holdings.rebalance(self.now);
        loop {
            // A step that finds its blocks gone readies other tasks, so steps go first.
            if !self.services.is_empty() {
                for task in self.graph.ready_steps() {
                    self.assign_to_home(task);
                }
            }
            let Some((worker, task)) = self.next_pairing() else {
                break;
            };
            self.assign(worker, task);
        }
        self.speculate();
    }

    fn assign_to_home(&mut self, task: TaskId) {
        let blocks = self.graph.get(task).and_then(|entry| entry.request.work.blocks_read());
        if let Some(home) = blocks.and_then(|blocks| self.holdings.home(blocks.iter().next()?))
            && self
                .workers
                .connected
                .get(&home)
                .is_some_and(ConnectedWorker::has_room_for_step)
        {
            self.assign(home, task);
        }
    }

    /// The first ready task that a free worker can take, and the best of those workers.
    fn next_pairing(&self) -> Option<(WorkerId, TaskId)> {
        self.graph.ready().next()?;
        self.workers.free().next()?;
        let mut tasks = self.graph.ready().take(PAIRING_WINDOW);
        tasks.find_map(|(task, request)| Some((self.best_worker(request)?, task)))
    }

    fn best_worker(&self, request: &TaskRequest) -> Option<WorkerId> {
        if self.services.is_empty() && needs_shuffle(&request.task) {
            return None;
        }
        if let BlockWork::Makes(block) = request.work
            && let Some(holder) = self.holdings.holder(block)
        {
            return self.workers.free().map(|(id, _)| id).find(|&id| id == holder);
        }

        let input_node = self.input_node(request);
        let blocks = request.work.blocks_read();
        let rank = |&(id, worker): &(WorkerId, &ConnectedWorker)| PairingRank {
            has_blocks: blocks.is_some_and(|blocks| self.holdings.lacking(id, blocks).is_empty()),
            input_is_on_node: input_node == Some(&worker.node),
            home_load: self.holdings.is_home(id).then(|| Reverse(worker.taken_slots())),
            age: Reverse(id),
        };
        // A search now and then would keep a worker that training does not need from being released.
        let is_for_homes = self.holdings.wanted_threads().is_some();
        let free = self.workers.free();
        let candidates = free.filter(|&(id, _)| !is_for_homes || self.holdings.is_home(id));
        candidates.max_by_key(rank).map(|(id, _)| id)
    }

    /// The node that holds the first of a task's few inputs.
    fn input_node(&self, request: &TaskRequest) -> Option<&String> {
        let first = request
            .needs
            .first()
            .filter(|_| request.needs.len() <= MAX_NEARBY_INPUTS)?;
        Some(&self.service_at(&self.graph.stored(*first)?.service)?.node)
    }

    fn assign(&mut self, worker: WorkerId, task: TaskId) {
        let Some(request) = self.graph.get(task).map(|entry| entry.request.clone()) else {
            return;
        };
        let (blocks, needs) = match request.work {
            // The worker's own copy saves reading the input again.
            BlockWork::Makes(block) if self.holdings.holder(block) == Some(worker) => {
                (Some(BlockSet::one(block)), &[][..])
            }
            _ => (request.work.blocks_read().cloned(), &request.needs[..]),
        };
        let lacking = blocks.as_ref().map(|blocks| self.holdings.lacking(worker, blocks));
        let lacking = lacking.unwrap_or_default();
        let gathers = self.holdings.gathers();
        let sources = lacking.iter().filter_map(|block| gathers.get(block as usize));
        let all_needs: Vec<TaskId> = needs.iter().chain(sources).copied().collect();
        let Some(mut inputs) = self.graph.start(task, &all_needs) else {
            return;
        };

        let sources = inputs.split_off(needs.len());
        let mut blocks = blocks.and_then(|blocks| self.holdings.assign(worker, &blocks, &self.busy_with(worker)));
        if let Some(blocks) = &mut blocks {
            blocks.is_step = request.work.is_step();
            blocks.sources = lacking.iter().zip(sources).collect();
        }

        let attempt = AttemptId(self.next_attempt);
        self.next_attempt += 1;
        self.workers
            .start(worker, attempt, task, request.work.is_step(), self.now);
        let assignment = Assignment {
            attempt,
            run: self.run,
            scope: request.scope,
            task: self.in_brief(worker, &request.task),
            inputs,
            blocks,
            put_to: self.services_for(worker, &request, attempt),
        };
        self.actions.push(Action::Assign(worker, assignment));
    }

    /// The blocks that a worker's running tasks may read.
    fn busy_with(&self, worker: WorkerId) -> BlockSet {
        let mut blocks = BlockSet::default();
        let attempts = self.workers.connected[&worker].attempts.values();
        for entry in attempts.filter_map(|attempt| self.graph.get(attempt.task)) {
            match &entry.request.work {
                BlockWork::None => {}
                &BlockWork::Makes(block) => blocks.add(&BlockSet::one(block)),
                BlockWork::Step(own) | BlockWork::Reads(own) => blocks.add(own),
            }
        }
        blocks
    }

    /// A task without the rounds that the worker knows.
    fn in_brief(&self, worker: WorkerId, task: &Arc<Task>) -> Arc<Task> {
        if let Task::BuildHistograms {
            node_batch,
            trees,
            history,
        } = &**task
            && let Some(booster) = node_batch.booster
        {
            return Arc::new(Task::BuildHistograms {
                node_batch: node_batch.clone(),
                trees: trees.clone(),
                history: history.after(self.holdings.known_rounds(worker, booster)),
            });
        }
        task.clone()
    }

    /// The node's own service first and suspected ones last. Attempts take turns among the rest.
    ///
    /// A block goes to another node than its home's, so that one node's loss leaves a copy.
    fn services_for(&self, worker: WorkerId, request: &TaskRequest, attempt: AttemptId) -> Vec<ServiceAddress> {
        let node_of = |worker: WorkerId| self.workers.connected.get(&worker).map(|worker| &worker.node);
        let own_node = node_of(worker);
        let avoided_node = match request.work {
            BlockWork::Makes(block) => self.holdings.home(block).and_then(node_of),
            _ => None,
        };
        let mut services: Vec<&ShuffleService> = self.services.iter().collect();
        services.rotate_left(attempt.0 as usize % self.services.len().max(1));
        services.sort_by_cached_key(|service| {
            let node = Some(&service.node);
            let is_suspected = self.suspected.contains_key(&service.address);
            (is_suspected, node == avoided_node, node != own_node)
        });
        services.truncate(SERVICES_OFFERED);
        services.iter().map(|service| service.address.clone()).collect()
    }

    /// Copies stragglers to other workers' idle slots, and moves the blocks of a worker that is stuck in a step.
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
            let running_for = self.now - attempt.started;
            if attempt.is_step {
                let is_overdue = running_for > MIN_STUCK_TIME + self.holdings.replay_time();
                if is_overdue && self.graph.is_straggler(attempt.task, running_for) {
                    self.set_stuck(slow_worker, true);
                    self.holdings.rebalance(self.now);
                }
                if self.workers.connected[&slow_worker].is_stuck && self.graph.has_one_attempt(attempt.task) {
                    self.assign_to_home(attempt.task);
                }
                continue;
            }
            let spare = self.workers.free().map(|(id, _)| id).find(|&id| id != slow_worker);
            if let Some(spare) = spare
                && self.graph.is_straggler(attempt.task, running_for)
            {
                self.assign(spare, attempt.task);
            }
        }
    }
}

/// Whether a task gets or puts shards.
fn needs_shuffle(task: &Task) -> bool {
    !matches!(
        task,
        Task::Inspect | Task::Score { .. } | Task::Commit { .. } | Task::RecordFailure { .. }
    )
}
