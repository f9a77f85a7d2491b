use rand::prelude::*;
use serde_json::json;

use super::*;
use crate::cache::Scope;
use crate::model::{FieldSelector, Selector};

fn pod(name: &str, uid: &str, version: u64, app: &str) -> Object {
    let (labels, version) = (json!({"app": app}), version.to_string());
    let metadata = json!({"namespace": "a", "name": name, "uid": uid, "resourceVersion": version, "labels": labels});
    Object::from_value(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})).unwrap()
}

fn web(version: u64) -> Object {
    pod("x", "first", version, "web")
}

fn key() -> Key {
    Key::parse("a/x")
}

struct Cache {
    overlay: Overlay,
    informers: Vec<Arc<Informer>>,
}

impl Cache {
    /// An informer for each selector, filled with `web(1)`.
    fn new(selectors: &[&str]) -> Self {
        let informer = |labels: &&str| {
            let (labels, field_selector) = (Selector::parse(labels).unwrap(), FieldSelector::default());
            let informer = Informer::new(Scope { kind: Kind::pod(), namespace: None, labels, field_selector });
            informer.replace(vec![web(1)], 1);
            informer
        };
        Self { overlay: Overlay::default(), informers: selectors.iter().map(informer).collect() }
    }

    fn learn(&mut self, known: Known) {
        let entry = Unechoed { known, writer: Some(key()), lists: Overlay::lists(&self.informers) };
        self.overlay.insert(&Kind::pod(), entry, Time::ZERO);
    }

    /// The versions that a list may have skipped.
    fn prune(&mut self, key: &Key) -> Vec<u64> {
        let skipped = self.overlay.prune(&self.informers, &Kind::pod(), key, true);
        skipped.iter().map(|state| state.known.object().version()).collect()
    }

    fn found(&self, labels: &str) -> Vec<u64> {
        let query = Query { labels: Selector::parse(labels).unwrap(), ..Query::default() };
        let found = self.overlay.search(&Kind::pod(), &query).run(&self.informers, &query, IndexUser::unique());
        found.iter().map(Object::version).collect()
    }

    /// The version of `a/x`, on which `get` and `find` must agree.
    fn shown(&self) -> Option<u64> {
        let got = self.overlay.get(&self.informers, &Kind::pod(), &key()).map(|object| object.version());
        assert_eq!(self.found(""), Vec::from_iter(got));
        got
    }
}

#[test]
fn a_write_is_shown_until_the_watch_passes_it() {
    let mut cache = Cache::new(&[""]);
    cache.learn(Known::Present(web(3)));
    for (event, shown, entries) in [(2, 3, 1), (3, 3, 0), (4, 4, 0)] {
        cache.informers[0].put(web(event));
        assert!(cache.prune(&key()).is_empty());
        assert_eq!((cache.shown(), cache.overlay.count()), (Some(shown), entries));
    }
}

#[test]
fn a_late_reply_takes_nothing_back() {
    let mut cache = Cache::new(&[""]);
    [5, 3].into_iter().for_each(|version| cache.learn(Known::Present(web(version))));
    assert_eq!(cache.shown(), Some(5));
    [Known::Gone(web(1)), Known::Present(web(6))].into_iter().for_each(|known| cache.learn(known));
    assert_eq!(cache.shown(), None);
}

#[test]
fn a_deletion_hides_later_versions_of_its_object_but_not_a_namesake() {
    let mut cache = Cache::new(&[""]);
    cache.learn(Known::Gone(web(1)));
    cache.informers[0].put(web(2));
    assert_eq!(cache.shown(), None);
    cache.informers[0].put(pod("x", "second", 4, "web"));
    assert_eq!(cache.shown(), Some(4));
}

#[test]
fn a_deleted_object_stays_hidden_when_a_late_watch_brings_it_back_into_the_selector() {
    let mut cache = Cache::new(&["app=web"]);
    cache.learn(Known::Gone(web(1)));
    cache.informers[0].remove(&web(2));
    cache.prune(&key());
    cache.informers[0].put(web(3));
    assert_eq!(cache.shown(), None);
    cache.overlay.tick(TOMBSTONE_TTL);
    assert_eq!(cache.shown(), Some(3), "a restored backup must not stay hidden");
}

