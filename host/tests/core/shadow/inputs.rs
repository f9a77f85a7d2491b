//! A candidate is asked what the live policy was asked, and is told the truth about the rest.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use rand::prelude::*;
use serde_json::json;
use trimtab::decide::Answer;
use trimtab::model::{Failure, FailureKind, Key, QueryText, Verdict};

use super::rig::{Ask, CONFIG_MAP, Rig, WIDGET, kind, object, plan, policy, target};
use super::widgets;

#[test]
fn an_identical_candidate_is_the_same_however_far_it_lags_behind_churn() {
    let identical = policy(|ask| {
        if ask.object.is_null() {
            return plan(json!([]));
        }
        let all = ask.host.find(&kind("ConfigMap"), &QueryText::default())?;
        let reads = [ask.get("ConfigMap", "0")?["data"].take(), ask.get("Secret", "s")?["data"].take()];
        let seen = format!("{reads:?} {all:?} {} {:?}", ask.host.now_ms(), ask.host.random(8)?);
        let own = target("Widget", ask.key.name());
        match ask.object["spec"]["n"].as_u64().unwrap_or_default() % 8 {
            6 => ask.get("Pod", "ungranted").and_then(|_| plan(json!([]))),
            7 => plan(json!([{"delete": {"target": own}}])),
            _ => plan(json!([
                {"notify": {"target": own, "warning": false, "reason": "Seen", "message": seen}},
                {"apply": {"object": object("ConfigMap", &format!("of-{}", ask.key.name()), json!({}))}},
            ])),
        }
    });
    let objects = (0..3).flat_map(|n| ["Widget", "ConfigMap"].map(|kind| object(kind, &n.to_string(), json!({}))));
    let spec = widgets(&format!("{{{CONFIG_MAP}, verbs: [apply]}}"));
    let mut rig = Rig::start(&spec, identical.clone(), identical, objects.chain([object("Secret", "s", json!({}))]));
    let (mut random, mut results) = (StdRng::seed_from_u64(1), Vec::new());
    for n in 0..1500 {
        let name = random.random_range(0..3).to_string();
        match random.random_range(0..40) {
            0 => results.extend(rig.compare()),
            1..=2 => {
                rig.delete("Widget", &name);
                rig.insert(object("Widget", &name, json!({})));
            }
            3..=9 => rig.edit("Widget", &name, json!({"spec": {"n": n}})),
            10..=16 => rig.edit("ConfigMap", &name, json!({"data": {"n": n.to_string()}})),
            17..=20 => rig.edit("Secret", "s", json!({"data": {"n": format!("{n:04}")}})),
            _ => _ = rig.step(),
        }
    }
    rig.run_live();
    let fetches = rig.world.fetches.load(Ordering::Relaxed);
    results.extend(rig.compare());
    assert!(results.len() > 500 && results.iter().all(|result| *result == "same"), "{results:?}");
    assert_eq!((rig.counts(), rig.world.fetches.load(Ordering::Relaxed)), ([3, 0, 0, 0], fetches));
}

#[test]
fn what_only_the_candidate_reads_is_true_and_kept_current_and_wakes_no_key() {
    let live = policy(|ask| ask.set("1 2 AAAA")).needing("ConfigMap", &[]);
    let candidate = policy(|ask| {
        let found = ask.host.find(&kind("ConfigMap"), &QueryText::default())?.unwrap().len();
        let (map, secret) = (ask.get("ConfigMap", "m")?, ask.get("Secret", "s")?);
        ask.set(format!("{found} {} {}", map["data"]["x"].as_str().unwrap(), secret["data"]["x"].as_str().unwrap()))
    });
    let objects = [
        object("Widget", "w", json!({})),
        object("ConfigMap", "m", json!({"data": {"x": "2"}})),
        object("Secret", "s", json!({"data": {"x": "AAAA"}})),
    ];
    let mut rig = Rig::start(&widgets(""), live, candidate.needing("ConfigMap", &["data.x"]), objects);
    rig.settle();
    assert_eq!(rig.counts(), [1, 0, 0, 0], "{:?}", rig.how());

    let mut after = |change: &dyn Fn(&Rig)| {
        change(&rig);
        assert_eq!(rig.run_live(), 0, "a key was woken");
        rig.compare()
    };
    assert_eq!(after(&|rig| rig.edit("ConfigMap", "m", json!({"data": {"x": "3"}}))), ["different"]);
    assert_eq!(after(&|rig| rig.edit("ConfigMap", "m", json!({"data": {"y": "3"}}))), [""; 0]);
    assert_eq!(after(&|rig| rig.edit("ConfigMap", "m", json!({"data": {"x": "2"}}))), ["same"]);
    assert_eq!(after(&|rig| rig.insert(object("ConfigMap", "other", json!({})))), ["different"]);
}

