//! Tells this host's own writes from other people's, when their events come back.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::cache::Known;
use crate::controller::queue::Origin;
use crate::model::{Change, Kind, Target, digest};

/// Between this many and twice as many writes are remembered. An older one's event counts as an outside change.
const REMEMBERED: usize = 14_000;

/// One for all the controllers of a host.
#[derive(Default)]
pub struct Ledger(Mutex<Stamps>);

#[derive(Default)]
struct Stamps {
    /// From a stored state to the controller that wrote it.
    recent: HashMap<u64, u64>,
    older: HashMap<u64, u64>,
    in_flight: HashMap<u64, u32>,
}

/// Names the state that an event brought.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    target: u64,
    state: u64,
}

impl Stamp {
    pub fn of(kind: &Kind, change: &Change) -> Self {
        let object = change.object();
        Self {
            target: digest((kind, object.key())),
            state: digest((object.uid(), change.after().map(|after| after.resource_version()))),
        }
    }
}

impl Ledger {
    pub(in crate::controller) fn begin(&self, target: &Target) -> WriteInFlight<'_> {
        let target = digest((&target.kind, &target.key));
        *self.0.lock().in_flight.entry(target).or_default() += 1;
        WriteInFlight { ledger: self, target }
    }

    /// `None` while a write to the object is under way: its event can overtake its reply.
    pub(super) fn origin(&self, stamp: Stamp, controller: &str) -> Option<Origin> {
        let stamps = self.0.lock();
        match stamps.recent.get(&stamp.state).or_else(|| stamps.older.get(&stamp.state)) {
            Some(writer) if *writer == digest(controller) => Some(Origin::Own),
            Some(_) => Some(Origin::Host),
            None => (!stamps.in_flight.contains_key(&stamp.target)).then_some(Origin::Outside),
        }
    }
}

/// A write that is under way until this is dropped.
pub struct WriteInFlight<'a> {
    ledger: &'a Ledger,
    target: u64,
}

impl WriteInFlight<'_> {
    pub fn landed(&self, result: &Known, controller: &str) {
        let object = result.object();
        let version = matches!(result, Known::Present(_)).then(|| object.resource_version());
        let mut stamps = self.ledger.0.lock();
        if stamps.recent.len() >= REMEMBERED {
            stamps.older = std::mem::take(&mut stamps.recent);
        }
        stamps.recent.insert(digest((object.uid(), version)), digest(controller));
    }
}

impl Drop for WriteInFlight<'_> {
    fn drop(&mut self) {
        let mut stamps = self.ledger.0.lock();
        match stamps.in_flight.get_mut(&self.target) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = stamps.in_flight.remove(&self.target),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Object;

    fn pod(version: usize) -> Object {
        let metadata = json!({"name": "x", "uid": "u", "resourceVersion": version.to_string()});
        Object::from_value(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})).unwrap()
    }

    fn origin(ledger: &Ledger, change: Change, controller: &str) -> Option<Origin> {
        ledger.origin(Stamp::of(&Kind::pod(), &change), controller)
    }

    #[test]
    fn an_event_that_overtakes_a_reply_is_attributed_once_the_reply_is_in() {
        let ledger = Ledger::default();
        let flight = ledger.begin(&Target::new(&Kind::pod(), pod(1).key()));
        assert_eq!(origin(&ledger, Change::Created(pod(3)), "writer"), None);
        flight.landed(&Known::Present(pod(3)), "writer");
        drop(flight);
        assert_eq!(origin(&ledger, Change::Created(pod(3)), "writer"), Some(Origin::Own));
        assert_eq!(origin(&ledger, Change::Created(pod(3)), "neighbour"), Some(Origin::Host));
        assert_eq!(origin(&ledger, Change::Created(pod(2)), "writer"), Some(Origin::Outside));
        assert_eq!(origin(&ledger, Change::Deleted(pod(3)), "writer"), Some(Origin::Outside));
    }

    #[test]
    fn an_own_deletion_is_known_whatever_version_its_event_has() {
        let ledger = Ledger::default();
        ledger.begin(&Target::new(&Kind::pod(), pod(1).key())).landed(&Known::Gone(pod(1)), "writer");
        assert_eq!(origin(&ledger, Change::Deleted(pod(9)), "writer"), Some(Origin::Own));
    }
}
