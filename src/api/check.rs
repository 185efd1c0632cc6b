//! The API server's checks on our resources, applied without one: the CRD's schema, and then its CEL rules.

use std::sync::LazyLock;

use kube::api::ObjectMeta;
use kube::core::cel::Validator;
use policyjob_learn::phrase::quote;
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
const MAX_NAME_LENGTH: usize = 253;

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

/// Refuses a name that a cluster would, though a laptop takes any.
pub fn name(metadata: &ObjectMeta) -> Result<(), Invalid> {
    let name = metadata.name.as_deref().unwrap_or_default();
    let whole = match metadata.generate_name {
        Some(_) => name.trim_end_matches('-'),
        None => name,
    };
    let is_label = |label: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        !label.is_empty() && label.bytes().all(is_allowed) && label.trim_matches('-') == label
    };
    if name.len() > MAX_NAME_LENGTH || !whole.split('.').all(is_label) {
        refuse!(
            "metadata.name: {} must be up to {MAX_NAME_LENGTH} lower-case letters, digits, hyphens and dots, \
             with a letter or a digit at each end",
            quote(name)
        );
    }
    Ok(())
}

/// The one PolicyJob among a file's documents, or with none its one PolicySchedule.
pub fn runnable(documents: Vec<Value>) -> Result<CheckedResource, Invalid> {
    let has_job = documents.iter().any(|document| document["kind"] == "PolicyJob");
    let kind = if has_job { "PolicyJob" } else { "PolicySchedule" };
    let mut wanted = documents.into_iter().filter(|document| document["kind"] == kind);
    match (wanted.next(), wanted.next()) {
        (Some(document), None) => resource(document),
        _ => refuse!("the file must hold exactly one document of kind: PolicyJob, or else of kind: PolicySchedule"),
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
