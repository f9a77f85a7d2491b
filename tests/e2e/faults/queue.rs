//! One slow key among many.

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet::widget;

use super::support::{copier, resize};

#[test]
fn a_spinning_policy_and_a_held_write_block_no_other_key_and_no_lease() {
    let ns = Namespace::shared("slow");
    let proxy = ns.proxy();
    let mut manifest = copier();
    manifest["spec"]["policies"]["puppet"]["limits"]["time"] = "500ms".into();
    ns.create(widget("a-held", json!({"size": 1})));
    ns.create(widget("a-spinning", json!({"size": 1, "do": ["spin"]})));
    let others: Vec<_> = (0..48).map(|index| format!("other-{index}")).collect();
    others.iter().for_each(|name| drop(ns.create(widget(name, json!({"size": 1})))));
    let held = proxy.on(Match::writes().named("a-held"), Fault::Hold);
    let flags = ["--leader-elect", "--leader-elect-retry-period=500ms", "--leader-election-namespace", &ns.name];
    let host = ns.host(manifest).via(&proxy).flags(flags).start();

    held.wait_for_hits(1);
    others.iter().for_each(|name| ns.wait_for_field(WIDGET, name, "/status/size", 1));
    host.wait_for_log(&["a-spinning", "timeout"]);
    host.wait_for_count("workqueue_retries_total", &[], 2);
    resize(&ns, "other-0", 2);
    let renewed = || ns.get(LEASE, "trimtab")["spec"]["renewTime"].clone();
    let before = renewed();
    eventually("the lease is renewed", || renewed() != before);

    assert_eq!(ns.get(WIDGET, "a-spinning")["status"], Value::Null);
    held.lift();
    ns.wait_for_field(WIDGET, "a-held", "/status/size", 1);
}
