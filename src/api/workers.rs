//! The `workers` part of a PolicyJob.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use policyjob_learn::limits;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::quantity;

/// The name of the container that runs the worker.
pub(crate) const CONTAINER: &str = "worker";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!has(self.min) || !has(self.max) || self.min <= self.max", "message": "min cannot be above max"},
    {
        "rule": "!has(self.initial) || ((!has(self.min) || self.initial >= self.min) && (!has(self.max) || self.initial <= self.max))",
        "message": "initial must lie between min and max",
    },
]))]
pub struct WorkersSpec {
    /// The fewest workers that a running job asks for. It reserves no quota. Default: 0.
    #[schemars(range(max = limits::WORKERS))]
    pub min: Option<u32>,
    /// The most workers. Default: 10, or `min` or `initial` if that is more.
    #[schemars(range(min = 1, max = limits::WORKERS))]
    pub max: Option<u32>,
    /// The workers to start with. Default: 1, or `min` if that is more.
    #[schemars(range(max = limits::WORKERS))]
    pub initial: Option<u32>,
    /// How long tasks wait before the first worker is added. Default: 1s.
    pub backlog_timeout: Option<Span>,
    /// How long tasks wait before each further step of 2, 4, 8 workers. Default: 1s.
    pub sustained_backlog_timeout: Option<Span>,
    /// How long a worker may be idle before it is released. Default: 60s.
    pub idle_timeout: Option<Span>,
    /// Whether a straggling task gets a second copy on an idle worker. Default: true.
    pub speculation: Option<bool>,
    /// The resources of one worker. Default: 1 CPU and 1Gi, as both request and limit.
    pub resources: Option<ResourcesSpec>,
    /// A pod template that is merged over the operator's. Its container is named `worker`.
    #[serde(default)]
    #[schemars(schema_with = "template")]
    pub template: Option<Value>,
}

impl WorkersSpec {
    pub const UNSET: Self = Self {
        min: None,
        max: None,
        initial: None,
        backlog_timeout: None,
        sustained_backlog_timeout: None,
        idle_timeout: None,
        speculation: None,
        resources: None,
        template: None,
    };
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkerDefaults {
    /// The resources of one worker. A job's own replace these one by one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourcesSpec>,
    /// A pod template that is merged over the operator's, and under the job's. Its container is named `worker`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "template")]
    pub template: Option<Value>,
}

/// A length of time, such as 500ms, 30s or 1h30m.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxLength" = 24, "x-kubernetes-validations" = [{
    "rule": "self.matches('^([0-9]{1,5}([.][0-9]+)?(ms|s|m|h))+$')",
    "message": "must be a length of time, such as 500ms, 30s or 1h30m",
}]))]
pub struct Span(pub String);

impl Span {
    pub(crate) fn duration(&self) -> Option<Duration> {
        let duration: kube::core::Duration = self.0.parse().ok()?;
        if duration.is_negative() {
            return None;
        }
        Some(duration.into())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResourcesSpec {
    /// What the scheduler sets aside for a worker.
    pub requests: Option<BTreeMap<String, ResourceAmount>>,
    /// The most that a worker may use. Its threads follow the CPU limit, and its cache the memory limit.
    pub limits: Option<BTreeMap<String, ResourceAmount>>,
}

/// A Kubernetes quantity, such as 2, 0.5, 500m or 1Gi.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResourceAmount(pub Value);

impl JsonSchema for ResourceAmount {
    fn schema_name() -> Cow<'static, str> {
        "ResourceAmount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        // Untyped, since int-or-string would refuse the `cpu: 0.5` that a pod takes.
        json_schema!({"x-kubernetes-preserve-unknown-fields": true, "pattern": quantity::PATTERN, "minimum": 0})
    }
}

/// The schema of an object that may have other fields beside these.
fn open_object(properties: Value) -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties})
}

/// Only as much of a pod template as its rule needs. The whole schema would make the CRD too large to apply.
fn template(_: &mut SchemaGenerator) -> Schema {
    let texts = json!({"type": "array", "items": {"type": "string"}});
    let mut container = open_object(json!({
        "name": {"type": "string", "maxLength": 63},
        "image": {"type": "string"},
        "command": texts,
        "args": texts,
        "resources": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    }));
    container["required"] = json!(["name"]);
    container["x-kubernetes-validations"] = json!([{
        "rule": format!("self.name != '{CONTAINER}' || !(has(self.image) || has(self.command) || has(self.args) || has(self.resources))"),
        "message": "the worker's image, command, args and resources cannot be set here; resources go in workers.resources",
    }]);

    let spec = open_object(json!({"containers": {"type": "array", "maxItems": 16, "items": container}}));
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {"spec": spec}})
}
