//! Replicas that share a controller's keys. The timings, and races between Leases, are tested on a paused clock.

use std::collections::BTreeSet;
use std::thread;

use super::*;

const WIDGETS: usize = 24;
const HELD: &str = "trimtab_shard_held";

/// Gives each Widget one child under a generated name, and copies its size beside the replica's number.
fn parent(number: u32, shards: Option<u32>) -> Value {
    let child = json!({"metadata": {"generateName": "child-", "labels": {"of": "$key/name"}}});
    let steps = json!([
        {"find": CONFIG_MAP.with(json!({"as": "children", "labels": "of=${key/name}"}))},
        {"if": {"value": "$children", "else": [{"createChild": CONFIG_MAP.with(child)}]}},
        {"status": {"size": "$object/spec/size", "by": number}},
    ]);
    let writes = [WIDGET.with(json!({"verbs": ["status"]})), CONFIG_MAP.with(json!({"verbs": ["create"]}))];
    let watches = [CONFIG_MAP.with(json!({"labels": "of"}))];
    puppet::controller("parent", steps, json!({"watches": watches, "writes": writes, "shards": shards}))
}

fn replica(ns: &Namespace, number: u32, shards: Option<u32>, timings: &str) -> Launch {
    let flags = ["--leader-elect", "--leader-elect-retry-period", "400ms"];
    ns.host(parent(number, shards)).flags(flags).flags(timings.split(' ')).flags(QUICK_RELOAD)
}

#[track_caller]
fn wait_for_shares(hosts: &[&Host], shares: &[u64]) {
    eventually_eq("the shards are shared", shares, || Vec::from_iter(hosts.iter().map(|host| host.count(HELD, &[]))));
}

fn resize_all(ns: &Namespace, size: u32) {
    (0..WIDGETS).for_each(|number| drop(ns.apply(puppet::widget(&format!("team-{number}"), json!({"size": size})))));
}

/// Waits until each Widget has its size and a child, and checks that none has two. Returns the replicas that wrote.
#[track_caller]
fn served_by(ns: &Namespace) -> BTreeSet<u64> {
    eventually_some("every Widget is served", || {
        let (widgets, children) = (ns.list(WIDGET), ns.select(CONFIG_MAP, "of"));
        let parents = BTreeSet::from_iter(children.iter().map(|child| child["metadata"]["labels"]["of"].as_str()));
        assert_eq!(parents.len(), children.len(), "a child is doubled");
        let is_served =
            widgets.len() == children.len() && widgets.iter().all(|it| it["spec"]["size"] == it["status"]["size"]);
        is_served.then(|| widgets.iter().map(|widget| widget["status"]["by"].as_u64().unwrap()).collect())
    })
}

#[test]
fn replicas_share_the_keys_explain_finds_the_holder_and_sigterm_hands_over() {
    let ns = Namespace::shared("shards");
    let hosts = [1, 2, 3].map(|number| replica(&ns, number, Some(6), LONG).start());
    wait_for_shares(&hosts.each_ref(), &[2, 2, 2]);
    resize_all(&ns, 1);
    assert_eq!(served_by(&ns), [1, 2, 3].into());

    let widgets = ns.list(WIDGET);
    let share = |number: u64| Vec::from_iter(widgets.iter().filter(|widget| widget["status"]["by"] == number));
    for (number, host) in (1..).zip(&hosts) {
        host.settles();
        let asked = host.count("trimtab_policy_calls_total", &[("role", "predicate")]) as usize;
        assert!(asked <= 2 * share(number).len(), "replica {number} asked its predicate {asked} times");
    }

    let name = name_of(share(3)[0]);
    let child = ns.select(CONFIG_MAP, &format!("of={name}")).remove(0);
    let explain =
        |object: &str, output| trimtab(["explain", object, "--server", &hosts[1].address.to_string(), "-o", output]);
    for object in [format!("widget/{name}"), format!("configmap/{}", name_of(&child))] {
        let output = explain(&object, "text");
        assert!(output.stderr.contains(&hosts[2].address.to_string()), "{output:#?}");
        assert!(output.success().contains("of 6, which this replica holds"));
    }
    let json: Value = explain(&format!("widget/{name}"), "json").success().parse().unwrap();
    assert!(json["controllers"][0]["here"] == true && json["history"].to_string().contains("was reconciled"), "{json}");
    assert!(hosts[1].get("/").body.contains("<b>this replica</b> holds"));

    assert!(hosts[0].stop().success());
    resize_all(&ns, 2);
    wait_for_shares(&[&hosts[1], &hosts[2]], &[3, 3]);
    assert_eq!(served_by(&ns), [2, 3].into());

    for host in &hosts[1..] {
        let other = puppet::controller("other", json!([]), json!({}));
        host.launch.write_manifest("controllers.yaml", other);
    }
    eventually_eq("only the leader's Lease is left", ["trimtab"], || ns.names(LEASE));
}

