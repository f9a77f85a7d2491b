//! What an administrator sees of rewinding. The host's own tests show that it leaves no trace.

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet;

const FALLBACKS: &str = "trimtab_rewind_fallbacks_total";

fn sizer(ns: &Namespace) -> Launch {
    ns.host(puppet::controller("sizer", json!([puppet::copy_size()]), json!({})))
}

#[test]
fn a_fallback_is_counted_each_time_and_logged_once() {
    let ns = Namespace::shared("fallback");
    let host = sizer(&ns).start();
    ns.create(puppet::widget("small", json!({"size": 1})));
    ns.wait_for_field(WIDGET, "small", "/status/size", json!(1));
    assert_eq!(host.count(FALLBACKS, &[]), 0);

    for name in ["large", "larger"] {
        ns.create(puppet::widget(name, json!({"size": 2, "ballast": "x".repeat(500_000)})));
        ns.wait_for_field(WIDGET, name, "/status/size", json!(2));
    }
    host.wait_for_count(FALLBACKS, &[("reason", "grew")], 2);
    let log = host.log();
    let lines = log.lines().filter(|line| ["not rewound", "puppet", "grew"].iter().all(|part| line.contains(part)));
    assert_eq!(lines.count(), 1, "{log}");
}

#[test]
fn no_rewind_gives_each_call_a_new_instance() {
    let ns = Namespace::shared("no-rewind");
    let host = sizer(&ns).flags(["--no-rewind"]).start();
    ns.create(puppet::widget("a", json!({"size": 1})));
    ns.wait_for_field(WIDGET, "a", "/status/size", json!(1));
    host.settles();
    let calls = host.count("trimtab_policy_calls_total", &[]);
    assert!(calls > 0);
    assert_eq!(host.count(FALLBACKS, &[("reason", "disabled")]), calls);
}
