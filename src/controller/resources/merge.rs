//! Laying one pod template over another.
//!
//! Not `k8s_openapi::DeepMerge`: it blends variables and volumes of one name, so a template could add to the operator's own.

use serde_json::Value;

/// How the items of a list are merged.
struct ListStrategy {
    /// The field by which items are matched. With none, only equal items are.
    key: Option<&'static str>,
    on_match: OnMatch,
}

enum OnMatch {
    Merge,
    Replace,
}

/// The strategy for the field of this name, unless it is replaced as a whole.
fn list_strategy(field: &str) -> Option<ListStrategy> {
    let (key, on_match) = match field {
        "containers" | "initContainers" => (Some("name"), OnMatch::Merge),
        "env" | "volumes" | "imagePullSecrets" => (Some("name"), OnMatch::Replace),
        "volumeMounts" => (Some("mountPath"), OnMatch::Replace),
        "envFrom" | "tolerations" => (None, OnMatch::Replace),
        _ => return None,
    };
    Some(ListStrategy { key, on_match })
}

/// Merges `patch` into `base`: mappings by key, some lists by their [`ListStrategy`], and all else by replacing.
pub(crate) fn merge(base: &mut Value, patch: &Value) {
    let (Some(fields), Some(patch_fields)) = (base.as_object_mut(), patch.as_object()) else {
        *base = patch.clone();
        return;
    };
    for (name, patch) in patch_fields {
        let field = fields.entry(name).or_insert(Value::Null);
        if let Some(strategy) = list_strategy(name)
            && let Some(items) = field.as_array_mut()
            && let Some(patches) = patch.as_array()
        {
            merge_list(items, patches, &strategy);
        } else {
            merge(field, patch);
        }
    }
}

fn merge_list(items: &mut Vec<Value>, patches: &[Value], strategy: &ListStrategy) {
    for patch in patches {
        let matches = |item: &&mut Value| match strategy.key {
            Some(key) => item[key] == patch[key],
            None => **item == *patch,
        };
        let Some(item) = items.iter_mut().find(matches) else {
            items.push(patch.clone());
            continue;
        };
        match strategy.on_match {
            OnMatch::Merge => merge(item, patch),
            OnMatch::Replace => *item = patch.clone(),
        }
    }
}
