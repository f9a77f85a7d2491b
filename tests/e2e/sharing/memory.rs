//! `--call-memory` bounds all calls together, and fails none.

use super::*;

const MIB: u64 = 1 << 20;
const BUDGET: &str = "trimtab_call_memory_budget_bytes";
const USED: &str = "trimtab_call_memory_used_bytes";
const RERUNS: &str = "trimtab_call_memory_reruns_total";

/// Steps that take so many MiB, slowly enough for calls to overlap.
fn take(mebibytes: u64) -> Value {
    json!({"repeat": {"times": mebibytes, "do": [{"leak": MIB - 64}, {"burn": 500_000}]}})
}

/// How far the host's resident memory rises at its peak, in MiB. Only Linux tells.
fn rise_during(host: &Host, work: impl FnOnce()) -> u64 {
    let file = |name| format!("/proc/{}/{name}", host.process.id());
    let peak = || {
        let status = std::fs::read_to_string(file("status")).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
    };
    if !cfg!(target_os = "linux") {
        work();
        return 0;
    }
    // Forgets the peak of compiling.
    std::fs::write(file("clear_refs"), "5").unwrap();
    let before = peak();
    work();
    peak() - before
}

#[test]
fn controllers_that_allocate_to_their_limit_on_every_key_stay_within_the_budget() {
    let ns = Namespace::shared("hogs");
    let hogs = (0..4).map(|index| {
        let mut hog = team("hog", json!([take(100)]), Value::Null);
        hog["metadata"]["name"] = format!("hog-{index}").into();
        hog
    });
    let host = host_of(&ns, hogs.chain([team("light", Value::Null, Value::Null)])).start();
    assert_eq!(host.count(BUDGET, &[]), 128 * MIB);

    let rise = rise_during(&host, || {
        create_widgets(&ns, "hog", 8);
        assert_served(&ns, &create_widgets(&ns, "light", 10));
        for index in 0..4 {
            host.wait_for_count(FAILURES, &[("controller", &format!("hog-{index}")), ("kind", "memory")], 4);
        }
    });
    assert!(rise <= 128 + 40, "{rise} MiB");
    assert_eq!(host.count(FAILURES, &[("controller", "light")]), 0);
}

#[test]
fn a_call_that_runs_again_for_the_budget_does_not_fail_and_leaves_one_trace() {
    let ns = Namespace::shared("reruns");
    let names = create_widgets(&ns, "large", 8);
    let steps = json!([{"log": "begins ${key/name}"}, take(24)]);
    let host = host_of(&ns, [team("large", steps, Value::Null)]).flags(["--call-memory", "32Mi"]).start();
    assert_served(&ns, &names);

    let reconciles = host.settles().reconciles;
    assert!(host.count(RERUNS, &[]) > 0);
    assert_eq!(host.count(FAILURES, &[]), 0);
    assert_eq!(host.count("trimtab_policy_calls_total", &[("role", "reconciler")]), reconciles);
    assert_eq!(host.log().matches("begins large-").count() as u64, reconciles);
    host.wait_for_log(&["`limits.memory` is more than --call-memory", "puppet"]);
}

#[test]
fn a_call_that_needs_more_than_the_whole_budget_runs_alone() {
    let ns = Namespace::shared("alone");
    let teams = [team("large", json!([take(20)]), Value::Null), team("light", Value::Null, Value::Null)];
    let host = host_of(&ns, teams).flags(["--call-memory", "1Mi"]).start();
    assert_served(&ns, &[create_widgets(&ns, "large", 4), create_widgets(&ns, "light", 4)].concat());
    assert_eq!((host.count(FAILURES, &[]), host.count(BUDGET, &[])), (0, MIB));
}

#[test]
fn the_default_budget_is_the_largest_limit_that_is_loaded() {
    let ns = Namespace::shared("budget");
    let host = host_of(&ns, [team("small", Value::Null, Value::Null)]).start();
    let large = |memory: &str| team("large", Value::Null, json!({"limits": {"memory": memory}}));
    for (memory, budget) in [("300Mi", 300), ("100Mi", 128)] {
        host.launch.write_manifest("large.yaml", large(memory));
        eventually_eq("the budget follows", budget * MIB, || host.count(BUDGET, &[]));
    }
}

