//! Guarantees 3 and 6: what runs when.

use super::*;

/// One worker runs keys in the order of the queue, so a test can tell "at once" from "later" without a clock.
fn one_worker_and_no_predicate() -> Value {
    json!({"workers": 1, "for": source(WIDGET)})
}

/// The step that logs when a Widget's reconcile began.
fn say_time() -> Value {
    json!({"log": "${key/name}@${now}"})
}

/// Waits until the key has run `count` times, and gives the milliseconds between its runs.
#[track_caller]
fn gaps(host: &Host, name: &str, count: usize) -> Vec<u64> {
    eventually_some(&format!("{name} has run {count} times"), || {
        let lines = said(host);
        let times = lines.iter().filter_map(|line| line.strip_prefix(name)?.strip_prefix('@')?.parse().ok());
        let times: Vec<u64> = times.take(count).collect();
        (times.len() == count).then(|| times.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect())
    })
}

/// Edits the Widget `a`, which is waiting out a delay, and asserts that it runs ahead of a later change.
#[track_caller]
fn assert_an_edit_is_not_delayed(ns: &Namespace, host: &Host) {
    resize(ns, "a", 2);
    ns.create(sized("later", 1));
    assert!(wait_until_said(host, "a:2") < wait_until_said(host, "later:1"), "{:?}", said(host));
}

#[test]
fn guarantee_3_one_reconcile_per_key_at_a_time() {
    let ns = Namespace::shared("one-at-a-time");
    let proxy = ns.proxy();
    let host = puppet_host(&ns, json!([say_size(), puppet::copy_size()]), json!({})).via(&proxy).start();
    let held = proxy.on(Match::writes().named("a"), Fault::Hold);
    ns.create(sized("a", 1));
    held.wait_for_hits(1);

    (2..=6).for_each(|size| resize(&ns, "a", size));
    ns.create(sized("b", 1));
    wait_until_said(&host, "b:1");
    eventually_eq("every event has reached the queue", 0, || host.count("trimtab_events_waiting", &[]));
    assert_eq!(held.hits(), 1);
    held.lift();

    ns.wait_for_field(WIDGET, "a", "/status/size", 6);
    host.settles();
    assert_eq!(said(&host), ["b:1", "a:1", "a:6"]);
}

#[test]
fn guarantee_3_fresh_changes_go_ahead_of_the_backlog_without_starving_it() {
    const EACH: usize = 20;
    let ns = Namespace::shared("priority");
    let proxy = ns.proxy();
    let create = |age: &str| {
        (0..EACH).for_each(|number| drop(ns.create(puppet::widget(&format!("{age}-{number}"), json!({"size": age})))))
    };
    create("old");
    let held = proxy.on(Match::writes().of("widgets"), Fault::Hold);
    let steps = json!([{"log": "$object/spec/size"}, puppet::copy_size()]);
    let host = puppet_host(&ns, steps, json!({"workers": 1})).via(&proxy).start();
    held.wait_for_hits(1);
    create("fresh");
    host.wait_for_count("workqueue_depth", &[], 2 * EACH as u64 - 1);

    held.lift();

    host.wait_for_count("controller_runtime_reconcile_total", &[], 2 * EACH as u64);
    let order = eventually_some("all are logged", || Some(said(&host)).filter(|order| order.len() == 2 * EACH));
    let last_fresh = order.iter().rposition(|age| age == "fresh").unwrap();
    let old_among_fresh = order[1..last_fresh].iter().filter(|age| *age == "old").count();
    assert!((1..=EACH / 4).contains(&old_among_fresh), "{order:?}");
}

#[test]
fn guarantee_3_failures_back_off_per_key_and_only_an_outside_change_cuts_the_wait_short() {
    let ns = Namespace::shared("backoff");
    let host = puppet_host(&ns, json!([say_size(), say_time()]), one_worker_and_no_predicate()).start();

    // Each failure also writes, and no predicate keeps that event from the queue.
    ns.create(puppet::widget(
        "a",
        json!({"size": 1, "do": [{"status": {"attempt": "$random"}}, {"retry": "not yet"}]}),
    ));

    let gaps = gaps(&host, "a", 10);
    assert!(gaps.iter().enumerate().all(|(failures, gap)| gap + 1 >= 5 << failures), "{gaps:?}");
    assert_an_edit_is_not_delayed(&ns, &host);
}

#[test]
fn guarantee_6_no_hot_loops() {
    let ns = Namespace::shared("hot-loop");
    let host = puppet_host(&ns, json!([say_size(), say_time()]), one_worker_and_no_predicate()).start();

    let stamp = json!({"status": {"updated": "$random", "steady": true}});
    ns.create(puppet::widget("a", json!({"size": 1, "do": [stamp]})));

    // The creation wakes the first pass, and the host's own writes the next ten.
    let gaps = gaps(&host, "a", 13);
    assert!(gaps[10] >= 999 && gaps[11] >= 1999, "{gaps:?}");
    eventually_eq("only passes from the eleventh on are slowed", 10, || {
        let metrics = host.metrics();
        metrics.count("controller_runtime_reconcile_total", &[]) - metrics.count("trimtab_hot_loops_total", &[])
    });
    assert_an_edit_is_not_delayed(&ns, &host);
    let event = ns.wait_for_event("HotLoop", "a");
    let message = event["message"].as_str().unwrap();
    assert!(event["type"] == "Warning" && message.contains("status.updated") && !message.contains("steady"), "{event}");
}

#[test]
fn guarantee_6_a_policys_own_timer_is_no_hot_loop_and_is_not_delayed_by_one() {
    let ns = Namespace::shared("timer-loop");
    let steps = json!([say_time(), {"status": {"updated": "$random"}}, {"requeueAfterMs": 100}]);
    let guarded = puppet_host(&ns, steps.clone(), json!({})).start();
    ns.create(sized("a", 1));

    assert!(gaps(&guarded, "a", 15).iter().all(|gap| *gap >= 99));
    assert_eq!(guarded.count("trimtab_hot_loops_total", &[]), 0);
    drop(guarded);

    // If the breaker's delays applied, forty passes would take hours.
    let unguarded = puppet_host(&ns, steps, one_worker_and_no_predicate()).start();
    gaps(&unguarded, "a", 40);
}

#[test]
fn a_resync_runs_every_key_again_and_a_policy_that_gives_up_waits_for_it() {
    let ns = Namespace::shared("resync");
    ns.create(sized("a", 1));
    ns.create(puppet::widget("b", json!({"do": [{"giveUp": "never"}]})));

    let host = puppet_host(&ns, json!([say_time()]), json!({"resync": "1s"})).start();

    gaps(&host, "a", 3);
    gaps(&host, "b", 3);
    let metrics = host.metrics();
    assert!(metrics.count("controller_runtime_terminal_reconcile_errors_total", &[]) >= 2);
    assert_eq!(metrics.count("workqueue_retries_total", &[]), 0);
}
