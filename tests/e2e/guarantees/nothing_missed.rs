//! Guarantee 1: nothing is missed.

use super::*;

#[test]
fn guarantee_1_nothing_is_missed_across_a_disconnect_and_a_new_list() {
    let ns = Namespace::shared("missed");
    let proxy = ns.proxy();
    for name in ["edited", "deleted", "replaced", "untouched"] {
        ns.create(sized(name, 1));
    }
    let host = puppet_host(&ns, json!([say_size()]), json!({})).via(&proxy).start();
    host.wait_for_count("controller_runtime_reconcile_total", &[], 4);
    let lists = || host.count("trimtab_watch_lists_total", &[]);

    let cut = proxy.on(Match::watches(), Fault::Cut);
    cut.wait_for_hits(1);
    resize(&ns, "edited", 2);
    cut.lift();
    wait_until_said(&host, "edited:2");
    assert_eq!(lists(), 1, "the watch goes on where it ended");

    let held = hold_a_new_list(&proxy, "widgets");
    resize(&ns, "edited", 3);
    ns.create(sized("created", 3));
    ns.delete(WIDGET, "deleted");
    ns.delete(WIDGET, "replaced");
    ns.create(sized("replaced", 3));
    held.lift();

    for line in ["edited:3", "created:3", "deleted:", "replaced:3"] {
        wait_until_said(&host, line);
    }
    assert_eq!(lists(), 2);
    assert_eq!(said(&host).iter().filter(|line| line.starts_with("untouched")).count(), 1);
}

#[test]
fn guarantee_1_nothing_is_missed_at_a_start_a_reload_or_a_change_of_leader() {
    let ns = Namespace::shared("every-key");
    let names = ["a", "b", "c"];
    for name in names {
        ns.create(sized(name, 1));
    }
    // No event passes, so only the host's own enqueueing runs a key.
    let version = |version: &str| {
        let config = json!({"filter": [{"drop": "always"}], "do": [{"log": format!("{version} ${{key/name}}")}]});
        let spec = json!({"policies": {"puppet": puppet::policy(config)}, "for": WIDGET.with(json!({"predicates": ["puppet"]}))});
        puppet::controller("puppet", Value::Null, spec)
    };
    let every_key = |host: &Host, version: &str| names.map(|name| wait_until_said(host, &format!("{version} {name}")));
    let launch = ns.host(version("first")).flags(["--log-format", "json", "--leader-elect"]);

    let leader = launch.start();
    every_key(&leader, "first");
    launch.write_manifest("controllers.yaml", version("second"));
    every_key(&leader, "second");

    let standby = launch.start();
    assert!(said(&standby).is_empty());
    assert!(leader.stop().success());
    every_key(&standby, "second");
}

#[test]
fn guarantee_1_nothing_is_missed_when_a_mapper_runs_before_the_object_that_it_needs() {
    let ns = Namespace::shared("late-link");
    let map =
        json!([get(SECRET, "link"), {"if": {"value": "$found", "then": [{"key": "$found/metadata/labels/widget"}]}}]);
    let spec = json!({
        "policies": {"puppet": puppet::policy(json!({"map": map, "do": [say_size()]}))},
        "watches": [CONFIG_MAP.with(json!({"mapper": "puppet"}))],
        "reads": [source(SECRET)],
    });
    let host = puppet_host(&ns, Value::Null, spec).start();
    ns.create(sized("a", 1));
    wait_until_said(&host, "a:1");

    ns.create(CONFIG_MAP.object("trigger", json!({})));
    host.wait_for_count("trimtab_policy_calls_total", &[("role", "mapper")], 1);
    assert_eq!(host.reconciles(), 1);
    ns.create(SECRET.object("link", json!({"metadata": {"labels": {"widget": "a"}}})));

    host.wait_for_count("controller_runtime_reconcile_total", &[], 2);
    assert_eq!(said(&host), ["a:1", "a:1"]);
}

#[test]
fn guarantee_1_nothing_is_missed_behind_a_slow_predicate_which_stalls_no_watch() {
    const UPDATES: u32 = 40;
    let ns = Namespace::shared("slow-predicate");
    let proxy = ns.proxy();
    // The predicate waits for an uncached read, which the proxy holds.
    let config = json!({"filter": [get(SECRET, "slow")], "do": [say_size()]});
    let spec = json!({
        "policies": {"puppet": puppet::policy(config)},
        "for": WIDGET.with(json!({"predicates": ["puppet"]})),
        "reads": [SECRET.with(json!({"cache": false}))],
    });
    let host = puppet_host(&ns, Value::Null, spec).via(&proxy).start();
    let held = proxy.on(Match::any().of("secrets"), Fault::Hold);
    ns.create(sized("a", 0));
    held.wait_for_hits(1);

    (1..=UPDATES).for_each(|size| resize(&ns, "a", size));
    ns.create(sized("b", 1));
    host.wait_for_count("trimtab_cache_objects", &[("kind", "Widget")], 2);
    let waiting = host.count("trimtab_events_waiting", &[]);
    assert!((1..=10).contains(&waiting), "{waiting} events wait");
    assert_eq!(host.reconciles(), 0);
    held.lift();

    wait_until_said(&host, &format!("a:{UPDATES}"));
    wait_until_said(&host, "b:1");
}
