//! Looks inside JSON without parsing its values, which keep their exact text.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

/// Returns an object's members, or none for any other value.
pub(crate) fn members(json: &[u8]) -> BTreeMap<String, &RawValue> {
    serde_json::from_slice(json).unwrap_or_default()
}

/// Returns a list's items, or none for any other value.
pub(crate) fn items(value: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str(value.get()).unwrap_or_default()
}
