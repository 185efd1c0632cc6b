//! The API server's checks on a PolicyJob, applied without one: the CRD's schema, and then its CEL rules.

use std::sync::LazyLock;

use policyjob_learn::phrase::{list, quote, suggestion};
use policyjob_learn::{Invalid, refuse};
use serde_json::Value;

use super::canonical::drop_nulls;
use super::job::PolicyJobSpec;
use super::quantity;

static SCHEMA: LazyLock<Value> = LazyLock::new(super::crd::job_spec_schema);

fn check_type(path: &str, schema: &Value, value: &Value) -> Result<(), Invalid> {
    if schema["pattern"] == quantity::PATTERN
        && !value.is_number()
        && value.as_str().and_then(quantity::parse).is_none()
    {
        refuse!("{path}: {value} is not a quantity; write one such as 2, 0.5, 500m or 1Gi");
    }
    let wanted = match (schema["type"].as_str(), value) {
        (Some("string"), Value::Bool(_)) => {
            refuse!(
                "{path}: must be text, but YAML reads y, n, yes, no, on, off, true and false as booleans; put it in quotes"
            )
        }
        (Some("string"), Value::Number(_)) => {
            refuse!("{path}: must be text, but YAML reads {value} as a number; put it in quotes")
        }
        (Some("string"), _) if !value.is_string() => "text",
        (Some("integer"), _) if !value.is_i64() => "a whole number",
        (Some("number"), _) if !value.is_number() => "a number",
        (Some("boolean"), _) if !value.is_boolean() => "true or false",
        (Some("array"), _) if !value.is_array() => "a list, such as [a, b]",
        (Some("object"), _) if !value.is_object() => "a mapping of fields",
        _ => return Ok(()),
    };
    refuse!(
        "{path}: must be {wanted}, not {}",
        policyjob_learn::phrase::shorten(&value.to_string(), 80)
    )
}

fn check_bounds(path: &str, schema: &Value, value: &Value) -> Result<(), Invalid> {
    let (size, low, high, unit) = match value {
        Value::Number(number) => (number.as_f64().unwrap_or_default(), "minimum", "maximum", ""),
        Value::String(text) => (
            text.chars().count() as f64,
            "minLength",
            "maxLength",
            " character(s) long",
        ),
        Value::Array(items) => (items.len() as f64, "minItems", "maxItems", " item(s) long"),
        Value::Object(fields) => (fields.len() as f64, "minProperties", "maxProperties", " field(s) long"),
        _ => return Ok(()),
    };
    if let Some(low) = schema[low].as_f64().filter(|&low| size < low) {
        refuse!("{path}: must be at least {low}{unit}, not {size}");
    }
    if let Some(high) = schema[high].as_f64().filter(|&high| size > high) {
        refuse!("{path}: must be at most {high}{unit}, not {size}");
    }
    if let (Some(choices), Some(text)) = (schema["enum"].as_array(), value.as_str())
        && !choices.contains(value)
    {
        let choices = || choices.iter().filter_map(Value::as_str);
        refuse!(
            "{path}: {} is not one of {}{}",
            quote(text),
            list(choices().map(String::from)),
            suggestion(text, choices())
        );
    }
    Ok(())
}

fn check(path: &str, schema: &Value, value: &Value) -> Result<(), Invalid> {
    check_type(path, schema, value)?;
    check_bounds(path, schema, value)?;
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        check(&format!("{path}[{index}]"), &schema["items"], item)?;
    }
    for (name, field) in value
        .as_object()
        .filter(|_| schema["type"] == "object")
        .into_iter()
        .flatten()
    {
        match schema["properties"].get(name).or(schema.get("additionalProperties")) {
            Some(schema) => check(&format!("{path}.{name}"), schema, field)?,
            None if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
            None => {
                let known = || {
                    schema["properties"]
                        .as_object()
                        .into_iter()
                        .flatten()
                        .map(|(name, _)| name.as_str())
                };
                refuse!(
                    "{path}: unknown field {}\n  the fields are: {}{}",
                    quote(name),
                    list(known().map(String::from)),
                    suggestion(name, known())
                );
            }
        }
    }
    match schema["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .find(|name| value.get(name).is_none())
    {
        Some(name) => refuse!("{path}.{name}: this field is required"),
        None => Ok(()),
    }
}

/// The spec, if the API server would take it.
pub fn spec(mut spec: Value) -> Result<PolicyJobSpec, Invalid> {
    drop_nulls(&mut spec);
    check("spec", &SCHEMA, &spec)?;
    if let Err(errors) = kube::core::cel::Validator::new().validate(&SCHEMA, &spec, None)
        && let Some(error) = errors.as_slice().first()
    {
        refuse!(
            "{}: {}",
            format!("spec.{}", error.field_path).trim_end_matches('.'),
            error.message
        );
    }
    serde_json::from_value(spec).map_err(|error| Invalid(format!("spec: {error}")))
}

/// The name and spec of the one PolicyJob among a file's documents.
pub fn job(documents: Vec<Value>) -> Result<(String, PolicyJobSpec), Invalid> {
    let mut jobs: Vec<Value> = documents
        .into_iter()
        .filter(|document| document["kind"] == "PolicyJob")
        .collect();
    let (Some(mut job), 0) = (jobs.pop(), jobs.len()) else {
        refuse!("the file must hold exactly one document of kind: PolicyJob")
    };
    let text = serde_json::json!({"type": "string"});
    let texts = serde_json::json!({"type": "object", "additionalProperties": text});
    let schema = serde_json::json!({"type": "object", "required": ["apiVersion", "metadata", "spec"], "properties": {
        "apiVersion": {"type": "string", "enum": ["policyjob.dev/v1"]}, "kind": text, "spec": {}, "status": {},
        "metadata": {"type": "object", "properties": {
            "name": text, "generateName": text, "namespace": text, "labels": texts, "annotations": texts, "uid": text,
            "resourceVersion": text, "generation": {}, "creationTimestamp": {}, "finalizers": {}, "ownerReferences": {}, "managedFields": {},
        }},
    }});
    drop_nulls(&mut job);
    check("PolicyJob", &schema, &job)?;
    let Some(name) = job["metadata"]["name"]
        .as_str()
        .or(job["metadata"]["generateName"].as_str())
    else {
        refuse!("metadata.name: this field is required");
    };
    Ok((name.into(), spec(job["spec"].clone())?))
}
