//! Checking a value against an OpenAPI schema, with messages that name the field and say what to write.

use policyjob_learn::phrase::{list, quote, shorten, suggestion};
use policyjob_learn::{Invalid, refuse};
use serde_json::{Map, Value};

use super::quantity;

/// How much of a wrong value a message shows.
const MAX_QUOTED_VALUE: usize = 80;

/// Refuses the first thing in `value` that the schema does not allow. Messages call the value `path`.
pub fn check(path: &str, schema: &Value, value: &Value) -> Result<(), Invalid> {
    check_type(path, schema, value)?;
    check_bounds(path, schema, value)?;
    match value {
        Value::String(text) => check_choice(path, schema, text)?,
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                check(&format!("{path}[{index}]"), &schema["items"], item)?;
            }
        }
        Value::Object(fields) if schema["type"] == "object" => check_fields(path, schema, fields)?,
        _ => {}
    }
    check_required(path, schema, value)
}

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
        shorten(&value.to_string(), MAX_QUOTED_VALUE)
    )
}

fn check_bounds(path: &str, schema: &Value, value: &Value) -> Result<(), Invalid> {
    let check_size = |size: f64, min_keyword: &str, max_keyword: &str, measure: &str| {
        if let Some(min) = schema[min_keyword].as_f64()
            && size < min
        {
            refuse!("{path}: must be at least {min}{measure}, not {size}");
        }
        if let Some(max) = schema[max_keyword].as_f64()
            && size > max
        {
            refuse!("{path}: must be at most {max}{measure}, not {size}");
        }
        Ok(())
    };
    if schema["exclusiveMinimum"] == true
        && let Some(number) = value.as_f64()
        && schema["minimum"].as_f64().is_some_and(|min| number <= min)
    {
        refuse!("{path}: must be above {}", schema["minimum"]);
    }
    match value {
        Value::Number(number) => check_size(number.as_f64().unwrap_or_default(), "minimum", "maximum", ""),
        Value::String(text) => check_size(
            text.chars().count() as f64,
            "minLength",
            "maxLength",
            " character(s) long",
        ),
        Value::Array(items) => check_size(items.len() as f64, "minItems", "maxItems", " item(s) long"),
        Value::Object(fields) => check_size(fields.len() as f64, "minProperties", "maxProperties", " field(s) long"),
        _ => Ok(()),
    }
}

fn check_choice(path: &str, schema: &Value, text: &str) -> Result<(), Invalid> {
    let Some(choices) = schema["enum"].as_array() else {
        return Ok(());
    };
    let choices = || choices.iter().filter_map(Value::as_str);
    if !choices().any(|choice| choice == text) {
        let listed = list(choices().map(String::from));
        let hint = suggestion(text, choices());
        refuse!("{path}: {} is not one of {listed}{hint}", quote(text));
    }
    Ok(())
}

fn check_fields(path: &str, schema: &Value, fields: &Map<String, Value>) -> Result<(), Invalid> {
    let properties = &schema["properties"];
    for (name, field) in fields {
        if let Some(field_schema) = properties.get(name).or(schema.get("additionalProperties")) {
            check(&format!("{path}.{name}"), field_schema, field)?;
        } else if schema["x-kubernetes-preserve-unknown-fields"] != true {
            let known = || properties.as_object().into_iter().flat_map(Map::keys);
            let listed = list(known().cloned());
            let hint = suggestion(name, known().map(String::as_str));
            refuse!(
                "{path}: unknown field {}\n  the fields are: {listed}{hint}",
                quote(name)
            );
        }
    }
    Ok(())
}

fn check_required(path: &str, schema: &Value, value: &Value) -> Result<(), Invalid> {
    let Some(required) = schema["required"].as_array() else {
        return Ok(());
    };
    for name in required.iter().filter_map(Value::as_str) {
        if value.get(name).is_none() {
            refuse!("{path}.{name}: this field is required");
        }
    }
    Ok(())
}
