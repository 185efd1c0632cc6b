//! The PolicyJob resource. Defaults live in the code and not in the schema, so that unset stays distinct from set.

use std::path::Path;

use kube::CustomResource;
use kube::api::{ApiResource, ObjectMeta};
use policyjob_engine::driver::RetryPolicy;
use policyjob_engine::plan::{self, layout::Tuning};
use policyjob_engine::spec::decision::DecisionSpec;
use policyjob_engine::spec::evaluate::{EvaluateSpec, ReportSpec};
use policyjob_engine::spec::output::OutputSpec;
use policyjob_engine::spec::train::TrainSpec;
use policyjob_engine::spec::{Computation, ScoreSpec};
use policyjob_learn::Invalid;
use policyjob_learn::finding::FindingCode;
use policyjob_protocol::job::Job;
use policyjob_protocol::publication::Lineage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::canonical::{drop_nulls, fingerprint};
use super::pool;
use super::status::PolicyJobStatus;
use super::workers::WorkersSpec;

/// A job that learns a treatment policy from an experiment, compares policies, or scores rows with one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "policyjob.dev",
    version = "v1",
    kind = "PolicyJob",
    namespaced,
    shortname = "pj"
)]
#[kube(
    status = "PolicyJobStatus",
    doc = "Learns a treatment policy, compares policies, or scores rows with one."
)]
#[kube(printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#)]
#[kube(printcolumn = r#"{"name": "Stage", "type": "string", "jsonPath": ".status.stage"}"#)]
#[kube(printcolumn = r#"{"name": "Progress", "type": "string", "jsonPath": ".status.progress"}"#)]
#[kube(printcolumn = r#"{"name": "Workers", "type": "integer", "jsonPath": ".status.workers.running"}"#)]
#[kube(
    printcolumn = r#"{"name": "Reason", "type": "string", "priority": 1, "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.train) || (has(self.score) ? has(self.score.policy) : has(self.evaluate))", "message": "set train, or score with score.policy, or evaluate"},
    {"rule": "has(self.train) || !has(self.evaluate) || has(self.evaluate.policies) && self.evaluate.policies.size() > 0", "message": "evaluate has nothing to evaluate; set evaluate.policies, or train"},
    {"rule": "has(self.train) || has(self.evaluate) || !has(self.report)", "message": "report is about rows with outcomes; add train or evaluate"},
    {"rule": "!has(self.train) || !has(self.score) || !has(self.score.policy)", "message": "a job that trains scores with its own policy; remove score.policy or train"},
    {"rule": "has(self.score) || has(self.evaluate) || !has(self.decision) || !has(self.decision.budget)", "message": "decision.budget is spent on the scored rows; add score"},
    {"rule": "has(self.score) || has(self.evaluate) || !has(self.decision) || !has(self.decision.capacity)", "message": "decision.capacity limits the scored rows; add score"},
    {"rule": "has(self.score) || !has(self.decision) || !has(self.decision.explore)", "message": "decision.explore draws among the scored rows; add score"},
    {"rule": "!has(self.decision) || !has(self.decision.fallback) || self.decision.fallback == 'Never' || has(self.train) && (!has(self.train.holdout) || self.train.holdout > 0.0)", "message": "decision.fallback needs an evaluation; train, with a holdout above 0"},
]))]
pub struct PolicyJobSpec {
    /// Learns a policy from an experiment.
    pub train: Option<TrainSpec>,
    /// What outcomes are worth, what arms cost and who may get them. A scoring job inherits what it leaves unset from the policy.
    pub decision: Option<DecisionSpec>,
    /// Gives each row of an input an arm.
    pub score: Option<ScoreSpec>,
    /// Compares policies and rules on logged rows.
    pub evaluate: Option<EvaluateSpec>,
    /// More that the evaluation should show.
    pub report: Option<ReportSpec>,
    /// The codes of findings that fail the job before it commits.
    #[schemars(length(max = 100))]
    pub fail_on: Option<Vec<FindingCode>>,
    /// Where results go.
    pub output: OutputSpec,
    /// The worker pods. `policyjob run` ignores this.
    pub workers: Option<WorkersSpec>,
    /// The PolicyPool whose share of the namespace's quota this job uses. Default: `default`.
    #[schemars(length(min = 1, max = 253))]
    pub pool: Option<String>,
    /// PolicyJobs of this namespace that must be Complete before this one starts, or PolicySchedules that must have had a job that was. `policyjob run` ignores this.
    #[schemars(length(max = 100), inner(length(min = 1, max = 253)))]
    pub after: Option<Vec<String>>,
    /// Any text. A change makes a finished or failed job look at its inputs again.
    #[schemars(length(max = 253))]
    pub trigger: Option<String>,
    /// Stops the job and removes its pods. It goes on from its checkpoint when this is unset.
    pub suspend: Option<bool>,
    /// How often one task may fail through the job's own fault. Default: 4.
    #[schemars(range(max = 100))]
    pub(crate) backoff_limit: Option<u32>,
    /// How long the job may run. Time queued, suspended or with no pod on a node does not count. Default: no limit.
    #[schemars(range(min = 1, max = 2_000_000_000))]
    pub(crate) active_deadline_seconds: Option<u32>,
    /// Deletes the object, though not its result, this long after it ends. Leave it unset under GitOps.
    #[schemars(range(max = 2_000_000_000))]
    pub(crate) ttl_seconds_after_finished: Option<u32>,
}

