//! The API server's checks on a PolicyJob, applied without one: the CRD's schema, and then its CEL rules.

use std::sync::LazyLock;

use kube::core::cel::Validator;
use policyjob_learn::{Invalid, refuse};
use serde_json::{Value, json};

use super::canonical::drop_nulls;
use super::job::PolicyJobSpec;
use super::{API_VERSION, crd, schema};

static SPEC_SCHEMA: LazyLock<Value> = LazyLock::new(crd::job_spec_schema);

/// The spec, if the API server would take it.
pub fn spec(mut spec: Value) -> Result<PolicyJobSpec, Invalid> {
    drop_nulls(&mut spec);
    schema::check("spec", &SPEC_SCHEMA, &spec)?;

    if let Err(errors) = Validator::new().validate(&SPEC_SCHEMA, &spec, None)
        && let Some(error) = errors.as_slice().first()
    {
        let path = format!("spec.{}", error.field_path);
        refuse!("{}: {}", path.trim_end_matches('.'), error.message);
    }
    serde_json::from_value(spec).map_err(|error| Invalid(format!("spec: {error}")))
}

/// The name and spec of the one PolicyJob among a file's documents.
pub fn job(mut documents: Vec<Value>) -> Result<(String, PolicyJobSpec), Invalid> {
    documents.retain(|document| document["kind"] == "PolicyJob");
    let [job] = documents.as_mut_slice() else {
        refuse!("the file must hold exactly one document of kind: PolicyJob")
    };
    drop_nulls(job);
    schema::check("PolicyJob", &object_schema(), job)?;

    let metadata = &job["metadata"];
    let Some(name) = metadata["name"].as_str().or(metadata["generateName"].as_str()) else {
        refuse!("metadata.name: this field is required");
    };
    Ok((name.into(), spec(job["spec"].clone())?))
}

/// The schema of all that surrounds a job's spec.
fn object_schema() -> Value {
    let any = json!({});
    let text = json!({"type": "string"});
    let texts = json!({"type": "object", "additionalProperties": text});
    let metadata = json!({
        "type": "object",
        "properties": {
            "name": text,
            "generateName": text,
            "namespace": text,
            "labels": texts,
            "annotations": texts,
            "uid": text,
            "resourceVersion": text,
            "generation": any,
            "creationTimestamp": any,
            "finalizers": any,
            "ownerReferences": any,
            "managedFields": any,
        },
    });
    json!({
        "type": "object",
        "required": ["apiVersion", "metadata", "spec"],
        "properties": {
            "apiVersion": {"type": "string", "enum": [API_VERSION]},
            "kind": text,
            "spec": any,
            "status": any,
            "metadata": metadata,
        },
    })
}
