//! Guarantee 8: a policy harms only its own key.

use super::*;

#[test]
fn guarantee_8_a_policy_harms_only_its_own_key() {
    let ns = Namespace::shared("harm");
    let mut policy = puppet::policy(json!({"do": [puppet::copy_size()]}));
    policy["limits"] = json!({"time": "300ms", "memory": "16Mi"});
    let neighbour = json!({"for": source(PROVIDER), "writes": [grant(PROVIDER, &["status"])]});
    let host = puppet_host(&ns, Value::Null, json!({"policies": {"puppet": policy}}))
        .manifest("neighbour.yaml", puppet::controller("neighbour", json!([puppet::copy_size()]), neighbour))
        .start();
    // Each plan has a sound write of status first.
    let misdeeds = [
        ("trap", json!({"panic": "on purpose"})),
        ("memory", json!("allocate")),
        ("oversized", json!({"manyActions": 10_001})),
        ("ungranted", json!({"merge": {"spec": {"size": 9}}})),
        ("timeout", json!("spin")),
    ];

    for (kind, step) in &misdeeds {
        ns.create(puppet::widget(kind, json!({"size": 1, "do": [step]})));
        host.wait_for_count("trimtab_policy_failures_total", &[("controller", "puppet"), ("kind", kind)], 1);
        host.wait_for_log(&[
            "policy failed",
            &format!(r#""key":"{}/{kind}""#, ns.name),
            &format!(r#""kind":"{kind}""#),
        ]);
    }

    for kind in [WIDGET, PROVIDER] {
        ns.create(kind.object("sound", json!({"spec": {"size": 2}})));
        ns.wait_for_field(kind, "sound", "/status/size", 2);
    }
    assert_eq!(host.get("/readyz").status, 200);
    for (kind, _) in misdeeds {
        assert!(host.requests(Match::writes().named(kind)).is_empty(), "{kind}");
        ns.merge(WIDGET, kind, json!({"spec": {"do": null}}));
        ns.wait_for_field(WIDGET, kind, "/status/size", 1);
    }
}

#[test]
fn guarantee_8_each_call_gets_a_fresh_instance_unless_the_policy_is_reused() {
    for (reuse, calls) in [(false, ["1", "1", "1"]), (true, ["1", "2", "3"])] {
        let ns = Namespace::shared("instances");
        let mut policy = puppet::policy(json!({"do": [{"log": "${calls}"}]}));
        policy["reuse"] = reuse.into();
        for name in ["a", "b", "c"] {
            ns.create(sized(name, 1));
        }
        let host = puppet_host(&ns, Value::Null, json!({"workers": 1, "policies": {"puppet": policy}})).start();
        eventually_eq("each call has said how many its instance has served", calls, || said(&host));
    }
}
