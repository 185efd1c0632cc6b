//! The specs that the controller's unit tests start from.

use serde_json::{Value, json};

use super::resources::merge::merge;

/// A scoring job's spec, with `changes` merged over it.
pub fn spec(changes: Value) -> Value {
    let mut spec = json!({"score": {"input": {"paths": ["s3://b/in"]}, "policy": "s3://b/policy"}, "output": {"path": "s3://b/out"}});
    merge(&mut spec, &changes);
    spec
}

/// The spec of a schedule that makes such a job at two each night, with `changes` merged over it.
pub fn schedule_spec(changes: Value) -> Value {
    let mut schedule = json!({"schedule": "0 2 * * *", "jobTemplate": {"spec": spec(json!({}))}});
    merge(&mut schedule, &changes);
    schedule
}
