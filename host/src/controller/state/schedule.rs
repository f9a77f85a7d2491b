//! What is to be done, and when: the inbox of events, the queue of keys, and the next resync.
//!
//! One job at a time routes events, which keeps them in order. Each wake-up has an origin, since only a change that
//! someone else made may cut a backoff short. An event can overtake the reply to the write that caused it. Until that
//! reply is in, the wake-up counts as the controller's own, and it is corrected afterwards.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::ledger::{Ledger, Stamp};
use super::portion::Portion;
use crate::controller::queue::{Arrival, Burst, Cause, Ending, Inbox, Origin, Queue, Turn, Waiting, Waits};
use crate::model::{Key, Object, Time};

/// How soon to ask again who made a change.
const ATTRIBUTION_DELAY: Duration = Duration::from_millis(100);

pub enum Work {
    /// `may_pause` says that more events are likely to come within a moment.
    Route {
        may_pause: bool,
    },
    Reconcile(Turn),
}

pub struct Schedule {
    pub portion: Portion,
    controller: String,
    ledger: Arc<Ledger>,
    inbox: Inbox,
    queue: Queue,
    burst: Burst,
    /// Each with the most foreign origin that it may prove to have.
    unattributed: BTreeSet<(Key, Stamp, Origin)>,
    attribute_at: Option<Time>,
    resync_at: Option<Time>,
    is_routing: bool,
    is_stopped: bool,
}

impl Schedule {
    pub fn new(controller: String, ledger: Arc<Ledger>) -> Self {
        Self {
            portion: Portion::default(),
            controller,
            ledger,
            inbox: Inbox::default(),
            queue: Queue::default(),
            burst: Burst::default(),
            unattributed: BTreeSet::new(),
            attribute_at: None,
            resync_at: None,
            is_routing: false,
            is_stopped: false,
        }
    }

    pub fn inbox(&self) -> &Inbox {
        &self.inbox
    }

    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    pub fn push_event(&mut self, event: Waiting) {
        self.inbox.push(event);
    }

    pub fn push_backlog(&mut self, source: usize, objects: Vec<Object>, arrival: Arrival) {
        self.inbox.push_backlog(source, objects, arrival);
    }

    pub fn retry_event(&mut self, event: Waiting, now: Time) {
        self.inbox.retry(event, now);
    }

    /// Ends the backoff of every event that failed.
    pub fn retry_events_now(&mut self) {
        self.inbox.tick(Time::MAX);
    }

    pub fn next_event(&mut self) -> Option<Waiting> {
        if self.is_stopped { None } else { self.inbox.pop() }
    }

    /// Empties the inbox, and returns all but its backlog.
    pub fn take_events(&mut self) -> Vec<Waiting> {
        self.burst = Burst::default();
        self.inbox.drain().collect()
    }

    /// Wakes a key for something that is no write of this host.
    pub fn wake(&mut self, key: &Key, cause: Cause, now: Time) {
        self.wake_as(key, cause, Origin::Outside, now);
    }

    pub fn wake_as(&mut self, key: &Key, cause: Cause, origin: Origin, now: Time) {
        if self.portion.holds(key) {
            self.queue.wake(key, cause, origin, now);
        }
    }

    /// Wakes a key for a change that this host may have made itself.
    pub fn wake_for(&mut self, key: &Key, cause: Cause, stamp: Stamp, at_most: Origin, now: Time) {
        let origin = self.ledger.origin(stamp, &self.controller);
        if origin.is_none() {
            self.unattributed.insert((key.clone(), stamp, at_most));
            self.attribute_at.get_or_insert(now + ATTRIBUTION_DELAY);
        }
        self.wake_as(key, cause, origin.map_or(Origin::Own, |origin| origin.min(at_most)), now);
    }

    /// Whether a controller of this host is known to have written this state.
    pub fn is_ours(&self, stamp: Stamp) -> bool {
        matches!(self.ledger.origin(stamp, &self.controller), Some(Origin::Own | Origin::Host))
    }

    pub fn slow(&mut self, key: &Key, delay: Duration, now: Time) {
        if self.portion.holds(key) {
            self.queue.slow(key, delay, now);
        }
    }

    /// The key's plan ran into this state. Whoever made it may cut the key's wait short, since a list that
    /// skips it would bring only the plan's own write.
    pub fn overtaken(&mut self, key: &Key, stamp: Stamp) {
        self.unattributed.insert((key.clone(), stamp, Origin::Outside));
    }

    /// Corrects the wake-ups whose origin is known by now. Returns the keys that someone else woke.
    pub fn attribute(&mut self, now: Time) -> Vec<Key> {
        let mut woken_from_outside = Vec::new();
        self.unattributed.retain(|(key, stamp, at_most)| {
            let Some(origin) = self.ledger.origin(*stamp, &self.controller) else { return true };
            let origin = origin.min(*at_most);
            self.queue.reattribute(key, origin, now);
            if origin == Origin::Outside {
                woken_from_outside.push(key.clone());
            }
            false
        });
        self.attribute_at = if self.unattributed.is_empty() { None } else { Some(now + ATTRIBUTION_DELAY) };
        woken_from_outside
    }

    pub fn is_attribution_due(&self, now: Time) -> bool {
        self.attribute_at.is_some_and(|due| due <= now)
    }

    pub fn resync_after(&mut self, period: Option<Duration>, now: Time) {
        self.resync_at = period.map(|period| now + period);
    }

    pub fn is_resync_due(&self, now: Time) -> bool {
        self.resync_at.is_some_and(|due| due <= now)
    }

    pub fn next_work(&mut self, workers: usize, now: Time) -> Option<Work> {
        self.inbox.tick(now);
        self.queue.tick(now);
        self.burst.tick(self.inbox.inflow(), self.is_routing, now);
        if self.can_route() {
            self.is_routing = true;
            Some(Work::Route { may_pause: self.burst.begin_routing(self.inbox.inflow()) })
        } else if self.may_reconcile(workers) {
            self.queue.next(now).map(Work::Reconcile)
        } else {
            None
        }
    }

    pub fn has_work(&self, workers: usize) -> bool {
        self.can_route() || self.queue.has_ready() && self.may_reconcile(workers)
    }

    fn may_reconcile(&self, workers: usize) -> bool {
        self.queue.running() < workers && self.burst.wait_ends().is_none()
    }

    fn can_route(&self) -> bool {
        !self.is_routing && (self.inbox.depth() > 0 || self.burst.wait_ends().is_some())
    }

    pub fn finish_routing(&mut self) {
        self.is_routing = false;
    }

    pub fn finish(&mut self, key: &Key, ending: Ending, now: Time) {
        self.queue.finish(key, ending, now);
        if !self.portion.holds(key) {
            // One that was woken as it ran, or failed, has work left, of which its next holder may not know.
            if self.queue.waits(key) != Waits::default() {
                self.portion.note_missed(key, now);
            }
            self.queue.forget(key);
        }
    }

    /// The key must not be running.
    pub fn forget(&mut self, key: &Key) {
        self.queue.forget(key);
    }

    /// Whether an object of the backlog waits, or may be with its mapper.
    pub fn may_route_backlog(&self) -> bool {
        self.is_routing || self.inbox.has_backlog()
    }

    pub fn next_due(&self) -> Option<Time> {
        let waits = [self.queue.next_due(), self.inbox.next_due(), self.burst.wait_ends()];
        waits.into_iter().chain([self.resync_at, self.attribute_at]).flatten().min()
    }

    pub fn stop(&mut self) {
        self.is_stopped = true;
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }
}
