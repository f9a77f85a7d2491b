//! Values that must cross the wire unchanged.

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet::widget;

use super::support::{grant, more_reconciles, parent_of};

#[test]
fn numbers_and_odd_characters_survive_a_patch_and_an_apply_and_settle() {
    let ns = Namespace::shared("values");
    let proxy = ns.proxy();
    let text = "\0\t\r\n\u{1b}\u{7f}\u{85}\u{a0}\u{2028} \u{2029}\u{feff}\u{fffd}\u{ffff}é😀\\/\"' # <a> &b";
    let exact =
        json!([9_007_199_254_740_993_i64, i64::MAX, i64::MIN, 1_000_000, 0.1, 1e21, 1.5e-7, text, "on", "0644"]);
    let values = json!({"exact": exact, "keys": {"<<": {"a": 1}, "no": 1, "1.10": 1, text: 1}});
    let copy = json!({"values": "$object/spec/values", "whole": 1.0});
    let steps = json!([{"applyChild": PROVIDER.object("copy", json!({"spec": copy}))}, {"status": copy}, {"requeueAfterMs": 100}]);
    let host = ns.host(parent_of(&[PROVIDER], steps)).via(&proxy).start();

    ns.create(widget("a", json!({"values": values})));

    ns.wait_for_field(WIDGET, "a", "/status", json!({"values": values, "whole": 1}));
    assert_eq!(ns.get(PROVIDER, "copy")["spec"], json!({"values": values, "whole": 1}));
    more_reconciles(&host, 5);
    assert_eq!(proxy.requests(Match::writes()).len(), 2);
}

#[test]
fn a_field_that_the_server_drops_is_reported_and_not_sent_again() {
    let ns = Namespace::shared("dropped");
    let proxy = ns.proxy();
    ns.create(CONFIG_MAP.object("config", json!({})));
    let get = json!({"get": CONFIG_MAP.with(json!({"as": "config", "name": "config"}))});
    let patch = json!({"patch": {"target": "$config", "body": {"dta": {"a": "b"}}}});
    let mut manifest = parent_of(&[CONFIG_MAP], json!([get, patch, {"requeueAfterMs": 100}]));
    manifest["spec"]["writes"] = json!([grant(CONFIG_MAP, &["patch"])]);
    let host = ns.host(manifest).via(&proxy).start();

    ns.create(widget("a", json!({})));

    host.wait_for_log(&["the API server warns", "unknown field", "dta"]);
    more_reconciles(&host, 5);
    assert_eq!(proxy.requests(Match::writes()).len(), 1);
}
