//! A deleted namespace takes its Roles with it, also while finalizers are still on its objects.

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet::controller;

use super::support::{FINALIZER, grant};

const ROLE: Kind = Kind::new("rbac.authorization.k8s.io/v1", "Role");

/// A namespace that is being deleted and has lost its Roles, with a Widget that is still held. Its host, which lives
/// elsewhere and has the rights that `trimtab rbac FLAGS` prints, is not running.
fn deleted_with_a_held_widget(flags: &[&str], impersonates: bool) -> (Namespace, Launch) {
    let (home, doomed) = (Namespace::shared("home"), Namespace::shared("doomed"));
    // The cleanup must read and write a second kind before the Widget can go.
    let release =
        json!({"target": CONFIG_MAP.with(json!({"name": "child"})), "body": {"metadata": {"finalizers": null}}});
    let cleanup = json!([
        {"get": CONFIG_MAP.with(json!({"as": "child", "name": "child"}))},
        {"if": {"value": "$child", "then": [{"patch": release}]}},
    ]);
    let mut spec = json!({
        "namespaces": [doomed.name],
        "reads": [CONFIG_MAP.with(json!({}))],
        "writes": [grant(WIDGET, &["finalizers"]), grant(CONFIG_MAP, &["patch", "finalizers"])],
    });
    if impersonates {
        spec["serviceAccount"] = doomed.account("bot").name.into();
    }
    let steps = json!([{"finalizer": {"name": FINALIZER, "cleanup": cleanup}}]);
    let account = home.account("host");
    let launch = home.host(controller("holder", steps, spec)).as_account(&account);
    let (directory, subject) = (launch.directory().to_string_lossy(), format!("{}:host", home.name));
    let arguments = ["rbac", &directory, "--name", &home.name, "--service-account", &subject];
    home.apply_yaml(&trimtab(arguments.iter().chain(flags)).success());

    doomed.create(CONFIG_MAP.object("child", json!({"metadata": {"finalizers": [FINALIZER]}})));
    doomed.create(WIDGET.object("a", json!({})));
    let host = launch.start();
    doomed.wait_for_field(WIDGET, "a", "/metadata/finalizers", json!([FINALIZER]));
    // An open watch survives the loss of its right, and would hide that a new one is refused.
    host.stop();

    home.delete(NAMESPACE, &doomed.name);
    eventually("the Roles are gone", || doomed.names(ROLE).is_empty());
    eventually("the Widget is terminating", || doomed.get(WIDGET, "a")["metadata"]["deletionTimestamp"].is_string());
    (doomed, launch)
}

#[test]
fn with_roles_alone_the_host_is_locked_out_of_a_deleted_namespace() {
    let (doomed, launch) = deleted_with_a_held_widget(&[], false);

    launch.spawn().wait_until_unready(&["cannot list widgets", "Forbidden"]);

    assert!(doomed.exists(WIDGET, "a"));
}

#[test]
fn with_rights_that_outlive_it_a_deleted_namespace_ends() {
    let (doomed, launch) = deleted_with_a_held_widget(&["--outlive-namespaces"], false);

    let _host = launch.start();

    doomed.wait_until_gone(NAMESPACE, &doomed.name);
}

#[test]
fn a_deleted_namespace_ends_although_the_controllers_account_was_in_it() {
    let (doomed, launch) = deleted_with_a_held_widget(&["--outlive-namespaces"], true);

    let _host = launch.start();

    doomed.wait_until_gone(NAMESPACE, &doomed.name);
}
