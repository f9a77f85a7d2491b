use trimtab_testbed::puppet;

use super::*;

/// Its plan has two writes: the size goes to the status, and then, with the replica's number, to a child.
/// The child has no owner, so that no `resourceVersion` guards its write.
fn replica(ns: &Namespace, number: u32, timings: &str) -> Launch {
    let child =
        CONFIG_MAP.object("$key/name", json!({"data": {"size": "${object/spec/size}", "by": number.to_string()}}));
    let spec = json!({
        "reads": [CONFIG_MAP.with(json!({}))],
        "writes": [WIDGET.with(json!({"verbs": ["status"]})), CONFIG_MAP.with(json!({"verbs": ["apply"]}))],
    });
    let steps = json!([
        {"get": CONFIG_MAP.with(json!({"as": "child", "name": "$key/name"}))},
        {"status": {"size": "$object/spec/size", "version": number}},
        {"apply": child},
    ]);
    let flags = ["--leader-elect", "--leader-elect-retry-period", "250ms"];
    ns.host(puppet::controller("sizer", steps, spec)).flags(flags).flags(timings.split(' '))
}

#[track_caller]
fn serves(ns: &Namespace, size: u32, number: u32) {
    resize(ns, "a", size, number);
    ns.wait_for_field(CONFIG_MAP, "a", "/data", json!({"size": size.to_string(), "by": number.to_string()}));
}

fn writes(proxy: &Proxy) -> usize {
    proxy.requests(Match::writes()).iter().filter(|request| request.resource != "leases").count()
}

/// Waits until the host has read the Lease a few more times, and checks that it stands by.
#[track_caller]
fn stands_by(host: &Host) {
    let reads = || host.requests(Match::verbs(&["get"]).of("leases")).len();
    let so_far = reads();
    eventually("it keeps reading the Lease", || reads() >= so_far + 3);
    host.wait_until_ready();
    assert_eq!(host.count(LEADING, &[]), 0);
}

