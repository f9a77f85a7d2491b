//! The events that each key's reconciler has yet to hear of, where it asks for that.
//!
//! An event is kept from when it is routed until a call that was handed it has its plan applied. A batch is complete
//! if every change since the last one is in it or in a later one. Otherwise there is a gap: the host has started or
//! listed, or has had to drop events. The reconciler then has only the present state to go by, and the cache runs ahead
//! of routing. So an event whose state such a call has read is dropped, or it would be counted twice.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;

use crate::decide::{ChangeBatch, Read, RoutedChange};
use crate::model::{Key, Object, digest, limits};

#[derive(Default)]
pub struct ChangeJournal {
    keys: HashMap<Key, KeyJournal>,
    /// The weight of all keys' events.
    kept: usize,
    /// All keys with more events than a call is handed, of which there are few, and some that had.
    long: BTreeSet<Key>,
}

#[derive(Default)]
struct KeyJournal {
    events: VecDeque<RoutedChange>,
    /// No gap has opened since the last batch was taken.
    is_continuous: bool,
    /// The last batch had a gap, and no plan has been applied since.
    has_open_gap: bool,
    /// What the last call with a gap read: digests of UIDs in order, each with its version.
    read: Vec<(u64, u64)>,
}

fn was_read(states: &[(u64, u64)], event: &RoutedChange) -> bool {
    let Some(after) = event.change.after() else { return false };
    let (uid, version) = (digest(after.uid()), after.version());
    let first_as_new = states.partition_point(|state| *state < (uid, version));
    version != 0 && states.get(first_as_new).is_some_and(|(read, _)| *read == uid)
}

fn is_long(journal: &KeyJournal) -> bool {
    journal.events.len() > limits::CHANGES_PER_CALL
}

/// An event keeps two states of its object in memory, so a large one counts as several.
fn weight(event: &RoutedChange) -> usize {
    size(event).div_ceil(2048)
}

fn size(event: &RoutedChange) -> usize {
    event.contents().into_iter().flatten().map(str::len).sum()
}

impl ChangeJournal {
    pub fn push(&mut self, key: &Key, event: RoutedChange) {
        if self.kept >= limits::CHANGES_KEPT {
            self.make_room_for(key);
        }
        let journal = self.keys.entry(key.clone()).or_default();
        if self.kept >= limits::CHANGES_KEPT {
            journal.is_continuous = false;
        } else if !was_read(&journal.read, &event) {
            self.kept += weight(&event);
            journal.events.push_back(event);
            if journal.events.len() == limits::CHANGES_PER_CALL + 1 {
                self.long.retain(|key| self.keys.get(key).is_some_and(is_long));
                self.long.insert(key.clone());
            }
        }
    }

    /// A key that keeps failing must not cost the others their events, so it loses those that no call has in hand.
    fn make_room_for(&mut self, key: &Key) {
        if self.keys.get(key).is_some_and(is_long) {
            return;
        }
        let longest = self.long.iter().max_by_key(|key| self.keys.get(*key).map(|journal| journal.events.len()));
        if let Some(longest) = longest.and_then(|key| self.keys.get_mut(key)).filter(|journal| is_long(journal)) {
            self.kept -= longest.events.split_off(limits::CHANGES_PER_CALL).iter().map(weight).sum::<usize>();
            longest.is_continuous = false;
        }
    }

    pub fn note_gap(&mut self, key: &Key) {
        if let Some(journal) = self.keys.get_mut(key) {
            journal.is_continuous = false;
        }
    }

    pub fn note_gap_for_all(&mut self) {
        for journal in self.keys.values_mut() {
            journal.is_continuous = false;
        }
    }

    /// After a list. A server that was restored from a backup counts from lower down.
    pub fn forget_versions(&mut self) {
        for journal in self.keys.values_mut() {
            journal.read = Vec::new();
        }
    }

    /// The oldest events. They stay until `acknowledge`.
    pub fn batch(&mut self, key: &Key) -> ChangeBatch {
        let journal = self.keys.entry(key.clone()).or_default();
        journal.has_open_gap |= !std::mem::replace(&mut journal.is_continuous, true);
        let (mut events, mut bytes) = (Vec::new(), 0);
        for event in journal.events.iter().take(limits::CHANGES_PER_CALL) {
            events.push(event.clone());
            bytes += size(event);
            if bytes >= limits::PAGE_BYTES {
                break;
            }
        }
        ChangeBatch { events, complete: !journal.has_open_gap }
    }

