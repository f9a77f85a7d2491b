//! The recent past of every controller, within a fixed number of bytes: what `explain` and the status page tell.
//!
//! Every event passes through here, so an entry is a few packed facts, and a question reads through all of them.

mod counts;
mod entry;
mod note;
mod ring;
mod story;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use counts::{Counts, SourceCounts};
pub use entry::{Entry, Name, Tag};
pub use note::terms;
use parking_lot::Mutex;
pub use story::{Episode, Line, span};

use self::entry::Draft;
use self::ring::Ring;
use crate::controller::{Changed, Observer, Reconciled, Routed};
use crate::decide::RouteEnd;
use crate::manifest::{Program, Section};
use crate::model::{Change, Kind, KindInfo};

/// Naming the changed fields is most of an entry's cost. Past this many events a second that woke nothing, their
/// entries make room again within seconds, and the fields go unnamed.
const NAMED_PER_SECOND: u32 = 200;

pub struct History {
    dry_run: bool,
    naming: Mutex<Allowance>,
    kept: Mutex<Kept>,
}

struct Kept {
    /// Reconciles, and the events that led to them.
    work: Ring,
    /// Events that woke nothing. They are kept apart, so that a flood of them erases no reconcile.
    noise: Ring,
    counts: BTreeMap<String, Counts>,
}

#[derive(Default)]
struct Allowance {
    second: u64,
    used: u32,
}

impl Allowance {
    fn take(&mut self, second: u64) -> bool {
        let used = if self.second == second { self.used.saturating_add(1) } else { 1 };
        *self = Self { second, used };
        used <= NAMED_PER_SECOND
    }
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl History {
    pub fn new(bytes: usize, dry_run: bool) -> Self {
        let kept = Kept { work: Ring::new(bytes / 2), noise: Ring::new(bytes / 2), counts: BTreeMap::new() };
        Self { dry_run, naming: Mutex::default(), kept: Mutex::new(kept) }
    }

    pub fn counts(&self, controller: &str) -> Counts {
        self.kept.lock().counts.get(controller).cloned().unwrap_or_default()
    }

    pub fn past(&self) -> Past {
        let Kept { work, noise, .. } = &*self.kept.lock();
        Past {
            blocks: work.blocks().chain(noise.blocks()).collect(),
            has_forgotten: work.has_forgotten || noise.has_forgotten,
        }
    }

    fn keep(&self, program: &Program, draft: Draft, is_work: bool, count: impl FnOnce(&mut Counts)) {
        let Kept { work, noise, counts } = &mut *self.kept.lock();
        let ring = if is_work { work } else { noise };
        ring.push(&draft.0);
        match counts.get_mut(&program.manifest.name) {
            Some(counts) => count(counts),
            None => count(counts.entry(program.manifest.name.clone()).or_default()),
        }
    }
}

fn draft(program: &Program, ago: Duration, write: impl FnOnce(&mut Draft)) -> Draft {
    let mut draft = Draft::new(now().saturating_sub(ago).as_micros() as u64, &program.manifest.name);
    write(&mut draft);
    draft
}

impl Observer for History {
    fn wired(&self, program: &Arc<Program>, _: &dyn Fn(&Kind) -> KindInfo) {
        self.kept.lock().counts.remove(&program.manifest.name);
    }

    fn changed(&self, report: &Changed<'_>) {
        let is_routed = report.noticed && report.source.section != Section::Reads;
        if is_routed && report.dependents.is_empty() {
            return;
        }
        let draft = draft(report.program, Duration::ZERO, |draft| draft.changed(report));
        self.keep(report.program, draft, !report.dependents.is_empty(), |counts| {
            let counts = counts.of(report.program, report.source);
            counts.events += u64::from(!is_routed);
            counts.ignored += u64::from(!report.noticed);
            counts.readers += report.dependents.len() as u64;
        });
    }

    fn routed(&self, report: &Routed<'_>) {
        let is_work = matches!(report.route.end, RouteEnd::Keys(_) | RouteEnd::Failed(_));
        let is_update = matches!(report.change, Change::Updated(..));
        let name_fields = is_work || is_update && self.naming.lock().take(now().as_secs());
        let draft = draft(report.program, Duration::ZERO, |draft| draft.routed(report, name_fields));
        self.keep(report.program, draft, is_work, |counts| {
            counts.of(report.program, report.source).routed(report.source, report.route)
        });
    }

    fn reconciled(&self, report: &Reconciled<'_>) {
        let draft = draft(report.program, report.took, |draft| draft.reconciled(report, self.dry_run));
        self.keep(report.program, draft, true, |counts| counts.reconciled(report.pass));
    }
}

/// The history at one moment.
#[derive(Default)]
pub struct Past {
    blocks: Vec<Arc<[u8]>>,
    /// Whether older entries have made room.
    pub has_forgotten: bool,
}

impl Past {
    /// Reconciles come in the order in which they ended.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.blocks.iter().flat_map(|block| ring::entries(block)).filter_map(Entry::read)
    }

    /// In order of time: the subject's events and the reconciles that they led to, its own reconciles and the events
    /// that led to them, and the reconciles that wrote it. `is_key` says whether a controller's key stands for it.
    pub fn concerning<'a>(
        &'a self,
        is_subject: &dyn Fn(Name) -> bool,
        is_key: &dyn Fn(&str, Name) -> bool,
    ) -> Vec<Entry<'a>> {
        let is_reconcile = |entry: &Entry| entry.head.tag == Tag::Reconciled;
        let is_about_it = |entry: &Entry| {
            if is_reconcile(entry) {
                let mut facts = entry.facts().filter(|fact| !matches!(fact.tag, Tag::Read | Tag::Suppressed));
                is_key(entry.controller, entry.head.about.without_kind()) || facts.any(|fact| is_subject(fact.about))
            } else {
                is_subject(entry.head.about) || entry.keys().any(|key| is_key(entry.controller, key))
            }
        };
        // A key names only the first few of its causes, so its next reconcile after an event counts in any case.
        let woken_by = |entry: Entry<'a>| {
            entry.keys().filter(move |_| is_subject(entry.head.about)).map(move |key| (entry.controller, key))
        };
        let key_of = |entry: &Entry<'a>| (entry.controller, entry.head.about.without_kind());
        let ever_woken = BTreeSet::from_iter(self.entries().flat_map(woken_by));
        let may_count =
            |entry: &Entry<'a>| is_about_it(entry) || is_reconcile(entry) && ever_woken.contains(&key_of(entry));
        let mut entries = Vec::from_iter(self.entries().filter(may_count));
        entries.sort_by_key(|entry| entry.unix_us);
        let mut woken = BTreeSet::new();
        entries.retain(|entry| {
            woken.extend(woken_by(*entry));
            is_reconcile(entry) && woken.remove(&key_of(entry)) || is_about_it(entry)
        });
        entries
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_allowance_is_new_each_second() {
        let mut allowance = Allowance::default();
        for second in [7, 8] {
            assert_eq!((0..3 * NAMED_PER_SECOND).filter(|_| allowance.take(second)).count(), NAMED_PER_SECOND as usize);
        }
    }
}
