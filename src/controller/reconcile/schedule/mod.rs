//! One schedule: making its jobs, deleting the old ones, and its status.
//!
//! A time gets one job because the job is named after it, and because no job is deleted until the schedule's stored
//! status has its time.

mod decision;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Resource;
use kube::api::DynamicObject;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_learn::Invalid;
use policyjob_learn::phrase::{list, quote};

use self::decision::{ScheduleAction, decide};
use super::command::{Command, EventType};
use super::job::JobReconciler;
use super::snapshot::{PoolVersion, Snapshot};
use super::validation::stored_spec;
use crate::api::check;
use crate::api::conditions::{ConditionWriter, stored_time};
use crate::api::schedule::calendar::Calendar;
use crate::api::schedule::{ConcurrencyPolicy, EndedJob, Occasion, PolicyScheduleStatus, Timetable, schedule_resource};
use crate::api::status::{JobOutcome, Phase};

const DEFAULT_SUCCESSFUL_JOBS: u32 = 3;
const DEFAULT_FAILED_JOBS: u32 = 1;
/// A status must stay small, however many jobs pile up.
const MAX_LISTED_JOBS: usize = 20;
/// How soon a job that the API server refused is offered again.
const RETRY_PAUSE: Time = Time::from_secs(5);

/// The API server's refusal of a job.
struct RefusedJob {
    message: String,
    at: Time,
}

/// What the metrics show of a schedule.
#[derive(Clone, Debug)]
pub(crate) struct ScheduleStats {
    pub status: PolicyScheduleStatus,
    /// Unset while it makes no jobs.
    pub interval_seconds: Option<i64>,
    pub created: Option<Timestamp>,
}

pub(crate) struct ScheduleReconciler {
    pub reference: ObjectReference,
    pub status: PolicyScheduleStatus,
    created: Option<Timestamp>,
    /// What the API server has; `None` after a write that failed.
    written: Option<PolicyScheduleStatus>,
    /// Whether the cache shows the status as it is now.
    is_stored: bool,
    timetable: Result<Timetable, Invalid>,
    /// The generation and the pool that the timetable was checked with.
    sources: Option<(Option<i64>, Option<PoolVersion>)>,
    refused: Option<RefusedJob>,
    /// The last action that got an event.
    announced: ScheduleAction,
}

fn stored_status(object: &DynamicObject) -> PolicyScheduleStatus {
    serde_json::from_value(object.data["status"].clone()).unwrap_or_default()
}

fn checked_timetable(object: &DynamicObject, snapshot: &Snapshot) -> Result<Timetable, Invalid> {
    let timetable = check::timetable(stored_spec(object)?)?;
    let pool = snapshot.pool(timetable.spec.job_template.spec.pool());
    snapshot
        .validator
        .schedule(&object.metadata, &timetable, pool.as_ref(), snapshot.wall_clock)?;
    Ok(timetable)
}

fn ended(job: &JobReconciler) -> Option<EndedJob> {
    let status = &job.writer.status;
    let (outcome, condition) = status.outcome()?;
    Some(EndedJob {
        name: job.name().into(),
        outcome,
        message: condition.message.clone(),
        completion_time: status.completion_time.clone()?,
    })
}

impl ScheduleReconciler {
    pub fn new(object: &DynamicObject) -> Self {
        let status = stored_status(object);
        Self {
            reference: object.object_ref(&schedule_resource()),
            written: Some(status.clone()),
            status,
            created: object.metadata.creation_timestamp.as_ref().map(|time| time.0),
            is_stored: false,
            timetable: Err(Invalid(String::new())),
            sources: None,
            refused: None,
            announced: ScheduleAction::Nothing,
        }
    }

    pub fn name(&self) -> &str {
        self.reference.name.as_deref().unwrap_or_default()
    }

    /// While its spec is unsound, its jobs are kept apart to be safe.
    pub fn forbids_overlap(&self) -> bool {
        let forbids = |timetable: &Timetable| timetable.spec.concurrency_policy == Some(ConcurrencyPolicy::Forbid);
        self.timetable.as_ref().map_or(true, forbids)
    }

