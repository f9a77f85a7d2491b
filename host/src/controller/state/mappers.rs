//! Events whose mapper looked for an object that was not there.
//!
//! Watches run at their own pace, so a Pod can arrive ahead of its ReplicaSet. Such an event waits here, with the
//! reads that missed, until one of them would be answered differently or its time is up. It leaves exactly once.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::cache::Dependents;
use crate::controller::queue::{Arrival, Waiting};
use crate::decide::Read;
use crate::model::{Change, Fields, Kind, Query, Time};

/// How long an event waits, counted from its first miss.
const PATIENCE: Duration = Duration::from_secs(60);

/// When the event stops waiting, and a serial number.
pub type Ticket = (Time, u64);

#[derive(Default)]
pub struct WaitingMappers {
    events: BTreeMap<Ticket, Waiting>,
    reads: Dependents<Ticket>,
    serial: u64,
}

impl WaitingMappers {
    /// `None` if there is nothing to wait for, or no time left.
    pub fn wait(&mut self, mut event: Waiting, misses: &[&Read], now: Time) -> Option<Ticket> {
        let until = *event.missed_at.get_or_insert(now) + PATIENCE;
        if misses.is_empty() || until <= now {
            return None;
        }
        self.serial += 1;
        let ticket = (until, self.serial);
        for read in misses {
            match read {
                Read::Get { kind, key, .. } => self.reads.add_get(&ticket, kind, key),
                Read::Find { kind, query, .. } => {
                    if let Ok(query) = Query::parse(query) {
                        self.reads.add_find(&ticket, &[kind], &query);
                    }
                }
            }
        }
        (event.arrival, event.failures) = (Arrival::Again, 0);
        self.events.insert(ticket, event);
        Some(ticket)
    }

    pub fn take(&mut self, ticket: Ticket) -> Option<Waiting> {
        self.reads.forget(&ticket);
        self.events.remove(&ticket)
    }

    /// Takes the events whose mappers, handed `fields`, would now be told something else.
    pub fn take_woken(&mut self, kind: &Kind, change: &Change, fields: &Fields) -> Vec<Waiting> {
        self.reads.woken_by(kind, change, fields).into_iter().filter_map(|ticket| self.take(ticket)).collect()
    }

    pub fn take_all(&mut self) -> Vec<Waiting> {
        self.reads = Dependents::default();
        std::mem::take(&mut self.events).into_values().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn tick(&mut self, now: Time) {
        while let Some(expired) = self.events.first_entry().filter(|entry| entry.key().0 <= now) {
            self.reads.forget(&expired.remove_entry().0);
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.events.keys().next().map(|(due, _)| *due)
    }
}
