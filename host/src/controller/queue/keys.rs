//! The work queue: one reconcile per key at a time, fresh changes first, with timers and backoff.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;

use super::fairness::Fairness;
use crate::model::{Backoff, Key, Target, Time};

const MOST_CAUSES: usize = 4;
/// A key that has no plan is tried no more often than this for the sake of an earlier plan's timer.
const SHORTEST_PERIOD: Duration = Duration::from_secs(10);

/// Who made a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// This controller. It cuts no wait short.
    #[default]
    Own,
    /// Another controller of this host, or someone who takes part in the key's loop. It cuts a backoff short, but
    /// not the wait of a slowed key.
    Host,
    Outside,
}

/// Why a key runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// The controller started, was reloaded or became the leader.
    Start,
    Resync,
    /// An event for this object was routed to the key.
    Event(Target),
    /// The key's last reconcile read this object, or would now find it.
    Read(Target),
    /// The watch listed again, and had not brought the key's write to this object, or the server had dropped some of it.
    Relist(Target),
    Timer,
    Retry,
    /// The HTTP call of this id ended.
    Call(String),
}

impl Cause {
    fn is_backlog(&self) -> bool {
        matches!(self, Self::Start | Self::Resync)
    }
}

/// A key that has been handed out, and must be given back with `finish`.
#[derive(Clone, Debug)]
pub struct Turn {
    pub key: Key,
    /// The first few.
    pub causes: Vec<Cause>,
    /// The most foreign of all that woke it.
    pub origin: Origin,
    pub waited: Duration,
}

/// `slowed` holds back wake-ups that this host caused. Neither that nor a backoff ever delays a timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Done {
        timer: Option<Duration>,
        slowed: Option<Duration>,
    },
    /// The plan was not carried out in full, so if it has no timer, an earlier plan's stays.
    Failed {
        timer: Option<Duration>,
        slowed: Option<Duration>,
    },
    /// It failed with no plan. The last plan's timer stays, and then repeats.
    Unplanned,
}

/// Where a key stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waits {
    pub running: bool,
    pub queued: bool,
    /// When a timer, a retry or a slowed wake-up is due.
    pub due: Option<Time>,
    pub failures: u32,
    pub slowed: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct QueueStats {
    pub depth: usize,
    pub running: usize,
    pub adds: u64,
    pub retries: u64,
    pub longest_running: Duration,
    pub unfinished: Duration,
}

#[derive(Default)]
pub struct Queue {
    entries: BTreeMap<Key, Entry>,
    /// By whether it is backlog, then by ticket.
    ready: BTreeMap<(bool, u64), Key>,
    alarms: BTreeSet<(Time, Key)>,
    running: BTreeMap<Key, Time>,
    fairness: Fairness,
    tickets: u64,
    retries: u64,
}

#[derive(Default)]
struct Entry {
    /// Not empty while the key wants to run.
    causes: Vec<Cause>,
    fresh: bool,
    origin: Origin,
    place: Option<(bool, u64)>,
    ready_since: Time,
    timer: Option<Time>,
    /// The length of the last plan's timer.
    period: Option<Duration>,
    hold: Option<Hold>,
    alarm: Option<Time>,
    failures: u32,
}

#[derive(Clone, Copy)]
struct Hold {
    until: Time,
    cut_by: Origin,
}

impl Entry {
    fn want(&mut self, cause: Cause, origin: Origin) {
        self.fresh |= !cause.is_backlog();
        self.origin = self.origin.max(origin);
        if self.causes.len() < MOST_CAUSES && !self.causes.contains(&cause) {
            self.causes.push(cause);
        }
    }

    fn back_off(&mut self, slowed: Option<Duration>, now: Time) {
        let backoff = Backoff::FAILURE.after(self.failures);
        self.hold = Some(match slowed {
            Some(delay) => Hold { until: now + delay.max(backoff), cut_by: Origin::Outside },
            None => Hold { until: now + backoff, cut_by: Origin::Host },
        });
        self.failures = self.failures.saturating_add(1);
        self.want(Cause::Retry, Origin::Own);
    }
}

impl Queue {
    pub fn wake(&mut self, key: &Key, cause: Cause, origin: Origin, now: Time) {
        self.entries.entry(key.clone()).or_default().want(cause, origin);
        self.place(key, now);
    }

    /// Holds back the wake-ups that this host is about to cause for a key that waits for nothing.
    pub fn slow(&mut self, key: &Key, delay: Duration, now: Time) {
        let hold = Some(Hold { until: now + delay, cut_by: Origin::Outside });
        self.entries.entry(key.clone()).or_insert_with(|| Entry { hold, ..Entry::default() });
        self.place(key, now);
    }

    /// Corrects the origin of a wake-up that has not run yet.
    pub fn reattribute(&mut self, key: &Key, origin: Origin, now: Time) {
        if let Some(entry) = self.entries.get_mut(key).filter(|entry| !entry.causes.is_empty()) {
            entry.origin = entry.origin.max(origin);
            self.place(key, now);
        }
    }

