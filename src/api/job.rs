//! The PolicyJob resource. Defaults live in the code and not in the schema, so that unset stays distinct from set.

use std::collections::BTreeMap;

use kube::CustomResource;
use policyjob_worker::job::OutputFormat;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::canonical::fingerprint;
use super::input::{Input, Path};
use super::status::PolicyJobStatus;
use super::train::Train;
use super::workers::Workers;

/// A job that learns a treatment policy from an experiment, scores rows with one, or does both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "policyjob.dev", version = "v1", kind = "PolicyJob", namespaced, shortname = "pj")]
#[kube(status = "PolicyJobStatus", doc = "Learns a treatment policy, scores rows with one, or does both.")]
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
    {"rule": "has(self.train) || (has(self.score) && has(self.score.policy))", "message": "set train, or score with score.policy"},
    {"rule": "!has(self.train) || !has(self.score) || !has(self.score.policy)", "message": "a job that trains scores with its own policy; remove score.policy or train"},
    {"rule": "has(self.score) || !has(self.decision) || !has(self.decision.budget)", "message": "decision.budget is spent on the scored rows; add score"},
]))]
pub struct PolicyJobSpec {
    /// Learns a policy from an experiment.
    pub train: Option<Train>,
    /// What outcomes are worth and what arms cost. A scoring job inherits what it leaves unset from the policy.
    pub decision: Option<Decision>,
    /// Gives each row of an input an arm.
    pub score: Option<Score>,
    /// Where results go.
    pub output: Output,
    /// The worker pods. `policyjob run` ignores this.
    pub workers: Option<Workers>,
    /// The PolicyPool whose share of the namespace's quota this job uses. Default: `default`.
    #[schemars(length(min = 1, max = 253))]
    pub pool: Option<String>,
    /// Any text. A change makes a finished or failed job look at its inputs again.
    #[schemars(length(max = 253))]
    pub trigger: Option<String>,
    /// Stops the job and removes its pods. It goes on from its checkpoint when this is unset.
    pub suspend: Option<bool>,
    /// How often one task may fail through the job's own fault. Default: 4.
    #[schemars(range(max = 100))]
    pub backoff_limit: Option<u32>,
    /// How long the job may run. Time queued or suspended does not count. Default: no limit.
    #[schemars(range(min = 1, max = 2_000_000_000))]
    pub active_deadline_seconds: Option<u32>,
    /// Deletes the object, though not its result, this long after it ends. Leave it unset under GitOps.
    #[schemars(range(max = 2_000_000_000))]
    pub ttl_seconds_after_finished: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    /// Money per unit of outcome. Default: 1.
    #[schemars(range(min = 0, max = 1e15), extend("x-kubernetes-validations" = [{"rule": "self > 0.0", "message": "must be above 0"}]))]
    pub outcome_value: Option<f64>,
    /// Money per row that is given an arm, by arm. Default: 0.
    pub costs: Option<BTreeMap<String, Cost>>,
    /// The most to spend over all scored rows. It is never inherited. Default: no limit.
    #[schemars(range(min = 0, max = 1e18))]
    pub budget: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minimum" = 0, "maximum" = 1e15))]
pub struct Cost(pub f64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    /// The rows to score. Features are matched by name.
    pub input: Input,
    /// A saved policy, when the job does not train: an output folder, a run folder or a policy.json.
    pub policy: Option<Path>,
    /// Columns to copy to the scores. Default: the id column, or all columns if there is none.
    pub keep: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!self.path.startsWith('http://') && !self.path.startsWith('https://')",
    "message": "path cannot be an http(s) URL, which is read only",
}]))]
pub struct Output {
    /// The folder that gets `runs/ID` and `latest.json`.
    pub path: Path,
    /// The format of the scores. Default: Parquet.
    pub format: Option<OutputFormat>,
}

impl PolicyJobSpec {
    pub fn pool(&self) -> &str {
        self.pool.as_deref().unwrap_or(super::pool::DEFAULT)
    }

    pub fn workers(&self) -> &Workers {
        self.workers.as_ref().unwrap_or(&Workers::UNSET)
    }

    /// Two hashes: of the fields whose change starts a new run, and of those whose change gives a failed job another try.
    pub fn hash(&self) -> String {
        let run = fingerprint(&(&self.train, &self.decision, &self.score, &self.output, &self.trigger));
        let Workers { resources, template, .. } = self.workers();
        format!("{run}-{}", fingerprint(&(resources, template, self.backoff_limit, self.active_deadline_seconds)))
    }
}

/// Whether two results of [`PolicyJobSpec::hash`] stand for the same run.
pub fn same_run(a: &str, b: &str) -> bool {
    a.split('-').next() == b.split('-').next()
}
