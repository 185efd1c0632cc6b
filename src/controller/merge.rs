//! Laying one pod template over another.

use serde_json::Value;

/// The key by which a list's items are matched, and whether matching items merge or the later one replaces.
fn matching(list: &str) -> Option<(&'static str, bool)> {
    match list {
        "containers" | "initContainers" => Some(("name", true)),
        "env" | "volumes" | "imagePullSecrets" => Some(("name", false)),
        "volumeMounts" => Some(("mountPath", false)),
        _ => None,
    }
}

/// Merges `over` into `base`: mappings by key, the lists above by name, and all else by replacing.
pub fn merge(base: &mut Value, over: &Value) {
    let (Some(fields), Some(over)) = (base.as_object_mut(), over.as_object()) else {
        return *base = over.clone();
    };
    for (name, over) in over {
        match (fields.entry(name).or_insert(Value::Null), over, matching(name)) {
            (Value::Array(items), Value::Array(over), Some((key, merges))) => {
                for over in over {
                    match items.iter_mut().find(|item| item[key] == over[key]) {
                        Some(item) if merges => merge(item, over),
                        Some(item) => *item = over.clone(),
                        None => items.push(over.clone()),
                    }
                }
            }
            (field, ..) => merge(field, over),
        }
    }
}

/// The path of a field that `written` sets and `understood` lacks.
pub fn first_dropped(written: &Value, understood: &Value) -> Option<String> {
    match written {
        Value::Object(fields) => fields.iter().find_map(|(name, field)| match understood.get(name) {
            Some(understood) => first_dropped(field, understood).map(|path| format!(".{name}{path}")),
            None => Some(format!(".{name}")),
        }),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| Some(format!("[{index}]{}", first_dropped(item, &understood[index])?))),
        _ => None,
    }
}
