//! Reading objects in place, and walking between them.

use trimtab_sdk::prelude::*;
use trimtab_sdk::serde_json::value::RawValue;

fn raw(members: &str) -> Object {
    Object::from_serde(
        &RawValue::from_string(format!(r#"{{ "apiVersion" : "v1", "kind": "Pod", {members} }}"#)).unwrap(),
    )
    .unwrap()
}

#[test]
fn brackets_quotes_and_escapes_in_text_are_only_text() {
    let pod = raw(
        r#""spec": {"a": "}\"],\\", "b": [{"name": "{"}, []], "c\u002ed": 1 , "é": true}, "metadata": {"name": "a\u0062"}"#,
    );
    assert_eq!(pod.field::<String>("spec.a").unwrap(), "}\"],\\");
    assert_eq!(pod.field::<u8>(r#"spec."c.d""#).unwrap(), 1);
    assert!(pod.field::<bool>("spec.é").unwrap());
    assert_eq!(pod.name(), "ab");
    assert_eq!(pod.field::<u8>("spec.b.name").unwrap_err().to_string(), "Pod ab: spec.b.name is missing");
}

#[test]
fn a_field_is_never_taken_from_beyond_its_parent() {
    let object = raw(r#""spec": {"a": {}, "b": null, "c": 7, "d": [{"e": 1}]}, "e": 2, "status": {"a": {"e": 3}}"#);
    for path in ["spec.a.e", "spec.b", "spec.b.e", "spec.c.e", "spec.d.e", "spec.e", "none.e"] {
        assert_eq!(object.field::<Option<u32>>(path).unwrap(), None, "{path}");
    }
    assert_eq!(["spec.c", "e", "status.a.e"].map(|path| object.field::<u32>(path).unwrap()), [7, 2, 3]);
    let error = object.field_or_default::<Vec<std::collections::BTreeMap<String, bool>>>("spec.d").unwrap_err();
    assert!(error.to_string().contains("spec.d[0].e"), "{error}");
}

#[test]
fn order_nulls_and_escapes_are_no_change() {
    let before = raw(r#""spec": {"a": [{"x": 1, "y": "<"}], "b": null}"#);
    let change =
        |after: &str| Event::updated(&before, &raw(after)).first_change([]).unwrap().map(|path| path.to_string());
    assert_eq!(change(r#""spec":{"a":[{"y":"\u003c","x":1}]}"#), None);
    assert_eq!(change(r#""spec":{"a":[{"y":"<","x":2}]}"#).unwrap(), "spec.a");
    assert_eq!(change(r#""spec":{"a":[{"y":"<","x":1},{}]}"#).unwrap(), "spec.a");
    assert_eq!(change(r#""spec":{"b":false,"a":[{"y":"<","x":1}]}"#).unwrap(), "spec.b");
}

#[test]
fn walks_end_on_a_cycle_and_name_each_object_once() {
    let (one, two) = (Object::new(CONFIG_MAP, "shop/one"), Object::new(CONFIG_MAP, "shop/two"));
    let pod = Object::new(POD, "pod").owned_by(&one).with_owner(OwnerReference::to(&two));
    let cx = Context::fake([&one.clone().owned_by(&two), &two.owned_by(&one), &pod]);
    assert_eq!(cx.ancestors(&pod, CONFIG_MAP, Follow::All).unwrap().len(), 2);
    assert_eq!(cx.descendants(&one, POD, Follow::All).unwrap().len(), 1);
}

#[test]
fn an_owner_may_be_cluster_scoped_and_named_in_another_version() {
    let tenant = Object::new(Kind::new("example.com/v2", "Tenant"), "acme");
    let pod = Object::new(POD, "shop/pod").owned_by(&tenant.clone().with("apiVersion", "example.com/v1"));
    let cx = Context::fake([&tenant, &pod]);
    assert_eq!(cx.ancestor(&pod, tenant.kind()).unwrap().unwrap().key(), "acme");
    assert_eq!(cx.children(&tenant, POD).unwrap()[0].key(), "shop/pod");
}

#[test]
fn a_walk_stops_at_a_kind_that_the_manifest_does_not_list() {
    let web = Object::new(DEPLOYMENT, "shop/web");
    let replicas = Object::new(REPLICA_SET, "web-1").owned_by(&web);
    let cx = Context::fake([&web, &replicas]).with_readable([POD, DEPLOYMENT]);
    assert_eq!(cx.ancestor(&Object::new(POD, "a").owned_by(&replicas), DEPLOYMENT).unwrap(), None);
}

#[test]
fn a_finalizer_is_never_added_or_removed_by_a_plan_that_keeps_going() {
    let (cx, page, finalizer) =
        (Context::fake([]), Object::new(CONFIG_MAP, "shop/page"), Finalizer::new("example.com/f"));
    let reckless = || Plan::new().keep_going();
    let guard =
        |page: &Object| finalizer.guard(&cx, page, || Ok(reckless()), || Ok(Cleanup::Done(reckless()))).unwrap();
    assert!(!guard(&page).keeps_going());
    let page = guard(&page).patched(&page);
    assert!(guard(&page).keeps_going());
    assert!(!guard(&page.with("metadata.deletionTimestamp", cx.now())).keeps_going());
}
