//! The API server's checks on our resources, applied without one: the CRD's schema, and then its CEL rules.

use std::sync::LazyLock;

use kube::api::ObjectMeta;
use kube::core::cel::Validator;
use policyjob_learn::phrase::{list, quote};
use policyjob_learn::{Invalid, refuse};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::canonical::drop_nulls;
use super::job::{PolicyJob, PolicyJobSpec};
use super::pool::{PolicyPool, PolicyPoolSpec};
use super::schedule::{PolicySchedule, Timetable};
use super::{API_VERSION, crd, schema};

static JOB_SCHEMA: LazyLock<Value> = LazyLock::new(crd::spec_schema::<PolicyJob>);
static SCHEDULE_SCHEMA: LazyLock<Value> = LazyLock::new(crd::spec_schema::<PolicySchedule>);
static POOL_SCHEMA: LazyLock<Value> = LazyLock::new(crd::spec_schema::<PolicyPool>);

const KINDS: [&str; 3] = ["PolicyJob", "PolicySchedule", "PolicyPool"];

fn checked<T: DeserializeOwned>(spec_schema: &Value, mut spec: Value) -> Result<T, Invalid> {
    drop_nulls(&mut spec);
    schema::check("spec", spec_schema, &spec)?;

    if let Err(errors) = Validator::new().validate(spec_schema, &spec, None)
        && let Some(error) = errors.as_slice().first()
    {
        let path = format!("spec.{}", error.field_path);
        refuse!("{}: {}", path.trim_end_matches('.'), error.message);
    }
    serde_json::from_value(spec).map_err(|error| Invalid(format!("spec: {error}")))
}

/// A job's spec, if the API server would take it.
pub fn spec(spec: Value) -> Result<PolicyJobSpec, Invalid> {
    checked(&JOB_SCHEMA, spec)
}

pub fn timetable(spec: Value) -> Result<Timetable, Invalid> {
    Timetable::new(checked(&SCHEDULE_SCHEMA, spec)?)
}

#[derive(Clone, Debug)]
pub enum ResourceSpec {
    Job(Box<PolicyJobSpec>),
    Schedule(Box<Timetable>),
    Pool(PolicyPoolSpec),
}

/// One of our resources, as a file has it. It has a name, if only a `generateName`'s.
#[derive(Clone, Debug)]
pub struct CheckedResource {
    pub metadata: ObjectMeta,
    pub spec: ResourceSpec,
}

/// Whether a document is meant as one of our resources, even with a slip in its version or its kind.
pub fn is_ours(document: &Value) -> bool {
    let text = |field: &str| document[field].as_str().unwrap_or_default();
    text("apiVersion").starts_with("policyjob.") || KINDS.iter().any(|kind| kind.eq_ignore_ascii_case(text("kind")))
}

pub fn resource(mut document: Value) -> Result<CheckedResource, Invalid> {
    drop_nulls(&mut document);
    let kind = document["kind"].as_str().unwrap_or("document").to_owned();
    if kind == "PolicyPool" && document["spec"].is_null() {
        document["spec"] = json!({});
    }
    schema::check(&kind, &object_schema(), &document)?;

    let mut metadata: ObjectMeta =
        serde_json::from_value(document["metadata"].take()).map_err(|error| Invalid(format!("metadata: {error}")))?;
    metadata.name = metadata.name.or(metadata.generate_name.clone());
    if metadata.name.is_none() {
        refuse!("metadata.name: this field is required");
    }
    let written = document["spec"].take();
    let spec = match kind.as_str() {
        "PolicyJob" => ResourceSpec::Job(Box::new(spec(written)?)),
        "PolicySchedule" => ResourceSpec::Schedule(Box::new(timetable(written)?)),
        _ => ResourceSpec::Pool(checked(&POOL_SCHEMA, written)?),
    };
    Ok(CheckedResource { metadata, spec })
}

/// The PolicyJob or PolicySchedule with this name among a file's documents.
///
/// With no name it is the file's one PolicyJob, or with none its one PolicySchedule.
pub fn runnable(documents: Vec<Value>, name: Option<&str>) -> Result<CheckedResource, Invalid> {
    let name_of = |document: &Value| document["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    let mut found: Vec<Value> = documents
        .into_iter()
        .filter(|document| document["kind"] == "PolicyJob" || document["kind"] == "PolicySchedule")
        .collect();
    let names: Vec<String> = found.iter().map(|document| quote(&name_of(document))).collect();

    found.retain(|document| name.is_none_or(|name| name_of(document) == name));
    if found.iter().any(|document| document["kind"] == "PolicyJob") {
        found.retain(|document| document["kind"] == "PolicyJob");
    }
    if found.len() == 1 {
        return resource(found.remove(0));
    }
    let rule = "the file must hold exactly one document of kind: PolicyJob, or else of kind: PolicySchedule";
    match name {
        _ if names.is_empty() => refuse!("{rule}"),
        Some(name) => refuse!("{rule}, with the name {}; it has {}", quote(name), list(names)),
        None => refuse!("{rule}; choose one of {} with --name", list(names)),
    }
}

/// The schema of all that surrounds a spec.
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
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "properties": {
            "apiVersion": {"type": "string", "enum": [API_VERSION]},
            "kind": {"type": "string", "enum": KINDS},
            "spec": any,
            "status": any,
            "metadata": metadata,
        },
    })
}