#[test]
fn a_field_of_the_object_that_only_the_candidate_needs_is_shown_and_followed() {
    let live = policy(|_| plan(json!([]))).needing("Widget", &[]);
    let candidate = policy(|ask| if ask.object["spec"]["on"] == true { ask.set(1) } else { plan(json!([])) });
    let mut rig = Rig::start(&widgets(""), live, candidate, [object("Widget", "w", json!({}))]);
    // It changes between the live decision and the candidate's.
    rig.run_live();
    rig.edit("Widget", "w", json!({"spec": {"on": true}}));
    assert_eq!((rig.run_live(), rig.compare()), (0, vec!["same", "different"]));
    rig.edit("Widget", "w", json!({"spec": {"on": false}}));
    assert_eq!((rig.run_live(), rig.compare(), rig.counts()), (0, vec!["same"], [1, 0, 0, 0]));
}

#[test]
fn the_candidate_does_not_see_what_the_live_plan_has_just_written() {
    let apply = || plan(json!([{"apply": {"object": object("ConfigMap", "child", json!({}))}}]));
    let saw = Arc::new(Mutex::new(Vec::new()));
    let ours = saw.clone();
    let candidate = policy(move |ask| {
        let found = ask.host.find(&kind("ConfigMap"), &QueryText::default())?.unwrap().len();
        ours.lock().push((found, ask.get("ConfigMap", "child")?.is_object()));
        apply()
    });
    let spec = widgets(&format!("{{{CONFIG_MAP}, verbs: [apply]}}"));
    let mut rig = Rig::start(&spec, policy(move |_| apply()), candidate, [object("Widget", "w", json!({}))]);
    // The new child wakes the live policy, and also the candidate, which alone has read it.
    assert_eq!(rig.settle(), ["same"; 3]);
    assert_eq!(*saw.lock(), [(0, false), (1, true), (1, true)]);
}

#[test]
fn uncached_reads_count_against_its_limit_also_where_the_live_policy_made_them() {
    let reading = |count: usize| {
        policy(move |ask| (0..count).try_for_each(|n| ask.get("Secret", &n.to_string()).map(drop)).and(plan(json!([]))))
    };
    for (live, candidate, result) in [(20, 32, "same"), (20, 33, "failed"), (33, 33, "same"), (33, 32, "different")] {
        let mut rig = Rig::start(&widgets(""), reading(live), reading(candidate), [object("Widget", "w", json!({}))]);
        assert_eq!(rig.settle(), [result], "{live} and {candidate}");
    }
}

#[test]
fn it_is_told_the_changes_that_it_asks_for_or_else_of_a_gap() {
    let spec = format!("for: {{{WIDGET}}}, watches: [{{{CONFIG_MAP}}}], reconciler: p");
    for (wanted, told) in [(vec!["Widget"], (1, true)), (vec!["Widget", "ConfigMap"], (1, false)), (vec![], (0, false))]
    {
        let last = Arc::new(Mutex::new(None));
        let ours = last.clone();
        let mut live = policy(|_| plan(json!([])));
        let mut candidate = policy(move |ask| {
            *ours.lock() = Some(ask.host.changes().map(|(events, complete)| (events.len(), complete))?);
            plan(json!([]))
        });
        (live.changes, candidate.changes) = (vec![kind("Widget")], wanted.into_iter().map(kind).collect());
        let mut rig = Rig::start(&spec, live, candidate, [object("Widget", "w", json!({}))]);
        rig.settle();
        rig.edit("Widget", "w", json!({"spec": {"n": 1}}));
        rig.settle();
        assert_eq!(*last.lock(), Some(told));
    }
}

