//! CRDs that come, go and change while the host runs.

use trimtab_testbed::api::JSON;
use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet::{controller, copy_size, widget};

use super::support::grant;

fn copier_of(kind: Kind) -> Value {
    let spec = json!({"for": kind.with(json!({})), "writes": [grant(kind, &["status"])]});
    controller("copier", json!([copy_size()]), spec)
}

fn uninstall(ns: &Namespace, kind: Kind) {
    let definition = kind.definition();
    ns.delete(CRD, name_of(&definition));
    ns.wait_until_gone(CRD, name_of(&definition));
}

#[test]
fn a_crd_may_come_late_go_and_come_back() {
    let (ns, kind) = (Namespace::shared("late-crd"), Kind::new("late.example.com/v1", "Gadget"));
    let find = json!({"find": kind.with(json!({"as": "all"}))});
    let optional = json!({"reads": [kind.with(json!({"optional": true}))]});
    let counter = controller("counter", json!([find, {"status": {"count": "$all/#"}}]), optional);
    ns.create(widget("a", json!({})));
    let host = ns.host(format!("{}\n---\n{counter}", copier_of(kind))).spawn();

    for size in [1, 2] {
        let why = host.wait_until_unready(&["copier", "does not serve late.example.com/v1 Gadget"]);
        ns.wait_for_field(WIDGET, "a", "/status/count", 0);
        assert!(why.contains("is its CRD installed?"), "{why}");

        ns.install([kind.definition()]);
        let gadget = kind.object("a", json!({"spec": {"size": size}}));
        eventually("the kind is served", || ns.try_send("POST", &ns.collection(kind), JSON, &gadget).is_ok());
        ns.wait_for_field(kind, "a", "/status/size", size);
        ns.wait_for_field(WIDGET, "a", "/status/count", 1);
        host.wait_until_ready();
        uninstall(&ns, kind);
    }
}

#[test]
fn status_is_written_whether_a_crd_gains_or_loses_its_subresource() {
    let (ns, kind) = (Namespace::shared("changed-crd"), Kind::new("changed.example.com/v1", "Gadget"));
    let mut plain = kind.definition();
    plain["spec"]["versions"][0]["subresources"] = json!({});
    ns.install([plain.clone()]);
    ns.create(kind.object("a", json!({"spec": {"size": 1}})));
    let host = ns.host(copier_of(kind)).start();
    host.wait_for_log(&["403", "has no status subresource", "`patch`"]);
    let patch = json!({"apiGroups": ["changed.example.com"], "resources": ["gadgets"], "verbs": ["patch"]});
    ns.grant_rule(&host.account, patch);
    ns.wait_for_field(kind, "a", "/status/size", 1);

    for (size, definition, has_subresource) in [(2, kind.definition(), true), (3, plain, false)] {
        ns.install([definition]);
        // While it changes over, the server may drop the connection.
        eventually_eq("the change has reached the server", if has_subresource { 200 } else { 404 }, || {
            ns.try_send("GET", &ns.path(kind, "a/status"), JSON, &Value::Null).map_or_else(|no| no.code, |_| 200)
        });
        ns.merge(kind, "a", json!({"spec": {"size": size}}));
        ns.wait_for_field(kind, "a", "/status/size", size);
    }
    uninstall(&ns, kind);
}

#[test]
fn a_server_that_is_starting_does_not_make_an_optional_kind_empty() {
    let ns = Namespace::shared("starting");
    let proxy = ns.proxy();
    ns.create(PROVIDER.object("only", json!({})));
    ns.create(CONFIG_MAP.object("a", json!({})));
    let find = json!({"find": PROVIDER.with(json!({"as": "all"}))});
    let spec = json!({
        "for": CONFIG_MAP.with(json!({})),
        "reads": [PROVIDER.with(json!({"optional": true}))],
        "writes": [grant(CONFIG_MAP, &["patch"])],
    });
    let manifest = controller("counter", json!([find, {"merge": {"data": {"count": "${all/#}"}}}]), spec);
    let unlisted = proxy.on(Match::any().uri_contains("/apis/example.com/v1"), Fault::Refuse(404));
    let starting = proxy.on(Match::any().uri_contains("/readyz"), Fault::Refuse(500));
    let host = ns.host(manifest).via(&proxy).spawn();

    host.wait_until_unready(&["the API server is not ready"]);
    unlisted.lift();
    starting.lift();

    ns.wait_for_field(CONFIG_MAP, "a", "/data/count", "1");
    assert_eq!(proxy.requests(Match::writes()).len(), 1);
}
