//! A spec in the one form that all ways to write it share, and its hash.

use policyjob_learn::numeric::signature::Signer;
use serde::Serialize;
use serde_json::Value;

pub(crate) const FINGERPRINT_LENGTH: usize = 10;

/// Removes the fields whose value is null, which mean the same as unset ones.
pub(crate) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                drop_nulls(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}

/// A short hash of a part of a spec. Unset fields do not enter, so adding one to the API changes no hash.
pub(crate) fn fingerprint(value: &impl Serialize) -> String {
    let mut value = serde_json::to_value(value).unwrap_or_default();
    drop_nulls(&mut value);
    value.sort_all_objects();
    Signer::new("spec").text(&value.to_string()).finish()[..FINGERPRINT_LENGTH].into()
}
