//! Replacing members of status.

use serde_json::{Map, Value};

/// The merge patch that replaces each member of status that `members` has, and leaves the others. `current` gives the
/// stored value of one.
pub fn patch<'a>(mut members: Value, current: impl Fn(&str) -> &'a Value) -> Value {
    for (name, wanted) in members.as_object_mut().into_iter().flatten() {
        null_the_rest(wanted, current(name));
    }
    let mut patch = Map::new();
    patch.insert("status".into(), members);
    patch.into()
}

/// Turns `wanted` into a merge patch that also removes whatever else `current` has.
fn null_the_rest(wanted: &mut Value, current: &Value) {
    if let (Value::Object(wanted), Value::Object(current)) = (wanted, current) {
        for (name, below) in current {
            null_the_rest(wanted.entry(name).or_insert(Value::Null), below);
        }
    }
}
