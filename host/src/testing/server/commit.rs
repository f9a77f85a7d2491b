//! An entry of the server's log.

use crate::model::{Change, Kind, Object};

/// One change of the server's state.
#[derive(Clone, Debug)]
pub struct Commit {
    pub kind: Kind,
    pub before: Option<Object>,
    /// The new state, or the last one. It has the version of this change.
    pub object: Object,
    pub gone: bool,
}

impl Commit {
    pub fn after(&self) -> Option<&Object> {
        (!self.gone).then_some(&self.object)
    }

    /// The change as a watch tells it, to which leaving its selector is a deletion.
    pub fn seen_through(&self, selects: impl Fn(&Object) -> bool) -> Option<Change> {
        Change::between(self.before.clone().filter(&selects), self.after().cloned().filter(&selects)).next()
    }
}