#[test]
fn a_new_holder_catches_up_and_a_suspended_one_writes_nothing_more() {
    let ns = Namespace::shared("shard-pause");
    let (stale, paused) = (ns.proxy(), ns.proxy());
    let survivor = replica(&ns, 1, Some(4), LONG).via(&stale).start();
    let sleeper = replica(&ns, 2, Some(4), SHORT).via(&paused).start();
    wait_for_shares(&[&survivor, &sleeper], &[2, 2]);
    let _late = stale.on_first(1, Match::watches().of("configmaps"), Fault::Stall);
    resize_all(&ns, 1);
    assert_eq!(served_by(&ns), [1, 2].into());

    // It is stopped in the middle of a plan, which has made a child and has yet to put the status right.
    let held = paused.on(Match::writes().of("configmaps"), Fault::HoldReply);
    let theirs = ns.list(WIDGET).into_iter().find(|widget| widget["status"]["by"] == 2).unwrap();
    ns.merge_status(WIDGET, name_of(&theirs), json!({"by": 0}));
    sleeper.settles();
    let child = ns.select(CONFIG_MAP, &format!("of={}", name_of(&theirs))).remove(0);
    ns.delete(CONFIG_MAP, name_of(&child));
    held.wait_for_hits(1);
    sleeper.process.signal(Signal::STOP);
    held.lift();

    wait_for_shares(&[&survivor], &[4]);
    resize_all(&ns, 2);
    eventually("the survivor serves all", || served_by(&ns) == [1].into());
    let writes = || paused.requests(Match::writes()).iter().filter(|request| request.resource != "leases").count();
    let (before, cut) = (writes(), paused.on(Match::any().of("leases"), Fault::Cut));
    sleeper.process.signal(Signal::CONT);
    sleeper.wait_for_log(&["lost its shards"]);
    cut.wait_for_hits(6);
    assert_eq!((writes(), sleeper.count(HELD, &[])), (before, 0));

    cut.lift();
    wait_for_shares(&[&survivor, &sleeper], &[2, 2]);
    eventually("both serve", || served_by(&ns) == [1, 2].into());
}

#[test]
fn the_count_changes_under_load_one_replica_at_a_time_with_no_child_doubled() {
    let ns = Namespace::shared("shard-count");
    let hosts = [1, 2].map(|number| replica(&ns, number, None, LONG).as_admin().start());
    thread::scope(|scope| {
        let changes = scope.spawn(|| {
            // The leader is first to learn of one count, and last to learn of the next.
            for (count, order, shares) in [
                (Some(4), [0, 1], [2, 2]),
                (Some(6), [1, 0], [3, 3]),
                (None, [0, 1], [0, 0]),
                (Some(2), [1, 0], [1, 1]),
            ] {
                for index in order {
                    let (host, reloads) = (&hosts[index], "trimtab_controller_reloads_total");
                    let before = host.count(reloads, &[]);
                    host.launch.write_manifest("controllers.yaml", parent(index as u32 + 1, count));
                    host.wait_for_count(reloads, &[], before + 1);
                    let (made, reconciles) =
                        (ns.list(WIDGET).len(), || hosts.iter().map(Host::reconciles).sum::<u64>());
                    let so_far = reconciles();
                    eventually("work goes on", || ns.list(WIDGET).len() > made + 3 && reconciles() > so_far + 3);
                }
                wait_for_shares(&hosts.each_ref(), &shares);
                let leases = || ns.select(LEASE, "trimtab.dev/lease=shard").len() as u32;
                eventually_eq("the old Leases are gone", count.unwrap_or(0), leases);
            }
        });
        for number in (0..).take_while(|_| !changes.is_finished()) {
            ns.create(puppet::widget(&format!("team-{number}"), json!({"size": number})));
            thread::sleep(Duration::from_millis(100));
        }
    });
    assert_eq!(served_by(&ns), [1, 2].into());
}

