//! `status-loop`.

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet;
use trimtab_testbed::stories::status_loop::{manifest, play};

use super::tell;

#[test]
fn a_time_stamp_in_status_costs_one_reconcile_per_spec_change_or_else_trips_the_breaker() {
    let ns = Namespace::shared("status-loop");
    play(&ns, &ns.host(manifest()).start(), &tell);
}

#[test]
fn it_serves_a_kind_with_no_generation_and_ignores_what_it_is_told_to_but_a_deletion() {
    let ns = Namespace::shared("status-ignore");
    let stamp = json!({"merge": {"metadata": {"annotations": {"stamp": "$random", "size": "$object/data/size"}}}});
    let steps = json!([{"finalizer": {"name": "example.com/hold", "do": [stamp]}}]);
    let quiet = json!({"module": "builtin:status-loop", "config": {"ignore": ["metadata"]}});
    let spec = json!({
        "policies": {"puppet": puppet::policy(json!({"do": steps})), "quiet": quiet},
        "for": CONFIG_MAP.with(json!({"predicates": ["quiet"]})),
        "writes": [CONFIG_MAP.with(json!({"verbs": ["patch", "finalizers"]}))],
    });
    let host = ns.host(puppet::controller("stamp", Value::Null, spec)).start();

    for size in ["1", "2"] {
        ns.apply(CONFIG_MAP.object("a", json!({"data": {"size": size}})));
        ns.wait_for_field(CONFIG_MAP, "a", "/metadata/annotations/size", size);
    }
    assert_eq!(host.settles().reconciles, 2);

    assert_eq!(ns.get(CONFIG_MAP, "a")["metadata"]["finalizers"], json!(["example.com/hold"]));
    ns.delete(CONFIG_MAP, "a");
    ns.wait_until_gone(CONFIG_MAP, "a");
}