#[test]
fn changes_of_its_own_object_that_were_merged_are_a_gap_to_both() {
    let told = Arc::new(Mutex::new(Vec::new()));
    let ours = told.clone();
    let mut listener = policy(move |ask| {
        ours.lock().push(ask.host.changes()?.1);
        plan(json!([]))
    });
    listener.changes = vec![kind("Widget")];
    let spec = format!("for: {{{WIDGET}}}, reconciler: p");
    let mut rig = Rig::start(&spec, listener.clone(), listener, [object("Widget", "w", json!({}))]);
    rig.settle();
    for (edits, is_complete) in [(0..4, true), (4..40, false), (40..44, true)] {
        told.lock().clear();
        edits.for_each(|n| rig.edit("Widget", "w", json!({"spec": {"n": n}})));
        rig.settle();
        assert_eq!(*told.lock(), [is_complete; 2]);
    }
}

#[test]
fn a_predicate_is_compared_by_what_becomes_of_the_event() {
    let verdict = |ask: &Ask<'_>, field: &str| match ask.object["spec"][field].as_str() {
        Some("drop") => Ok(Answer::Verdict(Verdict::Drop(format!("by {field}")))),
        Some("fail") => Err(Failure::new(FailureKind::Error, "no")),
        _ => Ok(Answer::Verdict(Verdict::Keep(format!("by {field}")))),
    };
    let live = policy(move |ask| verdict(ask, "a")).needing("Widget", &["spec.a"]);
    let candidate = policy(move |ask| verdict(ask, "b")).needing("Widget", &["spec.b"]);
    let spec = format!("for: {{{WIDGET}, predicates: [p]}}, reconciler: idle");
    let mut rig = Rig::start(&spec, live, candidate, [object("Widget", "w", json!({}))]);
    assert_eq!(rig.settle(), ["same"], "a quiet object gets a verdict too");
    for (change, result) in [
        (json!({"a": "drop", "b": "drop"}), "same"),
        (json!({"a": "keep", "b": "fail"}), "failed"),
        (json!({"a": "fail", "b": "keep"}), "same"),
        // One of them sees no change, and so drops it unasked.
        (json!({"a": "drop"}), "same"),
        (json!({"a": "keep"}), "different"),
        (json!({"b": "drop"}), "same"),
        (json!({"b": "keep"}), "different"),
    ] {
        rig.edit("Widget", "w", json!({"spec": change}));
        assert_eq!(rig.settle(), [result], "{change}");
    }
    let how = "the candidate would keep its last event (by b), which the live policy drops (no field that it needs has changed)";
    assert_eq!(rig.how(), [how]);
    rig.delete("Widget", "w");
    rig.settle();
    assert_eq!(rig.counts(), [0; 4]);
}

#[test]
fn a_mapper_is_compared_by_its_set_of_keys() {
    let keys = |ask: &Ask<'_>, field: &str| {
        let names = ask.object["data"][field].as_str().unwrap().split(' ');
        Ok(Answer::Keys(names.map(|name| Key::new(Some("a"), name)).collect()))
    };
    let live = policy(move |ask| keys(ask, "a")).needing("ConfigMap", &["data.a"]);
    let candidate = policy(move |ask| keys(ask, "b")).needing("ConfigMap", &["data.b"]);
    let spec = format!("for: {{{WIDGET}}}, watches: [{{{CONFIG_MAP}, mapper: p}}], reconciler: idle");
    let mut rig =
        Rig::start(&spec, live, candidate, [object("ConfigMap", "m", json!({"data": {"a": "x y", "b": "y x y"}}))]);
    assert_eq!(rig.settle(), ["same"]);
    rig.edit("ConfigMap", "m", json!({"data": {"b": "x z"}}));
    assert_eq!((rig.run_live(), rig.compare()), (0, vec!["different"]));
    let how =
        ["only the candidate would map its last event to a/z", "only the live policy would map its last event to a/y"];
    assert_eq!(rig.how(), how);
}
