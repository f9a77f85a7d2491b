use rand::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::model::QueryText;

fn pod(key: &str, metadata: Value, spec: Value) -> Object {
    let key = Key::parse(key);
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    json_patch::merge(&mut pod, &json!({"metadata": {"namespace": key.namespace(), "name": key.name(), "uid": "u"}}));
    Object::from_value(&pod).unwrap()
}

fn query(text: Value) -> Query {
    Query::parse(&serde_json::from_value::<QueryText>(text).unwrap()).unwrap()
}

fn woken(dependents: &Dependents<u32>, change: Change) -> Vec<u32> {
    dependents.woken_by(&Kind::pod(), &change, &Fields::parse(["spec.node"]).unwrap()).into_iter().collect()
}

/// How many reads the object's arrival goes through, one by one.
fn looked_at(dependents: &Dependents<u32>, object: &Object) -> usize {
    let (_, terms) = dependents.terms(&Kind::pod(), &Change::Created(object.clone()));
    terms.iter().flat_map(|term| under(&dependents.plain, *term)).count() + dependents.sieve.looked_at(&terms, object)
}

#[test]
fn a_miss_is_a_dependency() {
    let mut dependents = Dependents::default();
    dependents.add_get(&1, &Kind::pod(), &Key::parse("a/x"));
    dependents.add_get(&2, &Kind::pod(), &Key::parse("b/x"));
    dependents.add_get(&3, &Kind::service(), &Key::parse("a/x"));
    assert_eq!(woken(&dependents, Change::Created(pod("a/x", json!({}), json!({})))), [1]);
}

#[test]
fn only_a_change_of_a_needed_field_wakes_a_reader() {
    let mut dependents = Dependents::default();
    dependents.add_get(&1, &Kind::pod(), &Key::parse("a/x"));
    let to = |spec| Change::Updated(pod("a/x", json!({}), json!({"node": "n"})), pod("a/x", json!({}), spec));
    assert!(woken(&dependents, to(json!({"node": "n", "image": "new"}))).is_empty());
    assert_eq!(woken(&dependents, to(json!({"node": "m"}))), [1]);
}

#[test]
fn an_event_looks_only_at_the_readers_that_it_wakes() {
    let mut dependents = Dependents::default();
    for id in 0..500 {
        dependents.add_get(&id, &Kind::pod(), &Key::new(Some("a"), &format!("pod-{id}")));
        for text in [
            json!({"namespace": format!("space-{id}")}),
            json!({"ownerUid": format!("owner-{id}")}),
            json!({"namespace": "a", "labels": format!("app=app-{id},tier!=test")}),
            json!({"namespace": "a", "labels": format!("app in (app-{id}, canary-{id})")}),
            json!({"fields": [["spec.node", format!("node-{id}")]]}),
        ] {
            dependents.add_find(&id, &[&Kind::pod()], &query(text));
        }
    }
    let metadata = json!({"labels": {"app": "app-2"}, "ownerReferences": [{"uid": "owner-3"}, {"uid": "owner-4"}]});
    let object = pod("a/pod-1", metadata, json!({"node": "node-5"}));
    assert_eq!(looked_at(&dependents, &object), 6);
    assert_eq!(woken(&dependents, Change::Created(object)), [1, 2, 3, 4, 5]);
}

#[test]
fn a_question_to_several_kinds_is_kept_once_and_wakes_for_each_of_them_alone() {
    let (mut dependents, kinds) = (Dependents::default(), [Kind::pod(), Kind::service(), Kind::new("v1", "Secret")]);
    for id in 0..3 {
        dependents.add_find(&id, &[&kinds[0], &kinds[1]], &query(json!({"ownerUid": "o"})));
    }
    assert_eq!(dependents.plain.len(), 3);
    let child = Change::Created(pod("a/x", json!({"ownerReferences": [{"uid": "o"}]}), json!({})));
    let others = kinds.map(|kind| Vec::from_iter(dependents.others_woken_by(&kind, &child, &Fields::All, &[1])));
    assert_eq!(others, [vec![0, 2], vec![0, 2], vec![]]);
}

#[test]
fn a_numbered_name_reaches_its_own_reader_alone_whatever_the_selectors() {
    let mut dependents = Dependents::default();
    for id in 0..1000 {
        let (prefix, labels) = (format!("data-db{id}-"), format!("!own-{id},shared in (a,b)"));
        let text = json!({"namespace": "a", "namePrefix": prefix, "numbered": true, "labels": labels});
        dependents.add_find(&id, &[&Kind::pod()], &query(text));
    }
    let named = |key| pod(key, json!({"labels": {"shared": "a"}}), json!({}));
    assert_eq!((dependents.slots.len(), looked_at(&dependents, &named("a/data-db7-17"))), (3, 1));
    assert_eq!(woken(&dependents, Change::Created(named("a/data-db7-17"))), [7]);
    assert!(woken(&dependents, Change::Created(named("a/data-db7-internal-0"))).is_empty());
}

