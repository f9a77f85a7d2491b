//! Live reads that fail. None may pass for "absent" or for "unchanged".

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet::{controller, widget};

use super::support::{apply_child, parent_of};

/// The 404 names no object, like that of a proxy or of a path that is not served.
const FAULTS: [Fault; 4] = [Fault::Cut, Fault::Refuse(403), Fault::Refuse(404), Fault::Refuse(503)];

/// Fails the next reads of that resource in each way, and then all of them until the rule is lifted.
fn fail_reads(proxy: &Proxy, resource: &str, start: impl FnOnce()) -> trimtab_testbed::proxy::Rule {
    let reads = || Match::verbs(&["get"]).of(resource);
    // Every rule counts each read, and the oldest that strikes it decides.
    let rules: Vec<_> = FAULTS.iter().zip(1..).map(|(fault, limit)| proxy.on_first(limit, reads(), *fault)).collect();
    let rest = proxy.on(reads(), Fault::Refuse(500));
    start();
    rest.wait_for_hits(rules.len() + 1);
    rest
}

#[test]
fn an_uncached_object_that_cannot_be_read_is_not_shown_as_absent() {
    let ns = Namespace::shared("unread");
    let proxy = ns.proxy();
    ns.create(SECRET.object("key", json!({})));
    let steps = json!([
        {"get": SECRET.with(json!({"as": "secret", "name": "key"}))},
        {"status": {"found": "${secret/metadata/name}"}},
    ]);
    let manifest = controller("reader", steps, json!({"reads": [SECRET.with(json!({"cache": false}))]}));
    let _host = ns.host(manifest).via(&proxy).start();

    let failing = fail_reads(&proxy, "secrets", || drop(ns.create(widget("a", json!({})))));

    assert_eq!(proxy.requests(Match::writes()).len(), 0);
    failing.lift();
    ns.wait_for_field(WIDGET, "a", "/status/found", "key");
}

#[test]
fn neither_an_owner_nor_a_deletion_is_believed_until_a_live_read_confirms_it() {
    let ns = Namespace::shared("unconfirmed");
    let proxy = ns.proxy();
    let steps = json!([{"if": {"value": "$object", "then": [apply_child()], "else": [{"log": "it is gone"}]}}]);
    let host = ns.host(parent_of(&[CONFIG_MAP], steps)).via(&proxy).start();

    let failing = fail_reads(&proxy, "widgets", || drop(ns.create(widget("a", json!({})))));
    assert_eq!(proxy.requests(Match::writes()).len(), 0);
    failing.lift();
    ns.wait_for(CONFIG_MAP, "a");

    let failing = fail_reads(&proxy, "widgets", || ns.delete(WIDGET, "a"));
    assert!(!host.log().contains("it is gone"));
    failing.lift();
    host.wait_for_log(&["it is gone"]);
}
