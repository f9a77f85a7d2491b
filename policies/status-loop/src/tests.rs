use trimtab_sdk::serde_json::from_value;

use super::*;

fn widget() -> Object {
    Object::new(Kind::new("example.com/v1", "Widget"), "shop/one").with("spec.size", 1).with("metadata.generation", 1)
}

fn verdict(config: Value, event: &Event) -> Verdict {
    Context::fake([]).filter(&from_value::<StatusLoop>(config).unwrap(), event).unwrap()
}

fn after(config: Value, change: impl Fn(Object) -> Object) -> Verdict {
    verdict(config, &Event::updated(&widget(), &change(widget())))
}

#[test]
fn a_status_write_is_dropped_even_where_it_raises_the_generation() {
    let stamp = |widget: Object| widget.with("status.updated", "now").with("metadata.resourceVersion", "9");
    assert_eq!(after(json!({}), stamp), Verdict::drop("only status changed"));
    assert!(!after(json!({}), |widget| stamp(widget).with("metadata.generation", 2)).is_keep());
}

#[test]
fn any_other_change_is_kept_and_named() {
    for (path, value) in [
        ("spec.size", json!(2)),
        ("spec.size", Value::Null),
        ("spec.status", json!("nested")),
        ("spec.emptyDir", json!({})),
        ("data", json!({"a": "b"})),
        ("metadata.labels", json!({"a": "b"})),
        ("metadata.finalizers", json!(["a"])),
        ("metadata.deletionTimestamp", json!("2026-01-01T00:00:00Z")),
    ] {
        let verdict = after(json!({}), |widget| widget.with(path, &value).with("status.phase", "Up"));
        assert_eq!(verdict, Verdict::keep(format!("{path} changed")));
    }
}

#[test]
fn creations_and_deletions_are_kept() {
    assert_eq!(verdict(json!({}), &Event::created(&widget())), Verdict::keep("created"));
    assert_eq!(verdict(json!({}), &Event::deleted(&widget())), Verdict::keep("deleted"));
}

#[test]
fn an_ignored_field_may_bring_its_parent_but_not_its_siblings() {
    let config = || json!({"ignore": ["metadata.annotations.\"trimtab.dev/restarts\""]});
    assert!(!after(config(), |widget| widget.with_annotation("trimtab.dev/restarts", "1")).is_keep());
    assert!(after(config(), |widget| widget.with_annotation("note", "1")).is_keep());
}

#[test]
fn a_deletion_timestamp_passes_whatever_is_ignored() {
    let delete = |widget: Object| widget.with("metadata.deletionTimestamp", "2026-01-01T00:00:00Z");
    assert!(after(json!({"ignore": ["metadata"]}), delete).is_keep());
}

#[test]
fn wrong_settings_are_refused() {
    assert!(from_value::<StatusLoop>(json!({"ignored": []})).is_err());
    assert!(from_value::<StatusLoop>(json!({"ignore": ["spec.ports[0]"]})).is_err());
}

#[test]
fn it_asks_for_nothing_of_the_kinds_that_it_is_not_shown() {
    let cx = Context::fake([]).with_shown([SERVICE]).with_readable([SERVICE, POD]);
    assert_eq!(
        StatusLoop::default().needs(cx.setup()).to_json(cx.setup()),
        concat!(
            r#"{"needs":[{"apiVersion":"v1","kind":"Service","verbs":[]},"#,
            r#"{"apiVersion":"v1","kind":"Pod","fields":[],"verbs":[]}]}"#
        )
    );
}
