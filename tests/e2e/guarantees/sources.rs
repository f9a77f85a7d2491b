//! What a source asks of the API server, and where its events lead.

use super::*;

#[test]
fn labels_fields_and_namespaces_bound_a_watch_which_controllers_share() {
    let (ns, second, outside) = (Namespace::shared("scope"), Namespace::shared("scope"), Namespace::shared("scope"));
    let secret = |name: &str, ours: &str, kind: &str| {
        SECRET.object(name, json!({"metadata": {"labels": {"ours": ours}}, "type": kind}))
    };
    let watch = SECRET.with(json!({"labels": "ours=yes", "fieldSelector": "type=example.com/wanted"}));
    let controller = |name: &str| {
        let spec = json!({"for": null, "writes": null, "watches": [watch], "namespaces": [ns.name, second.name]});
        puppet::controller(name, json!([{"log": format!("{name} ${{key/name}}")}]), spec)
    };
    let host =
        ns.host(controller("one")).manifest("two.yaml", controller("two")).flags(["--log-format", "json"]).start();

    outside.create(secret("outside", "yes", "example.com/wanted"));
    ns.create(secret("other-label", "no", "example.com/wanted"));
    ns.create(secret("other-type", "yes", "Opaque"));
    ns.create(secret("here", "yes", "example.com/wanted"));
    second.create(secret("there", "yes", "example.com/wanted"));

    // With no `for` and no mapper, an event enqueues its own object's key.
    for line in ["one here", "one there", "two here", "two there"] {
        wait_until_said(&host, line);
    }
    assert_eq!(host.settles().reconciles, 4);
    assert_eq!(host.count("trimtab_cache_objects", &[]), 2);
    assert_eq!([Match::lists(), Match::watches()].map(|verb| host.requests(verb.of("secrets")).len()), [2, 2]);
}

#[test]
fn a_watch_with_no_mapper_wakes_the_controlling_owner_and_predicates_keep_to_their_source() {
    let ns = Namespace::shared("owners");
    let host = puppet_host(&ns, json!([say_size()]), json!({"watches": [source(PROVIDER)]})).start();
    let [controller, bystander] = ["controller", "bystander"].map(|name| ns.create(sized(name, 1)));
    host.wait_for_count("controller_runtime_reconcile_total", &[], 2);
    let mut other = owner_reference(&bystander);
    other["controller"] = false.into();

    ns.create(
        PROVIDER.object("child", json!({"metadata": {"ownerReferences": [other, owner_reference(&controller)]}})),
    );
    host.wait_for_count("controller_runtime_reconcile_total", &[], 3);
    // `status-loop` guards the Widgets alone.
    ns.merge_status(PROVIDER, "child", json!({"phase": "Up"}));
    host.wait_for_count("controller_runtime_reconcile_total", &[], 4);

    eventually_eq("only the controlling owner runs", vec!["controller:1"; 2], || said(&host).split_off(2));
}

#[test]
fn a_policy_gets_only_the_fields_that_it_needs_and_may_read_what_is_uncached_or_not_installed() {
    const ABSENT: Kind = Kind::new("absent.example.com/v1", "Absentee");
    let ns = Namespace::shared("reading");
    ns.create(CONFIG_MAP.object("a", json!({"data": {"needed": "1", "bulk": "x".repeat(100_000)}})));
    ns.create(SECRET.object("a", json!({"type": "example.com/uncached"})));
    let steps = json!([
        get(CONFIG_MAP, "a"),
        {"get": SECRET.with(json!({"as": "secret", "name": "a"}))},
        {"find": ABSENT.with(json!({"as": "absent"}))},
        {"status": {"data": "$found/data", "type": "$secret/type", "absent": "$absent/#", "managed": "$object/metadata/managedFields"}},
    ]);
    let needs = json!([CONFIG_MAP.with(json!({"fields": ["data.needed"]}))]);
    let spec = json!({
        "policies": {"puppet": puppet::policy(json!({"do": steps, "needs": needs}))},
        "reads": [source(CONFIG_MAP), SECRET.with(json!({"cache": false})), ABSENT.with(json!({"optional": true}))],
    });
    let host = puppet_host(&ns, Value::Null, spec).start();

    ns.create(sized("a", 1));

    ns.wait_for_field(
        WIDGET,
        "a",
        "/status",
        json!({"data": {"needed": "1"}, "type": "example.com/uncached", "absent": 0}),
    );
    assert!((1..1_000).contains(&host.count("trimtab_cache_bytes", &[("kind", "ConfigMap")])));
    assert!(host.requests(Match::verbs(&["list", "watch"]).of("secrets")).is_empty());
}
