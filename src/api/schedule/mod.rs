//! The PolicySchedule resource, and the jobs that it stands for.

pub mod calendar;
pub(crate) mod dates;

use std::collections::BTreeMap;

use chrono::NaiveDate;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use kube::api::{ApiResource, ObjectMeta};
use policyjob_learn::{Invalid, refuse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::calendar::Calendar;
use super::API_VERSION;
use super::canonical::drop_nulls;
use super::job::PolicyJobSpec;
use super::metadata::check_labels;
use super::names::{BACKFILL_LABEL, MAX_LABEL_LENGTH, SCHEDULE_LABEL, SCHEDULED_TIME_LABEL, queue_labels, shortened};
use super::status::JobOutcome;

/// Leaves room in a job's name for its time, or for what marks a run by hand.
const MAX_NAME_PREFIX: usize = 40;
const SECONDS_PER_MINUTE: i64 = 60;

/// Makes a PolicyJob at each time of a cron schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "policyjob.dev",
    version = "v1",
    kind = "PolicySchedule",
    namespaced,
    shortname = "psched"
)]
#[kube(
    status = "PolicyScheduleStatus",
    doc = "Makes a PolicyJob at each time of a cron schedule."
)]
#[kube(printcolumn = r#"{"name": "Schedule", "type": "string", "jsonPath": ".spec.schedule"}"#)]
#[kube(printcolumn = r#"{"name": "Time zone", "type": "string", "jsonPath": ".spec.timeZone"}"#)]
#[kube(
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(printcolumn = r#"{"name": "Last", "type": "date", "jsonPath": ".status.lastScheduleTime"}"#)]
#[kube(printcolumn = r#"{"name": "Outcome", "type": "string", "jsonPath": ".status.lastJob.outcome"}"#)]
#[kube(printcolumn = r#"{"name": "Next", "type": "string", "jsonPath": ".status.nextScheduleTime"}"#)]
#[kube(printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct PolicyScheduleSpec {
    /// Minute, hour, day of the month, month and day of the week, as in a CronJob; or @hourly, @daily, @weekly, @monthly or @yearly.
    #[schemars(length(min = 1, max = 253))]
    pub schedule: String,
    /// Of the schedule and of `$(date)`, such as Europe/Paris. Default: UTC.
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// What happens at a time when an earlier job has not ended: both run, the new one waits, or the old one is deleted. Default: Allow.
    pub concurrency_policy: Option<ConcurrencyPolicy>,
    /// Makes no more jobs. Those that it has made go on.
    pub suspend: Option<bool>,
    /// How late a job may still be made. Default: until the next time.
    #[schemars(range(max = 2_000_000_000))]
    pub starting_deadline_seconds: Option<u32>,
    /// How many of its succeeded jobs stay as objects. Default: 3.
    #[schemars(range(max = 10_000))]
    pub successful_jobs_history_limit: Option<u32>,
    /// How many of its failed jobs stay as objects. Default: 1.
    #[schemars(range(max = 10_000))]
    pub failed_jobs_history_limit: Option<u32>,
    /// The job. In its paths and SQL, `$(date)` is the scheduled day, and `$(date-7d)` a week before.
    pub job_template: JobTemplate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConcurrencyPolicy {
    #[default]
    Allow,
    Forbid,
    Replace,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobTemplate {
    /// What each job is given.
    pub metadata: Option<TemplateMetadata>,
    /// A PolicyJob's spec.
    pub spec: PolicyJobSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    pub labels: Option<BTreeMap<String, String>>,
    pub annotations: Option<BTreeMap<String, String>>,
}

/// The schedule's times and jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyScheduleStatus {
    /// The generation that this status describes; -1 until the controller has seen the schedule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Stalled and Suspended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The oldest of its jobs that have not ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub active: Vec<String>,
    /// The last time for which a job was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_schedule_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_schedule_time: Option<Time>,
    /// When one of its jobs last succeeded. Runs for a past day count neither here nor below.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_successful_time: Option<Time>,
    /// When the newest of the jobs that have succeeded was made. An older job that starts again does not move `latest`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_successful_creation_time: Option<Time>,
    /// The job that ended last, which stays here when its object has gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_job: Option<EndedJob>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EndedJob {
    pub name: String,
    pub outcome: JobOutcome,
    /// Why it failed or was held back, or where its result is.
    pub message: String,
    pub completion_time: Time,
}

/// The resource, for reading and writing schedules as untyped objects.
pub(crate) fn schedule_resource() -> ApiResource {
    ApiResource::erase::<PolicySchedule>(&())
}

/// Why a job is made.
#[derive(Clone, Copy, Debug)]
pub enum Occasion {
    Scheduled(Timestamp),
    ByHand { day: NaiveDate, is_past: bool },
}

/// A spec whose schedule, time zone and dates are sound.
#[derive(Clone, Debug)]
pub struct Timetable {
    pub spec: PolicyScheduleSpec,
    pub calendar: Calendar,
}

impl Timetable {
    pub fn new(spec: PolicyScheduleSpec) -> Result<Self, Invalid> {
        let calendar = Calendar::new(&spec.schedule, spec.time_zone.as_deref())?;
        let labels = spec
            .job_template
            .metadata
            .as_ref()
            .and_then(|metadata| metadata.labels.as_ref());
        check_labels("spec.jobTemplate.metadata.labels", labels)?;

        let job = &spec.job_template.spec;
        let is_gated = job
            .output
            .promote_if
            .as_ref()
            .is_some_and(|gate| gate.no_worse_than_latest.is_some());
        let condition = job.train.as_ref().and_then(|train| train.holdout_where.as_deref());
        if is_gated && job.evaluate.is_none() && condition.is_some_and(dates::has_date) {
            refuse!(
                "spec.jobTemplate.spec.output.promoteIf.noWorseThanLatest: holdoutWhere differs from day to day, so it \
                 cannot be known which rows the last policy was trained on; move those days' rows to evaluate"
            );
        }
        let is_pruned = job.output.keep_runs.is_some() || job.output.keep_for.is_some();
        if (is_gated || is_pruned) && dates::has_date(&job.output.path.0) {
            refuse!(
                "spec.jobTemplate.spec.output.path: it differs from day to day, so noWorseThanLatest, keepRuns and \
                 keepFor would see no earlier day's run; take $(date) out of it, or remove those"
            );
        }
        Ok(Self { spec, calendar })
    }

    /// A run for `day`, or for today.
    pub fn by_hand(&self, day: Option<NaiveDate>, now: Timestamp) -> Result<Occasion, Invalid> {
        let today = self.calendar.day(now);
        let day = day.unwrap_or(today);
        if day > today {
            refuse!("{day} has not come yet; in the schedule's time zone, today is {today}");
        }
        Ok(Occasion::ByHand {
            day,
            is_past: day < today,
        })
    }

    /// The PolicyJob of the `schedule` for an occasion.
    pub fn job(&self, schedule: &ObjectMeta, occasion: Occasion) -> Result<Value, Invalid> {
        let template = &self.spec.job_template;
        let day = match occasion {
            Occasion::Scheduled(time) => self.calendar.day(time),
            Occasion::ByHand { day, .. } => day,
        };
        let mut spec = json!(template.spec);
        dates::fill_in(&mut spec, day)?;
        let is_backfill = matches!(occasion, Occasion::ByHand { is_past: true, .. });
        if is_backfill {
            spec["output"]["promote"] = false.into();
        }

        let name = schedule.name.as_deref().unwrap_or_default();
        let prefix = shortened(name, MAX_NAME_PREFIX);
        let TemplateMetadata { labels, annotations } = template.metadata.clone().unwrap_or_default();
        let mut all_labels = queue_labels(schedule);
        all_labels.extend(labels.unwrap_or_default());
        all_labels.insert(SCHEDULE_LABEL.into(), shortened(name, MAX_LABEL_LENGTH));
        all_labels.remove(SCHEDULED_TIME_LABEL);
        all_labels.remove(BACKFILL_LABEL);
        if is_backfill {
            all_labels.insert(BACKFILL_LABEL.into(), day.to_string());
        }
        let owner = json!({"apiVersion": API_VERSION, "kind": "PolicySchedule", "name": name, "uid": schedule.uid, "controller": true});
        let mut metadata = json!({
            "namespace": schedule.namespace,
            "labels": all_labels,
            "annotations": annotations,
            "ownerReferences": [owner],
        });
        match occasion {
            // The name is the time's own, so the API server refuses a second job for it.
            Occasion::Scheduled(time) => {
                metadata["name"] = format!("{prefix}-{}", time.as_second() / SECONDS_PER_MINUTE).into();
                metadata["labels"][SCHEDULED_TIME_LABEL] = time.as_second().to_string().into();
            }
            Occasion::ByHand { .. } => metadata["generateName"] = format!("{prefix}-{day}-").into(),
        }

        let mut job = json!({"apiVersion": API_VERSION, "kind": "PolicyJob", "metadata": metadata, "spec": spec});
        drop_nulls(&mut job);
        Ok(job)
    }
}
