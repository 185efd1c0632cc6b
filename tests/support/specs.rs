//! The specs that tests start from, and laying changes over them.

use std::path::Path;

use serde_json::{Value, json};

/// `base` with `changes` laid over it; a null removes a field.
pub fn with(mut base: Value, changes: Value) -> Value {
    let (Some(fields), Value::Object(changed)) = (base.as_object_mut(), &changes) else {
        return changes;
    };
    for (name, change) in changed {
        let old = fields.remove(name).unwrap_or_default();
        if !change.is_null() {
            fields.insert(name.clone(), with(old, change.clone()));
        }
    }
    base
}

/// A spec that trains a forest on a [`Table::experiment`](super::table::Table::experiment) and scores it.
pub fn spec(data: impl AsRef<Path>) -> Value {
    let input = json!({"paths": [data.as_ref()]});
    json!({
        "train": {
            "input": input,
            "features": ["x*", "region"],
            "treatment": {"column": "arm", "control": "none"},
            "outcome": {"column": "y"},
            "learner": {"kind": "Forest"},
        },
        "score": {"input": input},
    })
}

/// The same with the default learner.
pub fn auto_spec(data: impl AsRef<Path>) -> Value {
    with(spec(data), json!({"train": {"learner": null}}))
}

/// A spec that trains a forest on Hillstrom's visits and scores it.
pub fn hillstrom(data: impl AsRef<Path>) -> Value {
    let features = [
        "recency",
        "history_segment",
        "history",
        "mens",
        "womens",
        "zip_code",
        "newbie",
        "channel",
    ];
    let train = json!({
        "features": features,
        "treatment": {"column": "segment", "control": "No E-Mail"},
        "outcome": {"column": "visit"},
    });
    with(spec(data), json!({"train": train}))
}

/// Starbucks' job as a user would type it, with nothing in quotes, and with `rest` added to its spec.
pub fn starbucks(data: &Path, rest: &Value) -> String {
    let rest: String = rest
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| format!("  {name}: {value}\n"))
        .collect();
    let data = data.display();
    format!(
        "\
apiVersion: policyjob.dev/v1
kind: PolicyJob
metadata: {{name: starbucks}}
spec:
  train:
    input: {{paths: [{data}]}}
    id: ID
    features: [V*]
    treatment: {{column: Promotion, control: No}}
    outcome: {{column: purchase}}
    learner: {{kind: Forest, trees: 8}}
  decision: {{outcomeValue: 10, costs: {{Yes: 0.15}}}}
  score: {{input: {{paths: [{data}]}}}}
{rest}"
    )
}

/// A whole `PolicyJob`, as JSON.
pub fn manifest(name: &str, spec: &Value) -> String {
    object("PolicyJob", name, spec)
}

/// The same for any of our kinds.
pub fn object(kind: &str, name: &str, spec: &Value) -> String {
    json!({"apiVersion": "policyjob.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string()
}