#[test]
fn readers_that_differ_by_more_than_equalities_are_not_looked_at_one_by_one() {
    let others = (0..20).map(|number| format!("other-{number}")).collect::<Vec<_>>().join(",");
    // All but reader 7 pass the object by.
    type Labels<'a> = &'a dyn Fn(u32, &str) -> String;
    let selectors: [Labels<'_>; 6] = [
        &|id, app| format!("app!={app},tier!=tier-{id}"),
        &|id, app| format!("app notin ({app},app-{id})"),
        &|id, _| format!("app,own-{id}"),
        &|id, _| format!("app=web,!not-{id},own-{id}"),
        &|id, _| format!("tier in (tier-{id}-a,{others})"),
        &|id, _| format!("own-{id}=yes"),
    ];
    let object = pod("a/x", json!({"labels": {"app": "web", "own-7": "yes", "tier": "tier-7-a"}}), json!({}));
    for selector in selectors {
        let mut dependents = Dependents::default();
        for id in (0..1000).rev() {
            let labels = selector(id, if id == 7 { "db" } else { "web" });
            dependents.add_find(&id, &[&Kind::pod()], &query(json!({"namespace": "a", "labels": labels})));
        }
        assert!(dependents.slots.len() <= MOST_SHAPES + 1);
        assert_eq!(looked_at(&dependents, &object), 1, "{}", selector(0, "web"));
        assert_eq!(woken(&dependents, Change::Created(object.clone())), [7]);
    }
}

#[test]
fn past_every_bound_no_reader_is_missed_and_all_is_freed_in_the_end() {
    let mut dependents = Dependents::default();
    for number in 0..MOST_WEIGHT {
        dependents.add_find(&0, &[&Kind::pod()], &query(json!({"labels": format!("own-{number}")})));
        dependents.add_find(&(1 + number as u32), &[&Kind::pod()], &query(json!({"labels": format!("rank>{number}")})));
    }
    let labelled = |labels| pod("a/x", json!({"labels": labels}), json!({}));
    let last = MOST_WEIGHT - 1;
    let before = labelled(json!({"rank": last.to_string()}));
    let after = labelled(json!({"rank": MOST_WEIGHT.to_string(), format!("own-{last}"): ""}));
    let ids = woken(&dependents, Change::Updated(before, after));
    assert!(ids.contains(&0) && ids.contains(&(MOST_WEIGHT as u32)) && !ids.contains(&1));

    dependents.forget(&0);
    assert!(!dependents.forgotten.is_empty(), "one step takes out only some");
    assert!(woken(&dependents, Change::Created(labelled(json!({format!("own-{last}"): ""})))).is_empty());
    (1..=MOST_WEIGHT as u32).for_each(|id| dependents.forget(&id));
    assert!(dependents.forgotten.is_empty() && dependents.vague.is_empty() && dependents.sieve.is_empty());
}

#[test]
fn exactly_those_are_woken_whose_answer_would_differ() {
    fn any(dice: &mut StdRng, choices: &[&'static str]) -> &'static str {
        choices.choose(dice).unwrap()
    }
    let plain = ["", "app=a", "app=b", "app!=a", "app in (a,b)", "app in (b,c),tier=a", "tier", "!tier,app=c"];
    let odd = ["app notin (a,b),!other", "app=a,app=b", "rank>1", "rank<2,tier", "app,app in (a,b),rank,rank>0,tier"];
    let selectors = [&plain[..], &odd].concat();
    let (pods, services) = (Kind::pod(), Kind::service());
    let kind_lists = [vec![&pods], vec![&services, &pods], vec![&services]];
    for seed in 0..100 {
        let dice = &mut StdRng::seed_from_u64(seed);
        let (mut dependents, mut asked) = (Dependents::default(), Vec::<(u32, Query)>::new());
        for _ in 0..50 {
            let id = dice.random_range(0..8);
            if dice.random_bool(0.3) {
                dependents.forget(&id);
                asked.retain(|(other, _)| *other != id);
            } else {
                let query = query(json!({
                    "namespace": any(dice, &["", "a", "b"]),
                    "labels": any(dice, &selectors),
                    "ownerUid": dice.random_bool(0.3).then(|| any(dice, &["o", "p"])),
                    "ownerKind": dice.random_bool(0.3).then(|| any(dice, &["Job", "Pod"])),
                    "namePrefix": any(dice, &["", "", "x", "x-", "x-1"]),
                    "numbered": dice.random_bool(0.3),
                    "fields": Vec::from_iter(dice.random_bool(0.3).then(|| ["spec.node", any(dice, &["m", "n"])])),
                }));
                let kinds = kind_lists.choose(dice).unwrap();
                dependents.add_find(&id, kinds, &query);
                if kinds.contains(&&pods) {
                    asked.push((id, query));
                }
            }
            let key = any(dice, &["a/x", "b/x", "a/x-1", "a/x-12", "a/x-y-1"]);
            let [before, after] = [(); 2].map(|()| {
                let (app, rank) = (any(dice, &["a", "b", "c"]), any(dice, &["1", "2"]));
                let labels = json!({"app": app, "rank": rank, any(dice, &["tier", "other"]): "a"});
                let owner = json!({"uid": any(dice, &["o", "p"]), "kind": any(dice, &["Job", "Pod"])});
                let metadata = json!({"labels": labels, "ownerReferences": [owner]});
                let object = pod(key, metadata, json!({"node": any(dice, &["m", "n"])}));
                dice.random_bool(0.8).then_some(object)
            });
            let answer = |query: &Query, side: &Option<Object>| {
                side.as_ref().filter(|object| query.matches(object)).map(|object| object.to_value()["spec"].take())
            };
            let differing = asked.iter().filter(|(_, query)| answer(query, &before) != answer(query, &after));
            let expected = Vec::from_iter(differing.map(|(id, _)| *id).collect::<BTreeSet<_>>());
            let found: Vec<_> = Change::between(before, after).flat_map(|change| woken(&dependents, change)).collect();
            assert_eq!(found, expected, "seed {seed}");
        }
        (0..8).for_each(|id| dependents.forget(&id));
        assert!(dependents.plain.is_empty() && dependents.sieve.is_empty());
        assert!(dependents.readers.iter().all(Option::is_none) && dependents.slots.iter().all(|slot| slot.reads == 0));
    }
}
