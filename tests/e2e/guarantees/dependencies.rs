//! Guarantee 4: reads are dependencies.

use super::*;

/// Each Widget says the colour of the ConfigMap that its `spec.uses` names, and how many have its name as label `team`.
fn reader(ns: &Namespace) -> Launch {
    let steps = json!([
        {"get": SECRET.with(json!({"as": "untracked", "name": "untracked"}))},
        get(CONFIG_MAP, "$object/spec/uses"),
        {"find": CONFIG_MAP.with(json!({"as": "team", "labels": "team=${key/name}"}))},
        {"log": "${key/name}: ${found/data/colour}, ${team/#}"},
        {"status": {"colour": "$found/data/colour"}},
    ]);
    let needs = json!([CONFIG_MAP.with(json!({"fields": ["data.colour"]}))]);
    let spec = json!({
        "policies": {"puppet": puppet::policy(json!({"do": steps, "needs": needs}))},
        "reads": [source(CONFIG_MAP), SECRET.with(json!({"track": false}))],
    });
    puppet_host(ns, Value::Null, spec)
}

fn paint(ns: &Namespace, name: &str, colour: &str) {
    ns.apply(CONFIG_MAP.object(name, json!({"data": {"colour": colour}})));
}

#[test]
fn guarantee_4_reads_are_dependencies() {
    let ns = Namespace::shared("dependencies");
    let host = reader(&ns).start();
    let mut expected = Vec::new();
    let mut expect = |line: &'static str| {
        expected.push(line);
        eventually_eq("exactly the keys that read it have run", expected.clone(), || said(&host));
    };
    ns.create(puppet::widget("bystander", json!({"uses": "other"})));
    expect("bystander: , 0");
    ns.create(puppet::widget("a", json!({"uses": "theme"})));
    expect("a: , 0");

    // A miss, and then a hit.
    paint(&ns, "theme", "red");
    expect("a: red, 0");
    ns.merge(CONFIG_MAP, "theme", json!({"data": {"unneeded": "field"}}));
    ns.create(SECRET.object("untracked", json!({})));
    paint(&ns, "unread", "grey");
    paint(&ns, "theme", "green");
    expect("a: green, 0");

    // Entering and leaving the answer to a query.
    ns.merge(CONFIG_MAP, "unread", json!({"metadata": {"labels": {"team": "a"}}}));
    expect("a: green, 1");
    ns.merge(CONFIG_MAP, "unread", json!({"metadata": {"labels": {"team": "nobody"}}}));
    expect("a: green, 0");

    // Only the last reconcile's reads count.
    ns.merge(WIDGET, "a", json!({"spec": {"uses": "unread"}}));
    expect("a: grey, 0");
    paint(&ns, "theme", "blue");
    ns.delete(CONFIG_MAP, "unread");
    expect("a: , 0");

    assert_eq!(host.settles().reconciles, 8);
}

#[test]
fn guarantee_4_a_read_that_changes_while_its_reconcile_runs_wakes_the_key() {
    let ns = Namespace::shared("dependency-race");
    let proxy = ns.proxy();
    paint(&ns, "theme", "red");
    let host = reader(&ns).via(&proxy).start();
    let held = proxy.on(Match::writes().of("widgets"), Fault::Hold);
    ns.create(puppet::widget("a", json!({"uses": "theme"})));
    held.wait_for_hits(1);

    paint(&ns, "theme", "green");
    paint(&ns, "marker", "grey");
    host.wait_for_count("trimtab_cache_objects", &[("kind", "ConfigMap")], 2);
    held.lift();

    ns.wait_for_field(WIDGET, "a", "/status/colour", "green");
    eventually_eq("it ran twice", ["a: red, 0", "a: green, 0"], || said(&host));
}
