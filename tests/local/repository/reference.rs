//! docs/reference.md, generated from the same schema that `kubectl explain` reads.

use policyjob::api::{crd, yaml};
use serde_json::Value;

use crate::support::repository;

/// A field's type, in the reference's words.
fn kind(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        let quoted: Vec<String> = choices
            .iter()
            .filter_map(Value::as_str)
            .map(|choice| format!("`{choice}`"))
            .collect();
        return quoted.join(", ");
    }
    let values = &schema["additionalProperties"];
    match schema["type"].as_str() {
        Some("array") => format!("list of {}", kind(&schema["items"])),
        Some("object") if values.is_object() => format!("map of {}", kind(values)),
        Some(other) => other.into(),
        None => "any".into(),
    }
}

/// Adds a table row for each field of a schema, and for the fields within them.
fn add_rows(path: &str, schema: &Value, page: &mut String) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let required = schema["required"]
            .as_array()
            .is_some_and(|names| names.contains(&name.as_str().into()));
        let description = field["description"].as_str().unwrap_or_default().replace('\n', " ");
        *page += &format!(
            "| `{path}{name}` | {}{} | {description} |\n",
            kind(field),
            if required { ", required" } else { "" }
        );
        add_rows(&format!("{path}{name}."), field, page);
        add_rows(&format!("{path}{name}[]."), &field["items"], page);
    }
}

#[test]
fn the_field_reference_is_the_generated_one() {
    let mut page = String::from(
        "# Field reference\n\nGenerated from the types, as `kubectl explain` is. [Jobs](jobs.md) shows the fields in use.\n",
    );
    for definition in yaml::documents(&crd::yaml().unwrap()).unwrap() {
        for part in ["spec", "status"] {
            let name = definition["spec"]["names"]["kind"].as_str().unwrap();
            page += &format!("\n## {name} {part}\n\n| Field | Type | Meaning |\n|---|---|---|\n");
            add_rows(
                "",
                &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][part],
                &mut page,
            );
        }
    }
    let path = repository("docs/reference.md");
    if std::env::var_os("POLICYJOB_REGENERATE").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "it is stale; run this test with POLICYJOB_REGENERATE=1"
    );
}
