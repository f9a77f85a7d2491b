//! The recent past of every controller, within a fixed number of bytes: what `explain` and the status page tell.
//!
//! Every event passes through here, and few are ever asked about. So an entry is a few packed facts that cost little
//! to write, there is no index, and a question reads through a snapshot of all of them, under no lock.

mod counts;
mod entry;
mod note;
mod ring;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use counts::{FlowCounts, SourceCounts};
pub use entry::{HistoryEntry, ObjectName};
use parking_lot::Mutex;
pub use timeline::{TimelineItem, Tone};

use self::entry::EntryWriter;
use self::ring::Ring;
use super::redact::{CacheReport, ChangeKind, PassReport, ReviewReport, ReviewResult, RouteReport, Sink};
use crate::decide::RouteEnd;
use crate::manifest::{Program, Section};
use crate::model::{Kind, KindInfo};

/// Naming the changed fields is most of an entry's cost. Past this many events a second that woke nothing, or as many
/// that woke a key, their entries make room again within a minute, and the fields go unnamed.
const NAMED_PER_SECOND: u32 = 200;

pub struct History {
    dry_run: bool,
    /// For events that woke nothing, and for the others.
    naming: Mutex<[NamingBudget; 2]>,
    state: Mutex<HistoryState>,
}

struct HistoryState {
    /// Reconciles, and the events that led to them.
    work: Ring,
    /// Events that woke nothing. They are kept apart, so that a flood of them erases no reconcile.
    noise: Ring,
    counts: BTreeMap<String, FlowCounts>,
}

#[derive(Default)]
struct NamingBudget {
    second: u64,
    used: u32,
}

impl NamingBudget {
    fn take(&mut self, second: u64) -> bool {
        let used = if self.second == second { self.used.saturating_add(1) } else { 1 };
        *self = Self { second, used };
        used <= NAMED_PER_SECOND
    }
}

impl History {
    pub fn new(bytes: usize, dry_run: bool) -> Self {
        let state = HistoryState { work: Ring::new(bytes / 2), noise: Ring::new(bytes / 2), counts: BTreeMap::new() };
        Self { dry_run, naming: Mutex::default(), state: Mutex::new(state) }
    }

    pub fn snapshot(&self) -> HistorySnapshot {
        let HistoryState { work, noise, counts } = &*self.state.lock();
        HistorySnapshot {
            blocks: work.blocks().chain(noise.blocks()).collect(),
            counts: counts.clone(),
            has_forgotten: work.has_forgotten || noise.has_forgotten,
        }
    }

    pub fn retain(&self, is_loaded: impl Fn(&str) -> bool) {
        self.state.lock().counts.retain(|controller, _| is_loaded(controller));
    }

    fn keep(&self, program: &Program, entry: EntryWriter, is_work: bool, count: impl FnOnce(&mut FlowCounts)) {
        let HistoryState { work, noise, counts } = &mut *self.state.lock();
        let ring = if is_work { work } else { noise };
        ring.push(&entry.0);
        match counts.get_mut(&program.manifest.name) {
            Some(counts) => count(counts),
            None => count(counts.entry(program.manifest.name.clone()).or_default()),
        }
    }
}

impl Sink for History {
    fn wired(&self, program: &Arc<Program>, _: &dyn Fn(&Kind) -> KindInfo) {
        self.state.lock().counts.remove(&program.manifest.name);
    }

    fn changed(&self, report: &CacheReport<'_>) {
        let is_routed = report.noticed && report.source.section != Section::Reads;
        if is_routed && report.dependents.is_empty() {
            return;
        }
        self.keep(report.program, note::changed(report), !report.dependents.is_empty(), |counts| {
            let counts = counts.of(report.program, report.source);
            counts.events += u64::from(!is_routed);
            counts.ignored += u64::from(!report.noticed);
            counts.readers += report.dependents.len() as u64;
        });
    }

    fn routed(&self, report: &RouteReport<'_>) {
        let is_work = matches!(*report.end, RouteEnd::Keys(_) | RouteEnd::Failed(_)) || !report.readers.is_empty();
        let is_update = report.change.kind() == ChangeKind::Updated;
        let name_fields = is_update && self.naming.lock()[usize::from(is_work)].take(note::now().as_secs());
        let entry = note::routed(report, name_fields);
        self.keep(report.program, entry, is_work, |counts| counts.of(report.program, report.source).routed(report));
    }

    fn reviewed(&self, report: &ReviewReport<'_>) {
        let is_work = !matches!(report.result(), ReviewResult::Allowed | ReviewResult::Converted);
        self.keep(report.program, note::reviewed(report), is_work, |counts| counts.reviewed(report));
    }

    fn reconciled(&self, report: &PassReport<'_>) {
        self.keep(report.program, note::reconciled(report, self.dry_run), true, |counts| counts.reconciled(report));
    }
}

#[derive(Default)]
pub struct HistorySnapshot {
    blocks: Vec<Arc<[u8]>>,
    counts: BTreeMap<String, FlowCounts>,
    /// Whether older entries have made room.
    pub has_forgotten: bool,
}

impl HistorySnapshot {
    /// All zero until the controller has had an event.
    pub fn counts(&self, controller: &str) -> FlowCounts {
        self.counts.get(controller).cloned().unwrap_or_default()
    }

    /// Reconciles come in the order in which they ended.
    pub fn entries(&self) -> impl Iterator<Item = HistoryEntry<'_>> {
        self.blocks.iter().flat_map(|block| ring::entries(block)).filter_map(HistoryEntry::read)
    }

    /// In order of time: the subject's events and the reconciles that they led to, its own reconciles and the events
    /// that led to them, and the reconciles that wrote it. `is_key` says whether a controller's key stands for it.
    pub fn concerning<'a>(
        &'a self,
        is_subject: &dyn Fn(ObjectName) -> bool,
        is_key: &dyn Fn(&str, ObjectName) -> bool,
    ) -> Vec<HistoryEntry<'a>> {
        let is_about_it = |entry: &HistoryEntry| {
            if entry.is_reconcile() {
                is_key(entry.controller, entry.about.without_kind()) || entry.objects().any(is_subject)
            } else {
                is_subject(entry.about) || entry.keys().any(|key| is_key(entry.controller, key))
            }
        };
        // A key names only the first few of its causes, so its next reconcile after an event counts in any case.
        let woken_by = |entry: HistoryEntry<'a>| {
            entry.keys().filter(move |_| is_subject(entry.about)).map(move |key| (entry.controller, key))
        };
        let key_of = |entry: &HistoryEntry<'a>| (entry.controller, entry.about.without_kind());
        let ever_woken = BTreeSet::from_iter(self.entries().flat_map(woken_by));
        let may_count = |entry: &HistoryEntry<'a>| {
            is_about_it(entry) || entry.is_reconcile() && ever_woken.contains(&key_of(entry))
        };
        let mut entries = Vec::from_iter(self.entries().filter(may_count));
        entries.sort_by_key(|entry| entry.unix_us);
        let mut woken = BTreeSet::new();
        entries.retain(|entry| {
            woken.extend(woken_by(*entry));
            entry.is_reconcile() && woken.remove(&key_of(entry)) || is_about_it(entry)
        });
        entries
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_allowance_is_new_each_second() {
        let mut allowance = NamingBudget::default();
        for second in [7, 8] {
            assert_eq!((0..3 * NAMED_PER_SECOND).filter(|_| allowance.take(second)).count(), NAMED_PER_SECOND as usize);
        }
    }
}
