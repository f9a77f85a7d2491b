//! Holds the calls under each grant to its `maxConcurrent`, first come, first served.
//!
//! A reload may change the limit while calls hold slots, and a semaphore cannot take back a permit that is in use. So
//! `issued` counts all permits, free or held, and one that comes back while `issued` exceeds `wanted` is retired.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::manifest::{CallGrant, PeerGrant};

#[derive(Default)]
pub(super) struct CallSlots(Mutex<HashMap<(String, PeerGrant), Weak<Gate>>>);

impl CallSlots {
    /// The newest limit applies, and calls that started under an earlier one count against it.
    pub fn gate(&self, controller: &str, grant: &CallGrant) -> Arc<Gate> {
        let mut gates = self.0.lock();
        let key = (controller.to_owned(), grant.peer.clone());
        let gate = gates.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            gates.retain(|_, gate| gate.strong_count() > 0);
            let gate = Arc::new(Gate { free: Semaphore::new(0), size: Mutex::default() });
            gates.insert(key, Arc::downgrade(&gate));
            gate
        });
        gate.resize(grant.max_concurrent.min(Semaphore::MAX_PERMITS));
        gate
    }
}

pub(super) struct Gate {
    free: Semaphore,
    size: Mutex<Size>,
}

#[derive(Default)]
struct Size {
    wanted: usize,
    /// Above `wanted` until enough calls have ended after a limit was lowered.
    issued: usize,
}

impl Gate {
    pub async fn enter(&self) -> Slot<'_> {
        loop {
            self.free.acquire().await.expect("the semaphore is never closed").forget();
            let mut size = self.size.lock();
            if size.issued <= size.wanted {
                return Slot(self);
            }
            size.issued -= 1;
        }
    }

    fn resize(&self, wanted: usize) {
        let mut size = self.size.lock();
        self.free.add_permits(wanted.saturating_sub(size.issued));
        *size = Size { wanted, issued: size.issued.max(wanted) };
    }
}

pub(super) struct Slot<'a>(&'a Gate);

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut size = self.0.size.lock();
        if size.issued > size.wanted {
            size.issued -= 1;
        } else {
            self.0.free.add_permits(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::manifest::HttpOrigin;

    fn grant(origin: &str, max_concurrent: usize) -> CallGrant {
        CallGrant { peer: PeerGrant::Origin(HttpOrigin::parse(origin).unwrap()), max_concurrent }
    }

    fn fill(gate: &Gate) -> Vec<Slot<'_>> {
        std::iter::from_fn(|| gate.enter().now_or_never()).collect()
    }

    #[test]
    fn each_controller_and_grant_has_its_own_slots() {
        let slots = CallSlots::default();
        let gate = slots.gate("one", &grant("http://a.test", 2));
        let taken = fill(&gate);
        assert_eq!(taken.len(), 2);
        assert_eq!(fill(&slots.gate("one", &grant("http://a.test", 2))).len(), 0);
        assert_eq!(fill(&slots.gate("one", &grant("http://b.test", 2))).len(), 2);
        assert_eq!(fill(&slots.gate("two", &grant("http://a.test", 2))).len(), 2);
    }

    #[test]
    fn calls_under_way_count_against_a_changed_limit() {
        let slots = CallSlots::default();
        let gate = slots.gate("one", &grant("http://a.test", 2));
        let mut taken = fill(&gate);
        slots.gate("one", &grant("http://a.test", 3));
        taken.extend(fill(&gate));
        assert_eq!(taken.len(), 3);
        taken.pop();
        slots.gate("one", &grant("http://a.test", 1));
        assert_eq!(fill(&gate).len(), 0);
        taken.pop();
        assert_eq!(fill(&gate).len(), 0);
        taken.pop();
        assert_eq!(fill(&gate).len(), 1);
    }

    #[test]
    fn a_grant_that_is_no_longer_used_is_forgotten() {
        let slots = CallSlots::default();
        (1..100).for_each(|port| drop(slots.gate("one", &grant(&format!("http://a.test:{port}"), 1))));
        assert_eq!(slots.0.lock().len(), 1);
    }
}