#[test]
fn reused_instances_give_way_to_calls() {
    let ns = Namespace::shared("reused");
    let names = ["a", "b", "c", "d", "e", "f"];
    let teams = names.map(|name| team(name, json!([{"leak": 20 * MIB}]), json!({"reuse": true})));
    let host = host_of(&ns, teams).flags(["--call-memory", "64Mi"]).start();
    let rise = rise_during(&host, || names.iter().for_each(|name| assert_served(&ns, &create_widgets(&ns, name, 1))));
    assert!(rise <= 64 + 24, "{rise} MiB");
    assert!((20 * MIB..=64 * MIB).contains(&host.count(USED, &[])));
}

#[test]
fn a_plan_counts_for_as_long_as_it_is_carried_out() {
    let ns = Namespace::shared("held-plan");
    let proxy = ns.proxy();
    let hold = proxy.on(Match::writes().of("widgets"), Fault::Hold);
    let writes = json!({"repeat": {"times": 20, "do": [{"status": {"ballast": "$text"}}]}});
    let steps = json!([{"fill": {"as": "text", "bytes": MIB / 2}}, writes]);
    let host = host_of(&ns, [team("planner", steps, Value::Null)]).via(&proxy).start();
    let names = create_widgets(&ns, "planner", 1);
    hold.wait_for_hits(1);
    assert!(host.count(USED, &[]) >= 20 * MIB);
    hold.lift();
    assert_served(&ns, &names);
    eventually("the plan's memory is free", || host.count(USED, &[]) < 4 * MIB);
}

#[test]
fn a_call_that_hands_over_much_runs_again_with_room_for_the_copy() {
    let ns = Namespace::shared("hand-over");
    let talker =
        |name, bytes| team(name, json!([{"fill": {"as": "text", "bytes": bytes}}, {"log": "$text"}]), Value::Null);
    let host = host_of(&ns, [talker("little", 3 * MIB), talker("much", 5 * MIB)]).start();
    assert_served(&ns, &create_widgets(&ns, "little", 1));
    assert_eq!(host.count(RERUNS, &[]), 0);
    assert_served(&ns, &create_widgets(&ns, "much", 1));
    assert_eq!((host.count(RERUNS, &[]), host.count(FAILURES, &[])), (1, 0));
}

#[test]
fn what_the_host_copies_for_a_search_counts() {
    let ns = Namespace::shared("copies");
    for index in 0..24 {
        ns.create(CONFIG_MAP.object(&format!("large-{index}"), json!({"data": {"a": "a".repeat(1_000_000)}})));
    }
    let find = json!([{"find": CONFIG_MAP.with(json!({"as": "all"}))}]);
    let teams = [team("reader", find, json!({"limits": {"memory": "16Mi", "time": "20s"}}))];
    let host = host_of(&ns, teams).flags(["--call-memory", "16Mi"]).start();
    let rise = rise_during(&host, || {
        create_widgets(&ns, "reader", 8);
        host.wait_for_count(FAILURES, &[("kind", "memory")], 32);
    });
    assert!(rise <= 16 + 24, "{rise} MiB");
}

#[test]
fn a_long_answer_is_held_by_the_policy_alone() {
    let ns = Namespace::shared("long-answer");
    for index in 0..48 {
        ns.create(CONFIG_MAP.object(&format!("large-{index}"), json!({"data": {"a": "a".repeat(1_000_000)}})));
    }
    let find = json!([{"find": CONFIG_MAP.with(json!({"as": "all"}))}]);
    let host = host_of(&ns, [team("reader", find, json!({"limits": {"memory": "56Mi", "time": "20s"}}))]).start();
    let rise = rise_during(&host, || {
        create_widgets(&ns, "reader", 1);
        host.wait_for_count("trimtab_policy_calls_total", &[("role", "reconciler")], 1);
    });
    assert!(rise <= 56 + 16, "{rise} MiB");
}