#[test]
fn sigterm_finishes_the_plan_and_hands_over_to_a_warm_standby() {
    let ns = Namespace::shared("sigterm");
    let proxy = ns.proxy();
    let leader = replica(&ns, 1, LONG).flags(["--shutdown-timeout", "1h"]).via(&proxy).start();
    serves(&ns, 1, 1);
    let standby = replica(&ns, 2, LONG).start();
    stands_by(&standby);
    assert_eq!((leader.count(LEADING, &[("name", "trimtab")]), standby.count("trimtab_cache_objects", &[])), (1, 2));

    let held = proxy.on(Match::writes().of("widgets"), Fault::Hold);
    ns.merge(WIDGET, "a", json!({"spec": {"size": 2}}));
    held.wait_for_hits(1);
    leader.process.signal(Signal::TERM);
    leader.wait_until_unready(&["stopping"]);
    stands_by(&standby);
    assert_eq!(standby.requests(Match::writes()).len(), 0);
    assert_eq!(standby.requests(Match::lists()).len(), 2);
    held.lift();
    assert_eq!(leader.process.wait_for_exit().code(), Some(0));

    let sent = proxy.requests(Match::writes());
    let child = sent.iter().rfind(|request| request.resource == "configmaps").unwrap();
    assert!(child.body.contains(r#""size":"2""#) && child.code == Some(200), "{child:?}");
    assert!(sent.last().unwrap().body.contains(r#""holderIdentity":"""#), "{sent:?}");
    serves(&ns, 2, 2);
    assert_eq!(standby.requests(Match::lists()).len(), 4, "catching up takes one request for each small cache");
    assert_eq!(ns.get(LEASE, "trimtab")["spec"]["leaseTransitions"], 1);
}

#[test]
fn a_plan_that_outlasts_the_shutdown_leaves_the_lease_to_expire() {
    let ns = Namespace::shared("abandon");
    let proxy = ns.proxy();
    let leader = replica(&ns, 1, LONG).flags(["--shutdown-timeout", "200ms"]).via(&proxy).start();
    let held = proxy.on(Match::writes().of("widgets"), Fault::Hold);
    ns.create(puppet::widget("a", json!({"size": 1})));
    held.wait_for_hits(1);

    assert_eq!(leader.stop().code(), Some(0));
    assert!(ns.get(LEASE, "trimtab")["spec"]["holderIdentity"].as_str().is_some_and(|holder| !holder.is_empty()));
}

#[test]
fn a_change_between_two_leaders_is_not_lost() {
    let ns = Namespace::shared("handover");
    let leader = replica(&ns, 1, LONG).start();
    serves(&ns, 1, 1);
    let standby = replica(&ns, 2, LONG).start();

    leader.process.kill();
    ns.merge(WIDGET, "a", json!({"spec": {"size": 2}}));
    ns.create(puppet::widget("b", json!({"size": 3})));
    eventually_eq("the standby has heard of it", 2, || standby.count("trimtab_cache_objects", &[("kind", "Widget")]));
    stands_by(&standby);
    assert_eq!(ns.get(WIDGET, "a")["status"]["size"], 1);

    ns.merge(LEASE, "trimtab", json!({"spec": {"leaseDurationSeconds": 1}}));
    ns.wait_for_field(WIDGET, "a", "/status", json!({"size": 2, "version": 2}));
    ns.wait_for_field(CONFIG_MAP, "b", "/data/size", "3");
}

#[test]
fn a_leader_that_cannot_renew_stops_writing_before_another_starts() {
    let ns = Namespace::shared("cut-off");
    let proxy = ns.proxy();
    let old = replica(&ns, 1, SHORT).via(&proxy).start();
    serves(&ns, 1, 1);

    let blocked = proxy.on(Match::any().of("leases"), Fault::Stall);
    let new = replica(&ns, 2, LONG).start();
    new.wait_for_count(LEADING, &[], 1);
    let before = writes(&proxy);
    serves(&ns, 2, 2);
    old.wait_until_unready(&["cannot use the Lease"]);
    blocked.lift();
    stands_by(&old);
    assert_eq!(writes(&proxy), before);

    assert_eq!(new.stop().code(), Some(0));
    serves(&ns, 3, 1);
}

#[test]
fn a_suspended_leader_starts_no_write_and_those_in_flight_do_no_lasting_harm() {
    let ns = Namespace::shared("suspended");
    let proxy = ns.proxy();
    let old = replica(&ns, 1, SHORT).via(&proxy).start();
    serves(&ns, 1, 1);
    resize(&ns, "b", 1, 1);
    ns.wait_for(CONFIG_MAP, "b");
    // Three plans are under way: at a status write, at the write of a child, and between the two.
    let status = proxy.on(Match::writes().of("widgets").named("a"), Fault::Hold);
    let child = proxy.on(Match::writes().of("configmaps").named("b"), Fault::Hold);
    let between = proxy.on(Match::writes().of("widgets").named("c"), Fault::HoldReply);
    ["a", "b", "c"].iter().for_each(|name| drop(ns.apply(puppet::widget(name, json!({"size": 2})))));
    [&status, &child, &between].iter().for_each(|rule| rule.wait_for_hits(1));
    old.process.signal(Signal::STOP);

    let new = replica(&ns, 2, LONG).start();
    serves(&ns, 3, 2);
    resize(&ns, "b", 3, 2);
    ns.wait_for_field(CONFIG_MAP, "b", "/data/size", "3");
    let before = writes(&proxy);
    drop((status, child, between));
    let last_code = |resource, name| proxy.requests(Match::writes().of(resource).named(name)).last().unwrap().code;
    eventually_eq("the late writes arrive", (Some(409), Some(200)), || {
        (last_code("widgets", "a"), last_code("configmaps", "b"))
    });
    old.process.signal(Signal::CONT);

    old.wait_for_log(&["lost the lease"]);
    stands_by(&old);
    assert_eq!((writes(&proxy), new.count(LEADING, &[])), (before, 1));
    assert_eq!(ns.get(WIDGET, "a")["status"], json!({"size": 3, "version": 2}));
    ns.wait_for_field(CONFIG_MAP, "b", "/data", json!({"size": "3", "by": "2"}));
}

#[test]
fn the_lease_needs_only_the_printed_rights_and_outlives_its_deletion() {
    let (ns, home) = (Namespace::shared("lease-rights"), Namespace::shared("lease-home"));
    let account = ns.account("host");
    let place = ["--leader-election-namespace", &home.name, "--leader-election-id", "lock"];
    let launch = replica(&ns, 1, LONG).flags(place).as_account(&account);
    let host = launch.spawn();
    host.wait_until_unready(&[&format!("cannot use the Lease {}/lock", home.name), "403"]);

    let (directory, subject) = (launch.directory().to_string_lossy(), format!("{}:host", ns.name));
    let arguments = ["rbac", &directory, "--service-account", &subject, "--leader-elect"];
    ns.grant(&account, &trimtab(arguments.into_iter().chain(place)).success());
    serves(&ns, 1, 1);

    let holder = home.get(LEASE, "lock")["spec"]["holderIdentity"].take();
    home.delete(LEASE, "lock");
    home.wait_for_field(LEASE, "lock", "/spec/holderIdentity", holder);
    serves(&ns, 2, 1);
}
