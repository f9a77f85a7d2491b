//! Into how many shards each controller is split. The leader writes that into its Lease, and the next one inherits it.
//!
//! The invariant: a controller's entry goes from open to closed to absent, and becomes absent only once no replica
//! works on any of its shards. Only an absent one is opened, or run whole by the leader.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

/// A map from controller to count, with 0 for a closed one.
const LAYOUTS: &str = "trimtab.dev/shards";
/// With the longest names, these and the leader's note stay within the server's 256 KiB for annotations.
pub const MOST_SHARDED: usize = 1_200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layout {
    Open(usize),
    /// The Lease may still say that it is open.
    Closing,
    /// The Lease has said so since before this moment.
    Closed(Instant),
    Vacated,
}

#[derive(Debug, Default)]
pub struct Layouts {
    entries: BTreeMap<String, Layout>,
    /// Whether the Lease should be written soon.
    pub(super) has_news: bool,
}

/// An annotation that cannot be read counts as none, for the leader and the holders of shards alike.
pub(in crate::cluster) fn counts_in(lease: &Value) -> BTreeMap<String, usize> {
    let text = lease["metadata"]["annotations"][LAYOUTS].as_str();
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

impl Layouts {
    pub(super) fn inherit(lease: &Value) -> Self {
        let entry = |(name, count)| (name, if count == 0 { Layout::Closing } else { Layout::Open(count) });
        Self { entries: counts_in(lease).into_iter().map(entry).collect(), has_news: false }
    }

    /// Returns the controllers to pass to `written`.
    pub(super) fn write(&self, lease: &mut Value) -> Vec<String> {
        let annotations = &mut lease["metadata"]["annotations"];
        if !self.is_empty() {
            let counts = BTreeMap::from_iter(self.entries.keys().map(|name| (name, self.count(name).unwrap_or(0))));
            annotations[LAYOUTS] = json!(counts).to_string().into();
        } else if let Some(annotations) = annotations.as_object_mut() {
            annotations.remove(LAYOUTS);
        }
        self.entries.iter().filter(|(_, layout)| **layout == Layout::Closing).map(|(name, _)| name.clone()).collect()
    }

    /// No holder's term outlasts `reservation`, counted from the write that closed its layout. Returns whether that
    /// has vacated any.
    pub(super) fn written(&mut self, closing: Vec<String>, reservation: Duration) -> bool {
        for name in closing {
            self.entries.insert(name, Layout::Closed(Instant::now()));
        }
        Instant::now().checked_sub(reservation).is_some_and(|moment| self.vacate(moment, |_| true))
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn contains(&self, controller: &str) -> bool {
        self.entries.contains_key(controller)
    }

    pub fn has_room_for(&self, controller: &str) -> bool {
        self.entries.len() < MOST_SHARDED || self.contains(controller)
    }

    /// `None` unless it is open.
    pub fn count(&self, controller: &str) -> Option<usize> {
        match self.entries.get(controller)? {
            Layout::Open(count) => Some(*count),
            _ => None,
        }
    }

    /// Does nothing unless it is absent. The leader must have finished the plans that it ran whole.
    pub fn open(&mut self, controller: &str, count: usize) {
        if !self.contains(controller) && self.has_room_for(controller) {
            self.entries.insert(controller.to_owned(), Layout::Open(count));
            self.has_news = true;
        }
    }

    pub fn close_unless(&mut self, is_wanted: impl Fn(&str, usize) -> bool) {
        for (name, layout) in &mut self.entries {
            if matches!(*layout, Layout::Open(count) if !is_wanted(name, count)) {
                (*layout, self.has_news) = (Layout::Closing, true);
            }
        }
    }

    pub(in crate::cluster) fn has_closed(&self) -> bool {
        self.entries.values().any(|layout| matches!(layout, Layout::Closing | Layout::Closed(_)))
    }

    /// For those that were closed by `moment`, so that no claim that is made later can be confirmed. Returns whether
    /// there were any.
    pub(in crate::cluster) fn vacate(&mut self, moment: Instant, is_unclaimed: impl Fn(&str) -> bool) -> bool {
        let mut has_vacated = false;
        for (name, layout) in &mut self.entries {
            if matches!(*layout, Layout::Closed(since) if since <= moment) && is_unclaimed(name) {
                (*layout, has_vacated) = (Layout::Vacated, true);
            }
        }
        has_vacated
    }

    /// Makes absent those that nobody works on any more. Whatever follows them must catch up with this moment.
    pub fn take_vacated(&mut self) -> Vec<String> {
        let vacated = self.entries.extract_if(.., |_, layout| *layout == Layout::Vacated);
        let vacated = Vec::from_iter(vacated.map(|(name, _)| name));
        self.has_news |= !vacated.is_empty();
        vacated
    }
}