    /// Whether the key waits for nothing but a worker.
    pub fn is_ready(&self, key: &Key) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.place.is_some())
    }

    /// Moves the keys whose time has come into the queue.
    pub fn tick(&mut self, now: Time) {
        while let Some((_, key)) = self.alarms.first().filter(|(due, _)| *due <= now).cloned() {
            self.place(&key, now);
        }
    }

    pub fn next(&mut self, now: Time) -> Option<Turn> {
        let fresh = self.ready.keys().next().filter(|(backlog, _)| !backlog).copied();
        let backlog = self.ready.range((true, 0)..).next().map(|(place, _)| *place);
        let place = if self.fairness.prefers_fresh(fresh.is_some(), backlog.is_some()) { fresh } else { backlog };
        let key = self.ready.remove(&place?)?;
        let entry = self.entries.get_mut(&key)?;
        let kept = Entry { failures: entry.failures, timer: entry.timer, period: entry.period, ..Entry::default() };
        let Entry { causes, origin, ready_since, alarm, .. } = std::mem::replace(entry, kept);
        if let Some(alarm) = alarm {
            self.alarms.remove(&(alarm, key.clone()));
        }
        self.running.insert(key.clone(), now);
        Some(Turn { key, causes, origin, waited: now.saturating_sub(ready_since) })
    }

    pub fn finish(&mut self, key: &Key, ending: Ending, now: Time) {
        self.running.remove(key);
        let entry = self.entries.entry(key.clone()).or_default();
        match ending {
            Ending::Done { timer, slowed } => {
                entry.failures = 0;
                (entry.timer, entry.period) = (timer.map(|timer| now + timer), timer);
                entry.hold = slowed.map(|delay| Hold { until: now + delay, cut_by: Origin::Outside });
            }
            Ending::Failed { timer, slowed } => {
                (entry.timer, entry.period) = (timer.map(|timer| now + timer).or(entry.timer), timer);
                entry.back_off(slowed, now);
            }
            Ending::Unplanned => {
                entry.timer = entry.timer.or(entry.period.map(|period| now + period.max(SHORTEST_PERIOD)));
                entry.back_off(None, now);
            }
        }
        self.retries += u64::from(entry.failures > 0);
        self.place(key, now);
    }

    /// Drops the wake-ups, timer and backoff of a key that does not run.
    pub fn forget(&mut self, key: &Key) {
        let Some(Entry { place, alarm, .. }) = self.entries.remove(key) else { return };
        place.map(|place| self.ready.remove(&place));
        alarm.map(|alarm| self.alarms.remove(&(alarm, key.clone())));
    }

    /// Brings `ready` and `alarms` into line with the key's entry.
    fn place(&mut self, key: &Key, now: Time) {
        let Some(entry) = self.entries.get_mut(key).filter(|_| !self.running.contains_key(key)) else { return };
        if entry.timer.take_if(|due| *due <= now).is_some() {
            // A timer is never late, but nor does it clear a key that is slowed for waking itself.
            let loops = entry.hold.take().is_some() && !entry.causes.is_empty();
            entry.want(Cause::Timer, if loops { Origin::Own } else { Origin::Outside });
        }
        entry.hold.take_if(|hold| hold.until <= now || entry.origin >= hold.cut_by);
        if !entry.causes.is_empty()
            && entry.hold.is_none()
            && entry.place.is_none_or(|(backlog, _)| backlog && entry.fresh)
        {
            self.tickets += 1;
            let place = (!entry.fresh, self.tickets);
            match entry.place.replace(place) {
                Some(old) => drop(self.ready.remove(&old)),
                None => entry.ready_since = now,
            }
            self.ready.insert(place, key.clone());
        }
        let alarm = entry.timer.into_iter().chain(entry.hold.map(|hold| hold.until)).min();
        if let Some(old) = std::mem::replace(&mut entry.alarm, alarm) {
            self.alarms.remove(&(old, key.clone()));
        }
        match alarm {
            Some(due) => drop(self.alarms.insert((due, key.clone()))),
            None if entry.causes.is_empty() => drop(self.entries.remove(key)),
            None => {}
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.alarms.first().map(|(due, _)| *due)
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    /// Every key that runs, waits or has a timer.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.entries.keys()
    }

    pub fn waits(&self, key: &Key) -> Waits {
        let Some(entry) = self.entries.get(key) else { return Waits::default() };
        let held = entry.hold.filter(|_| !entry.causes.is_empty()).map(|hold| hold.until);
        Waits {
            running: self.running.contains_key(key),
            queued: entry.place.is_some(),
            due: entry.timer.into_iter().chain(held).min(),
            failures: entry.failures,
            slowed: entry.hold.is_some_and(|hold| hold.cut_by == Origin::Outside),
        }
    }

    pub fn stats(&self, now: Time) -> QueueStats {
        let ages = || self.running.values().map(|since| now.saturating_sub(*since));
        QueueStats {
            depth: self.ready.len(),
            running: self.running.len(),
            adds: self.tickets,
            retries: self.retries,
            longest_running: ages().max().unwrap_or_default(),
            unfinished: ages().sum(),
        }
    }
}
