//! Guarantee 2: a policy never sees a half-filled cache, and always sees its controller's own writes.

use super::*;

#[test]
fn guarantee_2_a_policy_never_sees_a_half_filled_cache() {
    /// More than one page.
    const COUNT: usize = 520;
    let ns = Namespace::shared("half-filled");
    let proxy = ns.proxy();
    for number in 0..COUNT {
        ns.create(CONFIG_MAP.object(&format!("item-{number}"), json!({})));
    }
    ns.create(sized("a", 1));
    let steps = json!([{"find": CONFIG_MAP.with(json!({"as": "all"}))}, {"log": "${object/spec/size} sees ${all/#}"}]);
    let hold_second_page = || proxy.on(Match::lists().of("configmaps").uri_contains("continue="), Fault::Hold);

    let second_page = hold_second_page();
    let host = puppet_host(&ns, steps, json!({"reads": [source(CONFIG_MAP)]})).via(&proxy).spawn();
    second_page.wait_for_hits(1);
    host.wait_for_count("trimtab_cache_objects", &[("kind", "Widget")], 1);
    host.wait_until_unready(&["puppet", "ConfigMap"]);
    second_page.lift();
    wait_until_said(&host, &format!("1 sees {COUNT}"));

    let second_page = hold_second_page();
    hold_a_new_list(&proxy, "configmaps").lift();
    second_page.wait_for_hits(1);
    resize(&ns, "a", 2);
    wait_until_said(&host, &format!("2 sees {COUNT}"));
    second_page.lift();
    host.wait_for_count("trimtab_watch_lists_total", &[("kind", "ConfigMap")], 2);

    assert_eq!(said(&host), [format!("1 sees {COUNT}"), format!("2 sees {COUNT}")]);
}

#[test]
fn guarantee_2_a_policy_always_sees_its_controllers_own_writes_and_deletions() {
    let ns = Namespace::shared("own-writes");
    let proxy = ns.proxy();
    let look = json!([
        {"find": CONFIG_MAP.with(json!({"as": "all"}))},
        {"log": "${key/name} sees ${all/#}: ${all/0/data/state}"},
    ]);
    let spec = json!({
        "reads": [CONFIG_MAP.with(json!({"track": false}))],
        "writes": [grant(CONFIG_MAP, &["create", "patch", "delete"])],
    });
    let host = puppet_host(&ns, look, spec).via(&proxy).start();
    let late_watch = proxy.on(Match::watches().of("configmaps"), Fault::Hold);
    let create = |state| json!({"create": CONFIG_MAP.with(json!({"metadata": {"generateName": "made-"}, "data": {"state": state}}))});

    // Each step is another key's, and sees what the one before it did.
    for (name, step, sees) in [
        ("first", create("new"), "0: "),
        ("second", json!({"patch": {"target": "$all/0", "body": {"data": {"state": "patched"}}}}), "1: new"),
        ("third", json!({"delete": "$all/0"}), "1: patched"),
        ("fourth", create("again"), "0: "),
        ("fifth", json!("keepGoing"), "1: again"),
    ] {
        ns.create(puppet::widget(name, json!({"do": [step]})));
        wait_until_said(&host, &format!("{name} sees {sees}"));
    }
    assert_eq!(host.count("trimtab_cache_objects", &[("kind", "ConfigMap")]), 0, "the watch brought none of it");

    late_watch.lift();
    ns.create(sized("last", 1));
    wait_until_said(&host, "last sees 1: again");
    assert_eq!(ns.list(CONFIG_MAP).len(), 1);
}