    /// Why it has had no success, if someone must see to that.
    pub fn trouble(&self) -> Option<&'static str> {
        let last_outcome = self.status.last_job.as_ref().map(|job| job.outcome);
        if self.timetable.is_err() || self.refused.is_some() {
            Some("which cannot make its jobs")
        } else {
            (last_outcome == Some(JobOutcome::Failed)).then_some("whose last job has failed")
        }
    }

    /// Whether one of its jobs that was made after `job` has succeeded.
    pub fn has_newer_success(&self, job: &JobReconciler) -> bool {
        let newest = self.status.last_successful_creation_time.as_ref();
        job.created
            .zip(newest)
            .is_some_and(|(created, newest)| created < newest.0)
    }

    /// Whether what its jobs have shown would outlast them and the controller.
    pub fn is_stored(&self) -> bool {
        self.is_stored
    }

    /// Takes in any change to the schedule's spec, or to its jobs' pool.
    pub fn follow(&mut self, object: &DynamicObject, snapshot: &Snapshot) {
        let pool = snapshot.pool_version(&object.data["spec"]["jobTemplate"]["spec"]);
        let sources = Some((object.metadata.generation, pool));
        if self.sources != sources {
            self.sources = sources;
            self.timetable = checked_timetable(object, snapshot);
            self.refused = None;
            self.status.observed_generation = object.metadata.generation;
        }
    }

    /// `jobs` are its own, oldest first.
    pub fn reconcile(
        &mut self,
        object: &DynamicObject,
        jobs: &[&JobReconciler],
        snapshot: &Snapshot,
        commands: &mut Vec<Command>,
    ) {
        self.note_jobs(jobs);
        let action = self.act(object, jobs, snapshot, commands);
        self.update_conditions(action, snapshot, commands);

        self.is_stored = stored_status(object) == self.status;
        if self.is_stored {
            self.trim_history(jobs, commands);
        }
        if self.written.as_ref() != Some(&self.status) {
            self.written = Some(self.status.clone());
            commands.push(Command::WriteScheduleStatus {
                schedule: self.reference.clone(),
                status: Box::new(self.status.clone()),
            });
        }
    }

    /// Takes in the API server's answer to a [`Command::CreateJob`].
    pub fn create_answered(&mut self, time: Timestamp, answer: Result<(), String>, now: Time) {
        if answer.is_ok() {
            self.note_time(time);
        }
        self.refused = answer.err().map(|message| RefusedJob { message, at: now });
    }

    pub fn write_failed(&mut self) {
        self.written = None;
    }

    pub fn stats(&self, now: Timestamp) -> ScheduleStats {
        let timetable = self
            .timetable
            .as_ref()
            .ok()
            .filter(|_| self.status.next_schedule_time.is_some());
        ScheduleStats {
            status: self.status.clone(),
            created: self.created,
            interval_seconds: timetable.and_then(|timetable| mean_interval(&timetable.calendar, now)),
        }
    }

    /// How long it can be left alone, if nothing changes.
    pub fn rest(&self, now: Timestamp) -> Option<Time> {
        let is_retrying = self.refused.is_some() || matches!(self.announced, ScheduleAction::Replace(_));
        if is_retrying || !self.is_stored {
            return Some(Time::from_secs(1));
        }
        let next = self.status.next_schedule_time.as_ref()?;
        Some(next.0.duration_since(now).try_into().unwrap_or_default())
    }

    fn note_time(&mut self, time: Timestamp) {
        let last = &mut self.status.last_schedule_time;
        *last = last.take().max(Some(stored_time(time)));
    }

    fn note_jobs(&mut self, jobs: &[&JobReconciler]) {
        let unfinished = jobs.iter().filter(|job| !job.writer.status.is_finished());
        self.status.active = unfinished.take(MAX_LISTED_JOBS).map(|job| job.name().into()).collect();

        for job in jobs.iter().filter(|job| !job.is_backfill) {
            if let Some(time) = job.scheduled_time {
                self.note_time(time);
            }
            let Some(ended) = ended(job) else { continue };
            let status = &mut self.status;
            if job.writer.status.phase == Some(Phase::Succeeded) {
                let time = Some(ended.completion_time.clone());
                status.last_successful_time = status.last_successful_time.take().max(time);
                let newest = &mut status.last_successful_creation_time;
                *newest = newest.take().max(job.created.map(stored_time));
            }
            if status
                .last_job
                .as_ref()
                .is_none_or(|last| last.completion_time <= ended.completion_time)
            {
                status.last_job = Some(ended);
            }
        }
    }

    fn act(
        &mut self,
        object: &DynamicObject,
        jobs: &[&JobReconciler],
        snapshot: &Snapshot,
        commands: &mut Vec<Command>,
    ) -> ScheduleAction {
        let now = snapshot.wall_clock;
        self.status.next_schedule_time = None;
        let Ok(timetable) = &self.timetable else {
            return ScheduleAction::Nothing;
        };
        if timetable.spec.suspend != Some(true) {
            self.status.next_schedule_time = timetable.calendar.next_after(now).map(stored_time);
        }

        let handled = self
            .status
            .last_schedule_time
            .as_ref()
            .or(object.metadata.creation_timestamp.as_ref());
        let handled = handled.map_or(now, |time| time.0);
        // A run for a past day is never replaced.
        let is_in_the_way =
            |job: &&&JobReconciler| !job.writer.status.is_finished() && (self.forbids_overlap() || !job.is_backfill);
        let in_the_way: Vec<_> = jobs.iter().filter(is_in_the_way).collect();
        let action = decide(timetable, handled, !in_the_way.is_empty(), now);
        match action {
            ScheduleAction::Create(_)
                if self
                    .refused
                    .as_ref()
                    .is_some_and(|refused| snapshot.now - refused.at < RETRY_PAUSE) => {}
            ScheduleAction::Create(time) => match timetable.job(&object.metadata, Occasion::Scheduled(time)) {
                Ok(job) => commands.push(Command::CreateJob {
                    schedule: self.reference.clone(),
                    time,
                    job: Arc::new(job),
                }),
                Err(Invalid(message)) => {
                    self.refused = Some(RefusedJob {
                        message,
                        at: snapshot.now,
                    })
                }
            },
            ScheduleAction::Replace(_) => {
                for job in &in_the_way {
                    // Its status changes each second, so only its UID is a condition.
                    let job = ObjectReference {
                        resource_version: None,
                        ..job.writer.job.clone()
                    };
                    commands.push(Command::DeleteJob { job });
                }
            }
            ScheduleAction::Nothing | ScheduleAction::Wait(_) | ScheduleAction::Miss(_) => self.refused = None,
        }

        if action != self.announced {
            let first_due = timetable.calendar.next_after(handled);
            let names = list(in_the_way.iter().map(|job| quote(job.name())));
            commands.extend(announcement(action, first_due, &names).map(|(type_, cause)| self.event(type_, cause)));
            self.announced = action;
        }
        action
    }

    fn update_conditions(&mut self, action: ScheduleAction, snapshot: &Snapshot, commands: &mut Vec<Command>) {
        let trouble = match (&self.timetable, &self.refused) {
            (Err(Invalid(cause)), _) => Some(Cause::new("InvalidSpec", cause)),
            (_, Some(refused)) => Some(Cause::new(
                "JobRefused",
                format!("its job cannot be made: {}", refused.message),
            )),
            _ => None,
        };
        let is_suspended = matches!(&self.timetable, Ok(timetable) if timetable.spec.suspend == Some(true));
        let cause = trouble.clone().unwrap_or_else(|| match action {
            _ if is_suspended => Cause::new("Suspended", "spec.suspend is true"),
            ScheduleAction::Wait(time) => waiting(time),
            _ => Cause::new("Scheduled", "a job is made at each time of the schedule"),
        });

        let was_told = |listed: &Condition| listed.type_ == "Ready" && listed.message == cause.message;
        if trouble.is_some() && !self.status.conditions.iter().any(was_told) {
            commands.push(self.event(EventType::Warning, cause.clone()));
        }
        let mut writer = ConditionWriter {
            conditions: &mut self.status.conditions,
            generation: self.status.observed_generation,
            now: snapshot.wall_clock,
        };
        writer.set("Ready", trouble.is_none(), &cause);
        writer.set_flag("Stalled", trouble.is_some(), &cause);
        writer.set_flag("Suspended", is_suspended, &cause);
    }

    fn trim_history(&self, jobs: &[&JobReconciler], commands: &mut Vec<Command>) {
        let Ok(Timetable { spec, .. }) = &self.timetable else {
            return;
        };
        let limits = [
            (
                Phase::Succeeded,
                spec.successful_jobs_history_limit.unwrap_or(DEFAULT_SUCCESSFUL_JOBS),
            ),
            (
                Phase::Failed,
                spec.failed_jobs_history_limit.unwrap_or(DEFAULT_FAILED_JOBS),
            ),
        ];
        for (phase, limit) in limits {
            let mut ended: Vec<_> = jobs
                .iter()
                .filter(|job| job.writer.status.phase == Some(phase))
                .collect();
            ended.sort_by_key(|job| &job.writer.status.completion_time);
            for job in ended.into_iter().rev().skip(limit as usize) {
                job.delete_when_written(commands);
            }
        }
    }

    fn event(&self, type_: EventType, cause: Cause) -> Command {
        Command::RecordEvent {
            about: self.reference.clone(),
            type_,
            cause,
        }
    }
}

