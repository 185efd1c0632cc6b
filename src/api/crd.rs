//! The CustomResourceDefinitions, generated from the types.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::job::PolicyJob;
use super::pool::PolicyPool;
use super::schedule::PolicySchedule;

/// Where a definition has its schema, as a JSON pointer.
const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

/// Kubernetes warns of unsigned formats at every apply, and shows null as a choice where an enum has it.
fn suit_kubernetes(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            let format = fields.get("format").and_then(Value::as_str);
            if format.is_some_and(|format| format.starts_with("uint")) {
                fields.insert("format".into(), "int64".into());
            }
            if let Some(Value::Array(choices)) = fields.get_mut("enum") {
                choices.retain(|choice| !choice.is_null());
                // The API server then drops a null, as if the field were unset.
                fields.remove("nullable");
            }
            for field in fields.values_mut() {
                suit_kubernetes(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                suit_kubernetes(item);
            }
        }
        _ => {}
    }
}

fn definition<K: CustomResourceExt>() -> Value {
    let mut crd = json!(K::crd());
    suit_kubernetes(&mut crd);
    if let Some(status) = crd.pointer_mut(&format!("{SCHEMA}/properties/status")) {
        // Flux reads a resource with no status as healthy.
        status["default"] = json!({"observedGeneration": -1});
    }
    // Helm would otherwise delete the definitions on uninstall, and every object with them.
    crd["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    crd.sort_all_objects();
    crd
}

/// The schema of a resource's `spec`.
pub(crate) fn spec_schema<K: CustomResourceExt>() -> Value {
    definition::<K>()
        .pointer(&format!("{SCHEMA}/properties/spec"))
        .cloned()
        .unwrap_or_default()
}

/// The definitions, as a YAML stream.
pub fn yaml() -> anyhow::Result<String> {
    let mut pool = definition::<PolicyPool>();
    if let Some(schema) = pool.pointer_mut(SCHEMA) {
        // Every field of a pool has a default, so its spec may be left out.
        schema["properties"]["spec"]["default"] = json!({});
    }
    pool.sort_all_objects();

    let job = serde_saphyr::to_string(&definition::<PolicyJob>())?;
    let pool = serde_saphyr::to_string(&pool)?;
    let schedule = serde_saphyr::to_string(&definition::<PolicySchedule>())?;
    Ok(format!("{job}---\n{pool}---\n{schedule}"))
}
