//! What the end of an attempt leads to: a finished task, another try, or the end of the job.
//!
//! Only the job's own faults count toward `backoffLimit`. Lost shards and outages have limits of their own.

use policyjob_protocol::failure::Failure;
use policyjob_protocol::id::AttemptId;
use policyjob_protocol::task::{Finished, Report, Stored, Task};

use super::graph::{TaskEntry, TaskId};
use super::holdups::{Awaited, Holdups};
use super::workers::Attempt;
use super::{Halt, Scheduler};
use crate::Time;
use crate::cause::Cause;
use crate::driver::event::{Action, TaskRecord, WorkerId};

/// The pause before a task runs again is this, doubled for each of its faults up to [`MAX_BACKOFF_DOUBLINGS`].
const BASE_BACKOFF: Time = Time::from_millis(250);
const MAX_BACKOFF_DOUBLINGS: u32 = 7;

/// How often one task's shards may be lost before the job gives up.
const MAX_LOSSES: u32 = 50;

/// How long the services may be too full for a task before its job makes way. Jobs would otherwise wait for each other.
const CROWDED_AFTER: Time = Time::from_secs(10);

fn fail_job(reason: &'static str, message: impl AsRef<str>) -> Halt {
    Halt::Fail(Cause::new(reason, message))
}

impl Scheduler {
    pub(super) fn report(&mut self, worker: WorkerId, report: Report) -> Result<(), Halt> {
        if let Some(worker) = self.workers.connected.get_mut(&worker) {
            worker.last_heard = self.now;
        }
        // A late or second report finds no attempt. Any shards that it made go with the job.
        let Some(attempt) = self.workers.end(worker, report.attempt, self.now) else {
            return Ok(());
        };
        match report.outcome {
            Ok(finished) => {
                self.note_holdings(worker, attempt.task);
                self.succeed(report.attempt, attempt, finished);
            }
            Err(failure) if self.graph.is_unfinished(attempt.task) => self.fail(worker, attempt.task, &failure)?,
            Err(_) => {}
        }
        Ok(())
    }

    /// Blames a worker's crash on the tasks that it had, or on the job if it had none.
    pub(super) fn crashed(&mut self, name: &str, cause: &str) -> Result<(), Halt> {
        if let Some(id) = self.workers.named(name) {
            self.expel(id);
        }
        let tasks = match self.departed.iter_mut().find(|departed| departed.name == name) {
            Some(departed) => std::mem::take(&mut departed.tasks),
            None => Vec::new(),
        };

        if tasks.is_empty() {
            self.idle_crashes += 1;
            if self.idle_crashes > self.retry_policy.backoff_limit {
                let message = format!("workers crashed {} times; the last: {cause}", self.idle_crashes);
                return Err(fail_job("BackoffLimitExceeded", message));
            }
        }
        for task in tasks {
            self.count_fault(task, cause)?;
        }
        Ok(())
    }

    /// A worker that has done a task holds its blocks, and knows the rounds that it came after.
    fn note_holdings(&mut self, worker: WorkerId, task: TaskId) {
        let Some(request) = self.graph.get(task).map(|entry| &entry.request) else {
            return;
        };
        let rounds = match &*request.task {
            Task::BuildHistograms {
                node_batch, history, ..
            } => node_batch.booster.map(|booster| (booster, history.rounds())),
            _ => None,
        };
        if let Some(blocks) = request.work.blocks_read() {
            self.holdings.confirm(worker, blocks, rounds);
        }
    }

    fn succeed(&mut self, id: AttemptId, attempt: Attempt, finished: Finished) {
        let time = self.now - attempt.started;
        if let Some(entry) = self.graph.get(attempt.task) {
            self.actions.push(Action::Record(TaskRecord {
                kind: entry.request.task.kind(),
                time,
                shuffled_bytes: finished.shuffled_bytes,
                rows: finished.rows,
            }));
        }

        let mut stored = None;
        if let Some(address) = &finished.service {
            // The controller calls this address and gives it to other workers, so it must be one of its own.
            let Some(service) = self.service_at(address) else {
                self.graph.retry(attempt.task, None);
                return;
            };
            stored = Some(Stored {
                service: service.address.clone(),
                attempt: id,
                shards: finished.shards,
                bytes: finished.shuffled_bytes,
            });
        }

        self.tasks_done += 1;
        self.idle_crashes = 0;
        self.graph.finish(attempt.task, finished.output, stored, time);
    }

