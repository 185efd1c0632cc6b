//! The settings and the spec that the controller's unit tests start from.

use clap::Parser;
use serde_json::{Value, json};

use super::ControllerSettings;
use super::resources::merge::merge;

pub(crate) fn settings() -> ControllerSettings {
    #[derive(Parser)]
    struct TestArguments {
        #[command(flatten)]
        settings: ControllerSettings,
    }

    TestArguments::parse_from([
        "controller",
        "--namespace=system",
        "--pod=p",
        "--name=policyjob",
        "--image=policyjob:1",
    ])
    .settings
}

/// A scoring job's spec, with `changes` merged over it.
pub fn spec(changes: Value) -> Value {
    let mut spec = json!({"score": {"input": {"paths": ["s3://b/in"]}, "policy": "s3://b/policy"}, "output": {"path": "s3://b/out"}});
    merge(&mut spec, &changes);
    spec
}
