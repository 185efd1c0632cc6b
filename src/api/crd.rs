//! The CustomResourceDefinitions, generated from the types.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::job::PolicyJob;
use super::pool::PolicyPool;

const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

/// Kubernetes knows no unsigned formats, and warns of them at every apply.
fn use_signed_formats(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            if fields.get("format").and_then(Value::as_str).is_some_and(|format| format.starts_with("uint")) {
                fields.insert("format".into(), "int64".into());
            }
            fields.values_mut().for_each(use_signed_formats);
        }
        Value::Array(items) => items.iter_mut().for_each(use_signed_formats),
        _ => {}
    }
}

fn definition<K: CustomResourceExt>() -> Value {
    let mut crd = json!(K::crd());
    use_signed_formats(&mut crd);
    if let Some(status) = crd.pointer_mut(&format!("{SCHEMA}/properties/status")) {
        // Flux reads a resource with no status as healthy.
        status["default"] = json!({"observedGeneration": -1});
    }
    // Helm would otherwise delete the definitions on uninstall, and every object with them.
    crd["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    crd.sort_all_objects();
    crd
}

/// The schema of a PolicyJob's `spec`.
pub fn job_spec_schema() -> Value {
    definition::<PolicyJob>().pointer(&format!("{SCHEMA}/properties/spec")).cloned().unwrap_or_default()
}

/// Both definitions, as a YAML stream.
pub fn yaml() -> anyhow::Result<String> {
    Ok([serde_saphyr::to_string(&definition::<PolicyJob>())?, serde_saphyr::to_string(&definition::<PolicyPool>())?]
        .join("---\n"))
}
