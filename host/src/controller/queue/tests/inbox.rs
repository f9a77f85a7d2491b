use std::collections::BTreeSet;

use rand::prelude::*;
use serde_json::json;

use super::ms;
use crate::controller::queue::{Arrival, Inbox, Waiting};
use crate::model::{Change, Object};

fn pod(name: &str, version: u64, team: u64) -> Object {
    let labels = json!({"team": team.to_string()});
    let metadata = json!({"name": name, "uid": name, "resourceVersion": version.to_string(), "labels": labels});
    Object::from_value(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})).unwrap()
}

fn update(before: Object, after: Object) -> Waiting {
    Waiting::new(0, Change::Updated(before, after), Arrival::Watch)
}

fn step(from: u64) -> Waiting {
    update(pod("a", from, 0), pod("a", from + 1, 0))
}

fn drained(inbox: &mut Inbox) -> Vec<(u64, u64, Arrival)> {
    let version = |object: Option<&Object>| object.map_or(0, Object::version);
    let events = std::iter::from_fn(|| inbox.pop());
    events.map(|event| (version(event.change.before()), version(event.change.after()), event.arrival)).collect()
}

#[test]
fn past_eight_events_of_one_object_the_rest_merge_and_skip_the_predicates() {
    let mut inbox = Inbox::default();
    (1..1000).for_each(|from| inbox.push(step(from)));
    let kept = (1..8).map(|from| (from, from + 1, Arrival::Watch));
    assert_eq!(drained(&mut inbox), kept.chain([(8, 1000, Arrival::Merged)]).collect::<Vec<_>>());
}

#[test]
fn a_deletion_a_namesake_and_another_source_never_merge_with_updates() {
    let mut inbox = Inbox::default();
    (1..20).for_each(|from| inbox.push(step(from)));
    let mut namesake = pod("a", 22, 0).to_value();
    namesake["metadata"]["uid"] = "second".into();
    for change in Change::between(Some(pod("a", 20, 0)), Object::from_value(&namesake)) {
        inbox.push(Waiting::new(0, change, Arrival::Watch));
    }
    inbox.push(Waiting { source: 1, ..step(1) });
    assert_eq!(drained(&mut inbox)[8..], [(20, 0, Arrival::Watch), (0, 22, Arrival::Watch), (1, 2, Arrival::Watch)]);
}

#[test]
fn even_endless_relabelling_takes_bounded_room() {
    let (mut fresh, mut failing) = (Inbox::default(), Inbox::default());
    for from in 1..300 {
        let event = update(pod("a", from, from), pod("a", from + 1, from + 1));
        fresh.push(event.clone());
        failing.retry(event, ms(0));
    }
    failing.tick(ms(5));
    for mut inbox in [fresh, failing] {
        let events = drained(&mut inbox);
        assert_eq!((events.len(), events[0].0, events[63].1), (64, 1, 300));
    }
}

#[test]
fn fresh_events_go_first_without_starving_the_backlog() {
    let mut inbox = Inbox::default();
    inbox.push_backlog(0, [pod("old", 1, 0), pod("older", 1, 0)], Arrival::Start);
    (0..20).for_each(|name| inbox.push(Waiting::new(0, Change::Created(pod(&name.to_string(), 2, 0)), Arrival::Watch)));
    let events = drained(&mut inbox);
    assert_eq!((0..22).filter(|index| events[*index].2 == Arrival::Start).collect::<Vec<_>>(), [8, 17]);
}

#[test]
fn a_failed_mapper_is_tried_again_with_backoff() {
    let (mut inbox, mut event, mut now) = (Inbox::default(), step(1), ms(0));
    for delay in [5, 10, 20].map(ms) {
        inbox.retry(event, now);
        now += delay;
        inbox.tick(now - ms(1));
        assert_eq!((inbox.depth(), inbox.next_due()), (0, Some(now)));
        inbox.tick(now);
        event = inbox.pop().unwrap();
        assert_eq!(event.arrival, Arrival::Again);
    }
}

#[test]
fn failures_that_come_out_of_order_merge_from_the_oldest_state_to_the_newest() {
    let mut inbox = Inbox::default();
    [2, 1].into_iter().for_each(|from| inbox.retry(step(from), ms(0)));
    inbox.tick(ms(5));
    assert_eq!(drained(&mut inbox), [(1, 3, Arrival::Again)]);
}

#[test]
fn whatever_merges_or_fails_a_mapper_sees_each_set_of_labels_and_the_newest_state() {
    for seed in 0..100 {
        let mut dice = StdRng::seed_from_u64(seed);
        let (mut inbox, mut now, mut last) = (Inbox::default(), ms(0), pod("a", 1, 0));
        let team = |object: &Object| object.label("team").unwrap().parse::<u64>().unwrap();
        let (mut mapped, mut newest) = (BTreeSet::new(), 0);
        for version in 2..200 {
            let is_busy = version < 60;
            if is_busy {
                let next = pod("a", version, team(&last) + u64::from(dice.random_bool(0.3)));
                inbox.push(update(std::mem::replace(&mut last, next.clone()), next));
            }
            now += ms(if is_busy { 2 } else { 1_000_000 });
            inbox.tick(now);
            match (!is_busy || dice.random()).then(|| inbox.pop()).flatten() {
                Some(event) if is_busy && dice.random() => inbox.retry(event, now),
                Some(event) => {
                    mapped.extend(event.change.before().into_iter().chain(event.change.after()).map(team));
                    newest = newest.max(event.change.object().version());
                }
                None => {}
            }
        }
        assert_eq!((mapped, newest), ((0..=team(&last)).collect(), last.version()), "seed {seed}");
    }
}
