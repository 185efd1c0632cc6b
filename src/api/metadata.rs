//! The API server's rules for an object's name, namespace and labels. A laptop takes any.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use policyjob_learn::phrase::quote;
use policyjob_learn::{Invalid, refuse};

use super::names::MAX_LABEL_LENGTH;

const MAX_NAME_LENGTH: usize = 253;
const ENDS: &str = "with a letter or a digit at each end";

/// Whether some text is letters and digits, with any of the `marks` between them.
fn is_word(text: &str, marks: &[char]) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || marks.contains(&letter);
    !text.is_empty() && text.chars().all(is_allowed) && text.trim_matches(marks) == text
}

fn is_domain_part(text: &str) -> bool {
    is_word(text, &['-']) && text == text.to_ascii_lowercase()
}

fn is_domain(text: &str) -> bool {
    text.len() <= MAX_NAME_LENGTH && text.split('.').all(is_domain_part)
}

fn is_label_text(text: &str) -> bool {
    text.len() <= MAX_LABEL_LENGTH && is_word(text, &['-', '_', '.'])
}

pub(crate) fn check_labels(field: &str, labels: Option<&BTreeMap<String, String>>) -> Result<(), Invalid> {
    let rule = format!("up to {MAX_LABEL_LENGTH} letters, digits, hyphens, underscores and dots, {ENDS}");
    for (key, value) in labels.into_iter().flatten() {
        let is_key = match key.split_once('/') {
            Some((prefix, name)) => is_domain(prefix) && is_label_text(name),
            None => is_label_text(key),
        };
        if !is_key {
            refuse!(
                "{field}: the key {} must be {rule}, after any domain and a slash",
                quote(key)
            );
        }
        if !value.is_empty() && !is_label_text(value) {
            refuse!("{field}: the value {} of {} must be {rule}", quote(value), quote(key));
        }
    }
    Ok(())
}

pub(crate) fn check_metadata(metadata: &ObjectMeta) -> Result<(), Invalid> {
    let name = metadata.name.as_deref().unwrap_or_default();
    let whole = match metadata.generate_name {
        Some(_) => name.trim_end_matches('-'),
        None => name,
    };
    if !is_domain(whole) {
        refuse!(
            "metadata.name: {} must be up to {MAX_NAME_LENGTH} lower-case letters, digits, hyphens and dots, {ENDS}",
            quote(name)
        );
    }
    if let Some(namespace) = metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty())
        && !(namespace.len() <= MAX_LABEL_LENGTH && is_domain_part(namespace))
    {
        refuse!(
            "metadata.namespace: {} must be up to {MAX_LABEL_LENGTH} lower-case letters, digits and hyphens, {ENDS}",
            quote(namespace)
        );
    }
    check_labels("metadata.labels", metadata.labels.as_ref())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn namespaces_and_labels_keep_to_the_api_servers_rules() {
        let check =
            |field: &str, value: Value| check_metadata(&from_value(json!({"name": "a.b-1", field: value})).unwrap());
        assert!(check("labels", json!({"kueue.x-k8s.io/queue-name": "Team_1.a", "empty": ""})).is_ok());
        assert!(check("namespace", json!("crm-2")).is_ok());
        for namespace in ["A_b", "a.b", "-a"] {
            assert!(check("namespace", json!(namespace)).is_err(), "{namespace}");
        }
        for labels in [
            json!({"a": "b c"}),
            json!({"a/b/c": "d"}),
            json!({"a": "x".repeat(64)}),
            json!({"a_": "b"}),
        ] {
            assert!(check("labels", labels.clone()).is_err(), "{labels}");
        }
    }
}
