//! Children whose owner is gone, going or out of reach.

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet::{controller, widget};

use super::support::{FINALIZER, apply_child, grant, parent_of};

#[test]
fn no_child_is_made_for_a_parent_whose_deletion_the_host_has_not_heard_of() {
    let ns = Namespace::shared("dead-parent");
    let proxy = ns.proxy();
    let host = ns.host(parent_of(&[CONFIG_MAP], json!([apply_child()]))).via(&proxy).start();
    for name in ["deleted", "orphaning"] {
        ns.create(widget(name, json!({"size": 1})));
        ns.wait_for(CONFIG_MAP, name);
    }
    let before = host.settles();

    let _blind = proxy.on(Match::watches().of("widgets"), Fault::Hold);
    ns.delete(WIDGET, "deleted");
    ns.delete_with(WIDGET, "orphaning", Propagation::Orphan);
    ns.wait_until_gone(CONFIG_MAP, "deleted");
    ns.wait_until_gone(WIDGET, "orphaning");
    host.wait_for_count("controller_runtime_reconcile_total", &[], before.reconciles + 2);

    assert_eq!(host.settles().writes, before.writes);
    assert_eq!(ns.names(CONFIG_MAP), ["orphaning"]);
    assert_eq!(ns.get(CONFIG_MAP, "orphaning")["metadata"]["ownerReferences"], Value::Null);
}

#[test]
fn a_patch_of_owners_is_planned_anew_where_they_have_changed_unheard() {
    let ns = Namespace::shared("shifted");
    let proxy = ns.proxy();
    let remove = json!({"target": "$shared", "format": "json", "body": [{"op": "remove", "path": "/metadata/ownerReferences/0"}]});
    let steps = json!([
        {"get": CONFIG_MAP.with(json!({"as": "shared", "name": "shared"}))},
        {"if": {"value": "$shared/metadata/ownerReferences/0/name", "equals": "first", "then": [{"patch": remove}]}},
    ]);
    let owners = ["first", "second"].map(|name| {
        let mut reference = owner_reference(&ns.create(CONFIG_MAP.object(name, json!({}))));
        reference["controller"] = false.into();
        reference
    });
    ns.create(CONFIG_MAP.object("shared", json!({"metadata": {"ownerReferences": owners}})));
    let spec = json!({"reads": [CONFIG_MAP.with(json!({}))], "writes": [grant(CONFIG_MAP, &["patch", "own"])]});
    let host = ns.host(controller("remover", steps, spec)).via(&proxy).start();

    let _blind = proxy.on(Match::watches().of("configmaps"), Fault::Hold);
    ns.merge(CONFIG_MAP, "shared", json!({"metadata": {"ownerReferences": [owners[1]]}}));
    ns.create(widget("a", json!({})));
    host.wait_for_count("controller_runtime_reconcile_total", &[("result", "success")], 1);

    assert_eq!(ns.get(CONFIG_MAP, "shared")["metadata"]["ownerReferences"], json!([owners[1]]));
    assert_eq!(host.count("trimtab_writes_total", &[("result", "stale")]), 1);
}

#[test]
fn a_foreground_deletion_ends_although_the_policy_keeps_planning_children() {
    let ns = Namespace::shared("foreground");
    // The reference is spelt out, so that it is the host that must hold back and not the SDK.
    let reference = owner_reference(&WIDGET.object("$key/name", json!({"metadata": {"uid": "$object/metadata/uid"}})));
    let child = |name| json!({"apply": CONFIG_MAP.object(name, json!({"metadata": {"ownerReferences": [reference]}}))});
    let steps = json!([{"if": {"value": "$object", "then": [child("quick"), child("slow")]}}]);
    let host = ns.host(parent_of(&[CONFIG_MAP], steps)).start();
    ns.create(widget("a", json!({})));
    ns.wait_for(CONFIG_MAP, "slow");
    ns.merge(CONFIG_MAP, "slow", json!({"metadata": {"finalizers": [FINALIZER]}}));
    let before = host.settles();

    ns.delete_with(WIDGET, "a", Propagation::Foreground);
    ns.wait_until_gone(CONFIG_MAP, "quick");
    let during = host.settles();
    ns.merge(CONFIG_MAP, "slow", json!({"metadata": {"finalizers": null}}));

    ns.wait_until_gone(WIDGET, "a");
    assert!(during.reconciles > before.reconciles);
    assert_eq!(host.settles().writes, before.writes);
    assert_eq!(ns.names(CONFIG_MAP), [""; 0]);
}

#[test]
fn a_plan_with_an_owner_that_the_collector_would_not_find_is_refused_whole() {
    let (ns, other) = (Namespace::shared("far-owner"), Namespace::shared("far-child"));
    let role = Kind::new("rbac.authorization.k8s.io/v1", "ClusterRole");
    let mut manifest = parent_of(&[CONFIG_MAP, role], json!([{"status": {"started": true}}]));
    manifest["spec"]["namespaces"] = json!([ns.name, other.name]);
    let host = ns.host(manifest).as_admin().start();

    let far = CONFIG_MAP.object("child", json!({"metadata": {"namespace": other.name}}));
    ns.create(widget("far", json!({"do": [{"applyChild": far}]})));
    ns.create(widget("wide", json!({"do": [{"applyChild": role.object(&ns.name, json!({}))}]})));

    host.wait_for_log(&["/far", "is in another namespace"]);
    host.wait_for_log(&["/wide", "cluster-scoped object cannot be owned"]);
    assert_eq!(host.count("trimtab_writes_total", &[]), 0);
    assert_eq!(ns.get(WIDGET, "far")["status"], Value::Null);
    assert!(!other.exists(CONFIG_MAP, "child") && !ns.exists(role, &ns.name));
}