    /// The plan of the call that had this batch is applied. `reads` are those of the kinds that have events here.
    /// Returns the next event, if one waits.
    pub fn acknowledge<'a>(
        &mut self,
        key: &Key,
        batch: &ChangeBatch,
        reads: impl IntoIterator<Item = &'a Read>,
    ) -> Option<&RoutedChange> {
        let journal = self.keys.get_mut(key)?;
        self.kept -= journal.events.drain(..batch.events.len()).map(|event| weight(&event)).sum::<usize>();
        if std::mem::take(&mut journal.has_open_gap) {
            journal.read.clear();
            for read in reads {
                let states = read.objects().iter().map(|object: &Object| (digest(object.uid()), object.version()));
                journal.read.extend(states);
            }
            journal.read.sort_unstable();
            journal.read.shrink_to_fit();
            journal.events.retain(|event| {
                let is_known = was_read(&journal.read, event);
                if is_known {
                    self.kept -= weight(event);
                }
                !is_known
            });
        }
        journal.events.shrink_to(2 * journal.events.len());
        journal.events.front()
    }

    pub fn forget(&mut self, key: &Key) {
        if let Some(journal) = self.keys.remove(key) {
            self.kept -= journal.events.iter().map(weight).sum::<usize>();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Change, Kind};

    fn pod(version: u64) -> Object {
        let metadata = json!({"name": "a", "uid": "u", "resourceVersion": version.to_string()});
        Object::from_value(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})).unwrap()
    }

    fn key() -> Key {
        Key::parse("a/owner")
    }

    fn push(journal: &mut ChangeJournal, versions: impl IntoIterator<Item = u64>) {
        for version in versions {
            journal.push(&key(), RoutedChange { kind: Kind::pod(), change: Change::Created(pod(version)) });
        }
    }

    /// One reconcile that reads this version, and succeeds. Returns what it was handed.
    fn reconcile(journal: &mut ChangeJournal, read: Option<u64>) -> (Vec<u64>, bool) {
        let batch = journal.batch(&key());
        journal.acknowledge(&key(), &batch, &[Read::Get { kind: Kind::pod(), key: key(), object: read.map(pod) }]);
        (batch.events.iter().map(|event| event.change.object().version()).collect(), batch.complete)
    }

    #[test]
    fn events_and_a_gap_stay_until_a_plan_is_applied() {
        let mut journal = ChangeJournal::default();
        push(&mut journal, [1, 2]);
        let failed = journal.batch(&key());
        assert_eq!(journal.batch(&key()), failed);
        assert_eq!(reconcile(&mut journal, None), (vec![1, 2], false));
        assert_eq!(reconcile(&mut journal, None), (vec![], true));
    }

    #[test]
    fn what_comes_during_a_call_is_for_the_next() {
        let mut journal = ChangeJournal::default();
        let batch = journal.batch(&key());
        push(&mut journal, [1]);
        journal.note_gap(&key());
        assert!(journal.acknowledge(&key(), &batch, &[]).is_some());
        assert_eq!(reconcile(&mut journal, None), (vec![1], false));
    }

    #[test]
    fn only_a_call_with_a_gap_stands_in_for_the_events_that_it_has_read() {
        let mut journal = ChangeJournal::default();
        reconcile(&mut journal, Some(5));
        push(&mut journal, [5, 6]);
        assert_eq!(reconcile(&mut journal, Some(7)), (vec![6], true));
        push(&mut journal, [7]);
        assert_eq!(reconcile(&mut journal, None), (vec![7], true));
    }

    #[test]
    fn an_older_event_of_an_object_that_the_call_did_not_read_is_still_told() {
        let mut journal = ChangeJournal::default();
        reconcile(&mut journal, Some(9));
        let metadata = json!({"name": "b", "uid": "other", "resourceVersion": "4"});
        let other = Object::from_value(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})).unwrap();
        journal.push(&key(), RoutedChange { kind: Kind::pod(), change: Change::Created(other) });
        assert_eq!(reconcile(&mut journal, None), (vec![4], true));
    }

    #[test]
    fn a_key_that_never_succeeds_costs_no_other_its_events() {
        let mut journal = ChangeJournal::default();
        reconcile(&mut journal, None);
        let (failing, event) =
            (Key::parse("a/failing"), RoutedChange { kind: Kind::pod(), change: Change::Created(pod(1)) });
        for _ in 0..limits::CHANGES_KEPT {
            journal.push(&failing, event.clone());
        }
        push(&mut journal, [2]);
        assert_eq!(reconcile(&mut journal, None), (vec![2], true));
        assert_eq!(journal.kept, limits::CHANGES_PER_CALL);
    }

    /// A creation whose text has so many bytes.
    fn event_of(bytes: usize) -> RoutedChange {
        let with = |text: String| {
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": text});
            RoutedChange { kind: Kind::pod(), change: Change::Created(Object::from_value(&pod).unwrap()) }
        };
        with("a".repeat(bytes - size(&with(String::new()))))
    }

    #[test]
    fn a_batch_ends_at_a_thousand_changes_or_a_full_page() {
        for (pushed, bytes, handed) in
            [(1_000, 100, 1_000), (1_001, 100, 1_000), (3, (1 << 20) - 1, 2), (3, 1 << 20, 1)]
        {
            let (mut journal, event) = (ChangeJournal::default(), event_of(bytes));
            for _ in 0..pushed {
                journal.push(&key(), event.clone());
            }
            assert_eq!(journal.batch(&key()).events.len(), handed);
        }
    }

    #[test]
    fn so_many_changes_are_kept_and_a_large_one_counts_as_several() {
        for (bytes, most) in [(2048, 200_000), (2049, 100_000)] {
            let (mut journal, event) = (ChangeJournal::default(), event_of(bytes));
            reconcile(&mut journal, None);
            for _ in 0..most {
                journal.push(&key(), event.clone());
            }
            assert!(journal.batch(&key()).complete);
            journal.push(&key(), event);
            assert!(!journal.batch(&key()).complete);
        }
    }

    #[test]
    fn a_flood_comes_in_batches_and_past_the_limit_leaves_a_gap() {
        let mut journal = ChangeJournal::default();
        reconcile(&mut journal, None);
        let event = RoutedChange { kind: Kind::pod(), change: Change::Created(pod(1)) };
        for _ in 0..=limits::CHANGES_KEPT {
            journal.push(&key(), event.clone());
        }
        let (handed, complete) = reconcile(&mut journal, None);
        assert_eq!((handed.len(), complete), (limits::CHANGES_PER_CALL, false));
        assert_eq!(journal.kept, limits::CHANGES_KEPT - limits::CHANGES_PER_CALL);
        journal.forget(&key());
        assert_eq!(journal.kept, 0);
    }
}