#[test]
fn without_the_rights_to_leases_the_version_without_shards_runs_on_and_one_host_needs_none() {
    let ns = Namespace::shared("shard-rights");
    let host = replica(&ns, 1, None, LONG).start();
    host.launch.write_manifest("controllers.yaml", parent(2, Some(4)));
    host.wait_for_log(&["waiting", "cannot use the Leases of shards", "--shards"]);
    resize_all(&ns, 1);
    assert_eq!((served_by(&ns), host.count("trimtab_controller_outdated", &[])), ([1].into(), 1));

    ns.grant(&host.account, &host.launch.rbac(&host.account));
    wait_for_shares(&[&host], &[4]);
    eventually("the new version serves", || served_by(&ns) == [2].into());
    assert!(host.stop().success());

    let alone = ns.host(parent(3, Some(4))).start();
    eventually("a host without election serves all", || served_by(&ns) == [3].into());
    assert!(alone.requests(Match::any().of("leases")).is_empty());
}

#[test]
fn a_replica_whose_rollout_is_held_takes_no_shard() {
    let ns = Namespace::shared("shard-held");
    let other = puppet::controller("other", json!([]), json!({}));
    let launch = |number| replica(&ns, number, Some(4), LONG).flags(["--keep-going"]).as_admin();
    let old = launch(1).manifest("other.yaml", &other).start();
    wait_for_shares(&[&old], &[4]);
    let broken = puppet::controller("other", json!([]), json!({"workers": 0}));
    let new = launch(2).manifest("other.yaml", broken).start();
    new.wait_for_count("trimtab_rollout_held", &[], 1);
    let lists = || old.requests(Match::lists().of("leases")).len();
    let so_far = lists();
    eventually("the replicas have seen each other", || lists() > so_far + 8);
    assert_eq!([&old, &new].map(|host| host.count(HELD, &[])), [4, 0]);

    new.launch.write_manifest("other.yaml", other);
    wait_for_shares(&[&old, &new], &[2, 2]);
}

#[test]
fn a_keys_series_and_its_candidates_decisions_move_with_its_shard() {
    let ns = Namespace::shared("shard-series");
    let policy = json!({"module": "probe.wasm", "limits": {"time": "20s"}, "candidate": {}});
    let spec = json!({"policies": {"puppet": policy}, "reads": [POD.with(json!({}))], "shards": 4});
    let flags = ["--leader-elect", "--leader-elect-retry-period", "400ms"];
    let launch = ns.host(puppet::controller("prober", json!([]), spec)).flags(flags).flags(LONG.split(' '));
    for number in 0..WIDGETS {
        ns.create(puppet::widget(&format!("team-{number}"), json!({"pod": "none", "gauges": {"one": 1}})));
    }
    let figures = |host: &Host| {
        let (metrics, objects) = (host.metrics(), "trimtab_candidate_objects");
        [metrics.count("probe_size", &[]), metrics.count(objects, &[("result", "same")]), metrics.count(objects, &[])]
    };
    let first = launch.start();
    eventually_eq("one host has all", [WIDGETS as u64; 3], || figures(&first));

    let second = launch.start();
    wait_for_shares(&[&first, &second], &[2, 2]);
    eventually("each has only its own", || {
        let (ours, theirs) = (figures(&first), figures(&second));
        theirs[0] > 0 && theirs == [theirs[0]; 3] && ours == [WIDGETS as u64 - theirs[0]; 3]
    });
}

#[test]
fn only_its_holder_releases_an_object_that_left_the_selector_while_no_host_ran() {
    let ns = Namespace::shared("shard-strays");
    let steps = json!([{"finalizer": {"name": "example.com/held", "do": [], "cleanup": []}}]);
    let writes = [WIDGET.with(json!({"verbs": ["finalizers"]}))];
    let spec = json!({"for": WIDGET.with(json!({"labels": "ours"})), "writes": writes, "shards": 4});
    let flags = ["--leader-elect", "--leader-elect-retry-period", "400ms"];
    let launch = ns.host(puppet::controller("holder", steps, spec)).flags(flags).flags(LONG.split(' '));
    let label = |value: Value| {
        for number in 0..WIDGETS {
            ns.merge(WIDGET, &format!("team-{number}"), json!({"metadata": {"labels": {"ours": value}}}));
        }
    };
    let held = || ns.list(WIDGET).iter().filter(|widget| widget["metadata"]["finalizers"].is_array()).count();
    resize_all(&ns, 1);
    label("yes".into());
    let first = launch.start();
    eventually_eq("all are held", WIDGETS, held);
    assert!(first.stop().success());
    label(Value::Null);

    let hosts = [launch.spawn(), launch.spawn()];
    wait_for_shares(&hosts.each_ref(), &[2, 2]);
    eventually_eq("all are released", 0, held);
    eventually_eq("each was written once", WIDGETS, || {
        hosts.iter().map(|host| host.requests(Match::writes().of("widgets")).len()).sum::<usize>()
    });
    assert_eq!(ns.events("FinalizersLeft"), [] as [Value; 0]);
}