const DEFAULT_BACKOFF_LIMIT: u32 = 4;

impl PolicyJobSpec {
    pub fn computation(&self) -> Computation<'_> {
        Computation {
            train: self.train.as_ref(),
            decision: self.decision.as_ref(),
            score: self.score.as_ref(),
            evaluate: self.evaluate.as_ref(),
            report: self.report.as_ref(),
            fail_on: self.fail_on.as_deref().unwrap_or_default(),
            output: &self.output,
        }
    }

    /// The job as workers see it. Relative paths start at `base`.
    pub(crate) fn work(&self, metadata: &ObjectMeta, base: Option<&Path>, tuning: &Tuning) -> Result<Job, Invalid> {
        let mut spec = json!(self);
        // A pod's variables may hold credentials, and a result has other readers than a job has.
        if let Some(template) = spec.pointer_mut("/workers/template") {
            template.take();
        }
        drop_nulls(&mut spec);
        let lineage = Lineage {
            name: metadata.name.clone().unwrap_or_default(),
            namespace: metadata.namespace.clone(),
            spec,
        };
        Ok(Job {
            lineage,
            ..plan::job(self.computation(), base, tuning)?
        })
    }

    pub fn after(&self) -> &[String] {
        self.after.as_deref().unwrap_or_default()
    }

    pub fn retry_policy(&self) -> RetryPolicy {
        RetryPolicy {
            backoff_limit: self.backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT),
            speculation: self.workers().speculation.unwrap_or(true),
        }
    }

    pub fn pool(&self) -> &str {
        self.pool.as_deref().unwrap_or(pool::DEFAULT)
    }

    pub fn workers(&self) -> &WorkersSpec {
        self.workers.as_ref().unwrap_or(&WorkersSpec::UNSET)
    }

    /// Two hashes: of the fields whose change starts a new run, and of those whose change gives a failed job another try.
    pub(crate) fn hash(&self) -> String {
        let first_fields = (&self.train, &self.decision, &self.score, &self.output, &self.trigger);
        // A job with none of the later fields keeps the hash that 0.1.0 gave it.
        let run = match (&self.evaluate, &self.report, &self.fail_on) {
            (None, None, None) => fingerprint(&first_fields),
            later_fields => fingerprint(&(first_fields, later_fields)),
        };
        let WorkersSpec {
            resources, template, ..
        } = self.workers();
        let retry = fingerprint(&(resources, template, self.backoff_limit, self.active_deadline_seconds));
        format!("{run}-{retry}")
    }
}

/// The resource, for reading and writing jobs as untyped objects.
pub(crate) fn job_resource() -> ApiResource {
    ApiResource::erase::<PolicyJob>(&())
}

/// Whether two results of [`PolicyJobSpec::hash`] stand for the same run.
pub(crate) fn same_run(a: &str, b: &str) -> bool {
    a.split('-').next() == b.split('-').next()
}