/// Of the interval that `now` is in and the one before, in seconds. It follows a schedule with gaps, such as for weekends.
fn mean_interval(calendar: &Calendar, now: Timestamp) -> Option<i64> {
    let last = calendar.last_by(now)?;
    let before = calendar.last_by(last - SignedDuration::from_secs(1))?;
    Some((calendar.next_after(now)?.as_second() - before.as_second()) / 2)
}

fn waiting(time: Timestamp) -> Cause {
    let message = format!("the job for {time} waits for an earlier one to end, since concurrencyPolicy is Forbid");
    Cause::new("WaitingForJob", message)
}

/// The event for an action. `first_due` is the first time that has had no job, and `in_the_way` names the unfinished jobs.
fn announcement(action: ScheduleAction, first_due: Option<Timestamp>, in_the_way: &str) -> Option<(EventType, Cause)> {
    let missed = |message: String| Some((EventType::Warning, Cause::new("MissedSchedule", message)));
    match action {
        ScheduleAction::Nothing => None,
        ScheduleAction::Create(time) => {
            let first = first_due.filter(|&first| first < time)?;
            missed(format!("the times from {first} to before {time} get no job"))
        }
        ScheduleAction::Miss(time) => missed(format!("{time} gets no job, since it is past startingDeadlineSeconds")),
        ScheduleAction::Wait(time) => Some((EventType::Normal, waiting(time))),
        ScheduleAction::Replace(time) => {
            let message = format!("deleting {in_the_way}, to make way for the job of {time}");
            Some((EventType::Normal, Cause::new("Replacing", message)))
        }
    }
}