    fn fail(&mut self, worker: WorkerId, task: TaskId, failure: &Failure) -> Result<(), Halt> {
        let mut losses = 0;
        let mut not_before = None;
        match failure {
            Failure::Invalid(message) => return Err(fail_job("InvalidInput", message)),
            Failure::StartOver(cause) => return Err(Halt::StartOver(cause.clone())),
            Failure::Outage(cause) if self.waits_for_storage => {
                return self.hold_up(task, Awaited::Storage, cause).map(drop);
            }
            Failure::OverLimit(cause) => {
                if self.wait_for_room(task, cause)? >= CROWDED_AFTER {
                    self.count_fault(task, cause)?;
                }
                return Ok(());
            }
            Failure::Fault(cause) | Failure::Outage(cause) => {
                let doublings = self.count_fault(task, cause)?.min(MAX_BACKOFF_DOUBLINGS);
                not_before = Some(self.now + BASE_BACKOFF * 2u32.pow(doublings));
            }
            Failure::NotHeld => {
                self.holdings.doubt(worker);
                losses = self.graph.get_mut(task).map_or(0, TaskEntry::count_loss);
            }
            Failure::ShardsLost(attempt) => losses = self.lose(|stored| stored.attempt == *attempt),
            Failure::ServiceLost(address) => {
                losses = self.lose(|stored| *stored.service == **address);
                if let Some(service) = self.service_at(address) {
                    self.suspected.insert(service.address.clone(), self.now);
                }
            }
            Failure::NoShuffle(cause) => return self.hold_up(task, Awaited::Shuffle, cause).map(drop),
            Failure::NoSpace(cause) => {
                let is_crowded = self.wait_for_room(task, cause)? >= CROWDED_AFTER;
                return if is_crowded {
                    Err(Halt::Crowded(cause.clone()))
                } else {
                    Ok(())
                };
            }
        }

        tracing::debug!(%failure, "a task will run again");
        if losses > MAX_LOSSES {
            let message = format!("one task's blocks were lost {losses} times; the last: {failure}");
            return Err(fail_job("ShuffleFailed", message));
        }
        self.graph.retry(task, not_before);
        Ok(())
    }

    /// Counts a fault of the job's own against a task, and returns how many it has had.
    fn count_fault(&mut self, task: TaskId, cause: &str) -> Result<u32, Halt> {
        let Some(entry) = self.graph.get_mut(task) else {
            return Ok(0);
        };
        entry.faults += 1;
        if entry.faults > self.retry_policy.backoff_limit {
            let kind = entry.request.task.kind();
            let message = format!("one {kind} task failed {} times; the last: {cause}", entry.faults);
            return Err(fail_job("BackoffLimitExceeded", message));
        }
        Ok(entry.faults)
    }

    /// Drops the shards that are no longer needed, and holds up a task whose own were refused.
    fn wait_for_room(&mut self, task: TaskId, cause: &str) -> Result<Time, Halt> {
        self.garbage.is_space_tight = true;
        self.release_all_garbage();
        self.hold_up(task, Awaited::Shuffle, cause)
    }

    /// Has a task run again after a pause, and returns how long it has been held up.
    fn hold_up(&mut self, task: TaskId, awaited: Awaited, cause: &str) -> Result<Time, Halt> {
        let held_for = self.holdups.note(task, awaited, cause, self.now).map_err(Halt::Fail)?;
        self.graph.retry(task, Some(self.now + Holdups::pause_after(held_for)));
        Ok(held_for)
    }
}
