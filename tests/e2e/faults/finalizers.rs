//! Finalizers that are stripped, raced, or left behind by a selector.

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet::controller;

use super::support::{FINALIZER, grant};

/// A controller that finalizes the objects of `source`. Its cleanup leaves a Secret of the object's name.
fn cleaner(name: &str, mut source: Value) -> Value {
    source["predicates"] = json!(["status-loop"]);
    let cleanup = json!([{"apply": SECRET.object("$key/name", json!({}))}]);
    let writes = json!([grant(Kind::of(&source), &["finalizers"]), grant(SECRET, &["apply"])]);
    let spec = json!({"for": source, "reads": [SECRET.with(json!({}))], "writes": writes});
    controller(name, json!([{"finalizer": {"name": FINALIZER, "cleanup": cleanup}}]), spec)
}

#[track_caller]
fn wait_for_finalizers(ns: &Namespace, kind: Kind, name: &str, finalizers: Value) {
    ns.wait_for_field(kind, name, "/metadata/finalizers", finalizers);
}

#[test]
fn finalizers_and_deletions_pass_the_status_filter_with_or_without_a_generation() {
    let ns = Namespace::shared("stripped");
    let kinds = [(WIDGET, "widget"), (CONFIG_MAP, "config-map")];
    let [one, two] = kinds.map(|(kind, name)| cleaner(name, kind.with(json!({}))));
    let _host = ns.host(format!("{one}\n---\n{two}")).start();

    for (kind, name) in kinds {
        ns.create(kind.object(name, json!({})));
        wait_for_finalizers(&ns, kind, name, json!([FINALIZER]));
        ns.merge(kind, name, json!({"metadata": {"finalizers": null}}));
        wait_for_finalizers(&ns, kind, name, json!([FINALIZER]));
        ns.delete(kind, name);
        ns.wait_until_gone(kind, name);
        assert!(ns.exists(SECRET, name));
    }
}

#[test]
fn an_object_that_is_terminating_at_start_is_cleaned_up() {
    let ns = Namespace::shared("terminating");
    ns.create(WIDGET.object("a", json!({"metadata": {"finalizers": [FINALIZER]}})));
    ns.delete(WIDGET, "a");

    let _host = ns.host(cleaner("cleaner", WIDGET.with(json!({})))).start();

    ns.wait_until_gone(WIDGET, "a");
    assert!(ns.exists(SECRET, "a"));
}

#[test]
fn a_race_for_the_list_of_finalizers_removes_only_ours() {
    let ns = Namespace::shared("race");
    let proxy = ns.proxy();
    let (quick, slow) = ("example.com/quick", "example.com/slow");
    ns.create(WIDGET.object("a", json!({"metadata": {"finalizers": [quick, FINALIZER, slow]}})));
    let _host = ns.host(cleaner("cleaner", WIDGET.with(json!({})))).via(&proxy).start();
    let held = proxy.on(Match::writes().of("widgets"), Fault::Hold);

    ns.delete(WIDGET, "a");
    held.wait_for_hits(1);
    ns.merge(WIDGET, "a", json!({"metadata": {"finalizers": [FINALIZER, slow]}}));
    held.lift();

    wait_for_finalizers(&ns, WIDGET, "a", json!([slow]));
    assert_eq!(proxy.requests(Match::writes().of("widgets"))[0].code, Some(409));
}

#[test]
fn leaving_the_selector_releases_the_finalizer_and_cleans_up_nothing() {
    let ns = Namespace::shared("selector");
    let proxy = ns.proxy();
    let host = ns.host(cleaner("cleaner", WIDGET.with(json!({"labels": "managed=yes"})))).via(&proxy).start();
    for name in ["deleted", "left", "left-unseen"] {
        ns.create(WIDGET.object(name, json!({"metadata": {"labels": {"managed": "yes"}}})));
        wait_for_finalizers(&ns, WIDGET, name, json!([FINALIZER]));
    }
    let leave = |name| ns.merge(WIDGET, name, json!({"metadata": {"labels": null}}));

    leave("left");
    wait_for_finalizers(&ns, WIDGET, "left", Value::Null);
    ns.delete(WIDGET, "deleted");
    ns.wait_until_gone(WIDGET, "deleted");

    // This time only a list shows that the object is missing.
    let held = proxy.on(Match::lists().of("widgets"), Fault::Hold);
    let _expired = proxy.on_first(1, Match::watches().of("widgets"), Fault::Gone);
    held.wait_for_hits(1);
    leave("left-unseen");
    held.lift();
    wait_for_finalizers(&ns, WIDGET, "left-unseen", Value::Null);
    ns.delete(WIDGET, "left");

    host.settles();
    assert_eq!(ns.names(WIDGET), ["left-unseen"]);
    assert_eq!(ns.names(SECRET), ["deleted"]);
}
