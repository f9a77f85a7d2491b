use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::*;
use crate::model::QueryText;

/// Rebuilds the store from nothing but what it hears.
#[derive(Default)]
struct Mirror(Mutex<BTreeMap<Key, Object>>);

impl EventHandler for Mirror {
    fn changed(&self, change: &Change, _: Origin) {
        let (mut objects, key) = (self.0.lock(), change.object().key().clone());
        assert_eq!(objects.remove(&key).as_ref().map(Object::content), change.before().map(Object::content));
        objects.extend(change.after().map(|after| (key, after.clone())));
    }
}

fn informer() -> Arc<Informer> {
    let (labels, field_selector) = Default::default();
    Informer::new(Scope { kind: Kind::pod(), namespace: None, labels, field_selector })
}

fn pod(name: usize, version: u64, random: &mut StdRng) -> Object {
    let mut pick = || ["a", "b"][random.random_range(0..2)];
    let metadata = json!({
        "namespace": (["a", "b"][name % 2]), "name": name.to_string(), "uid": format!("{name}{}", pick()),
        "resourceVersion": version.to_string(), "labels": {pick(): pick()},
        "ownerReferences": [{"uid": pick(), "kind": pick()}, {"uid": pick()}],
    });
    Object::from_value(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})).unwrap()
}

#[test]
fn indexes_and_listeners_agree_with_the_store_after_any_history() {
    let (informer, mirror, mut random) = (informer(), Arc::new(Mirror::default()), StdRng::seed_from_u64(1));
    let _subscription = informer.subscribe(mirror.clone());
    let user = IndexUser::unique();
    for version in 1..2000 {
        let object = pod(random.random_range(0..12), version, &mut random);
        match random.random_range(0..10) {
            0 => informer
                .replace((version as usize % 8..10).map(|name| pod(name, version, &mut random)).collect(), version),
            1..4 => informer.remove(&object),
            _ => informer.put(object),
        }
        let mut maybe = |text: &str| random.random_bool(0.5).then(|| text.to_owned());
        let text = QueryText {
            namespace: maybe("a"),
            labels: maybe("a=b"),
            owner_uid: maybe("b"),
            owner_kind: maybe("a"),
            name_prefix: maybe("1"),
            numbered: maybe("").is_some(),
            fields: Vec::new(),
        };
        let (query, heard) = (Query::parse(&text).unwrap(), mirror.0.lock());
        let wanted: Vec<_> = heard.values().filter(|object| query.matches(object)).map(Object::content).collect();
        assert_eq!(informer.find(&query, user).iter().map(Object::content).collect::<Vec<_>>(), wanted);
        assert_eq!(informer.store().bytes(), heard.values().map(|object| object.content().len()).sum::<usize>());
    }
}

#[test]
fn an_older_state_neither_replaces_nor_removes_a_newer() {
    let (informer, mut random) = (informer(), StdRng::seed_from_u64(1));
    informer.put(pod(0, 7, &mut random));
    informer.put(pod(0, 6, &mut random));
    informer.remove(&pod(0, 5, &mut random));
    assert_eq!(informer.store().objects().map(Object::version).collect::<Vec<_>>(), [7]);
}

fn labelled(labels: &str) -> Query {
    Query { labels: Selector::parse(labels).unwrap(), ..Query::default() }
}

fn contents(objects: &[Object]) -> Vec<&str> {
    objects.iter().map(Object::content).collect()
}

/// The test itself writes to the store, which would hang if the scan held its lock.
#[test]
fn a_scan_lets_the_watch_go_on_and_still_shows_one_moment() {
    let (informer, random) = (informer(), RefCell::new(StdRng::seed_from_u64(1)));
    let (version, query, user) = (Cell::new(1), labelled("a=b"), IndexUser::unique());
    let list = || (0..1000).map(|name| pod(name, version.get(), &mut random.borrow_mut())).collect();
    informer.replace(list(), 1);
    let churn = || {
        version.set(version.get() + 1);
        let name = random.borrow_mut().random_range(0..1200);
        let object = pod(name, version.get(), &mut random.borrow_mut());
        match version.get() % 300 {
            0 => informer.replace(list(), version.get()),
            1..100 => informer.remove(&object),
            _ => informer.put(object),
        }
    };
    let (shape, term) = Shape::of(&query);
    assert!(informer.provide_index(&shape, user));

    for span in [Span::Keys(None), Span::Term(&shape, term, user)] {
        let at_first: Vec<_> = informer.store().objects().filter(|object| query.matches(object)).cloned().collect();
        let (found, _) = scan(&informer.store, &span, |object| {
            churn();
            query.matches(object)
        });
        assert!(at_first.len() > 128, "it takes several chunks");
        assert_eq!(contents(&found), contents(&at_first));
    }
}

#[test]
fn an_index_that_is_built_while_the_store_changes_misses_nothing() {
    let (informer, mut random) = (informer(), StdRng::seed_from_u64(1));
    informer.replace((0..500).map(|name| pod(name, 1, &mut random)).collect(), 1);
    let (query, mut version) = (labelled("a=b"), 1);
    for _ in 0..10 {
        let user = IndexUser::unique();
        std::thread::scope(|threads| {
            let search = threads.spawn(|| informer.find(&query, user));
            while !search.is_finished() {
                version += 1;
                informer.put(pod(version as usize % 500, version, &mut random));
            }
        });
        assert_eq!(contents(&informer.find(&query, user)), contents(&informer.select(|object| query.matches(object))));
        informer.release_indexes(user);
    }
}

#[test]
fn indexes_are_bounded_shared_out_and_freed_with_their_last_user() {
    let (informer, [greedy, modest]) = (informer(), [(); 2].map(|()| IndexUser::unique()));
    informer.put(pod(0, 1, &mut StdRng::seed_from_u64(1)));
    let ask = |user, names: std::ops::Range<u32>| {
        for name in names {
            assert!(informer.find(&labelled(&format!("label-{name}=a")), user).is_empty());
        }
        informer.store().index_count()
    };
    assert_eq!(ask(greedy, 0..100), 32);
    assert_eq!(ask(modest, 100..200), 35);
    assert_eq!(ask(modest, 0..1), 35);
    informer.release_indexes(greedy);
    assert_eq!(informer.store().index_count(), 4);
    informer.release_indexes(modest);
    assert_eq!(informer.store().index_count(), 0);
}

#[test]
fn at_a_list_content_decides_even_under_one_version() {
    let (informer, mirror) = (informer(), Arc::new(Mirror::default()));
    let _subscription = informer.subscribe(mirror.clone());
    let sized = |size: u32| {
        let metadata = json!({"name": "a", "uid": "u", "resourceVersion": "1"});
        vec![
            Object::from_value(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "size": size}))
                .unwrap(),
        ]
    };
    let heard = || mirror.0.lock().values().cloned().collect::<Vec<_>>();
    for size in [1, 2] {
        informer.replace(sized(size), 1);
        assert_eq!(contents(&heard()), contents(&sized(size)));
    }
    informer.replace_recut(sized(3), 1, |_| false);
    assert_eq!(contents(&heard()), contents(&sized(2)));
}