#[test]
fn a_write_moves_its_object_between_queries_and_out_of_the_selector() {
    let mut cache = Cache::new(&["app in (web, db)"]);
    cache.learn(Known::Present(pod("x", "first", 2, "db")));
    assert_eq!((cache.found("app=web"), cache.found("app=db")), (vec![], vec![2]));
    cache.learn(Known::Present(pod("x", "first", 3, "other")));
    assert_eq!(cache.shown(), None);
}

#[test]
fn overlapping_informers_show_an_object_once_in_its_newest_state() {
    let cache = Cache::new(&["app", ""]);
    cache.informers[1].put(pod("x", "first", 2, "db"));
    assert_eq!((cache.shown(), cache.found("app=web")), (Some(2), vec![]));
}

#[test]
fn a_list_reports_each_state_that_it_skipped() {
    let mut cache = Cache::new(&[""]);
    [2, 3, 4].into_iter().for_each(|version| cache.learn(Known::Present(web(version))));
    cache.informers[0].put(web(2));
    assert!(cache.prune(&key()).is_empty());
    cache.informers[0].replace(vec![web(5)], 5);
    assert_eq!(cache.prune(&key()), [3, 4]);
}

#[test]
fn writes_during_a_long_outage_take_bounded_room() {
    let mut cache = Cache::new(&[""]);
    (2..200).for_each(|version| cache.learn(Known::Present(web(version))));
    assert_eq!(cache.overlay.relisted(&cache.informers, &Kind::pod()).len(), MOST_EARLIER + 1);
    assert_eq!(cache.shown(), Some(199));
}

#[test]
fn however_late_the_watch_own_writes_are_shown_at_once_and_leave_nothing_behind() {
    for seed in 0..100 {
        let mut dice = StdRng::seed_from_u64(seed);
        let mut cache = Cache::new(&["app=web"]);
        let mut server = BTreeMap::from([("x", web(1))]);
        let mut events = VecDeque::new();
        for version in 2..100 {
            let name = *["x", "y", "z"].choose(&mut dice).unwrap();
            if version < 50 {
                let before = server.remove(name);
                let uid = before.as_ref().map_or(version.to_string(), |before| before.uid().to_owned());
                let after = pod(name, &uid, version, ["web", "web", "db"].choose(&mut dice).unwrap());
                match before.filter(|_| dice.random_bool(0.3)) {
                    Some(last) => cache.learn(Known::Gone(last)),
                    None => cache.learn(Known::Present(server.entry(name).or_insert(after.clone()).clone())),
                }
                events.push_back((server.contains_key(name) && cache.informers[0].scope.matches(&after), after));
            }
            if let Some((is_selected, object)) = events.pop_front_if(|_| version >= 50 || dice.random()) {
                if is_selected {
                    cache.informers[0].put(object.clone())
                } else {
                    cache.informers[0].remove(&object)
                }
                cache.prune(object.key());
            }
            let selected = server.values().filter(|object| cache.informers[0].scope.matches(object));
            assert_eq!(cache.found(""), selected.map(Object::version).collect::<Vec<_>>(), "seed {seed}");
        }
        assert_eq!(cache.overlay.count(), 0, "seed {seed}");
    }
}

#[test]
fn a_restored_backup_undoes_writes_and_deletions_that_no_watch_had_brought() {
    struct Relister(parking_lot::Mutex<Cache>);
    impl crate::cache::EventHandler for Relister {
        fn changed(&self, _: &crate::model::Change, _: crate::cache::Origin) {}
        fn relisted(&self) {
            let Cache { overlay, informers } = &mut *self.0.lock();
            assert_eq!(overlay.relisted(informers, &Kind::pod()).len(), 1, "its writer is told");
        }
    }
    for known in [Known::Present(web(9)), Known::Gone(web(9))] {
        let mut cache = Cache::new(&[""]);
        let informer = cache.informers[0].clone();
        informer.put(web(8));
        cache.learn(known);
        let relister = Arc::new(Relister(cache.into()));
        let _subscription = informer.subscribe(relister.clone());
        informer.replace(vec![web(2)], 3);
        assert_eq!(relister.0.lock().shown(), Some(2));
    }
}
