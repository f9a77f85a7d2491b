//! `Context::fake` does what the host does around a policy.

use trimtab_sdk::prelude::*;

#[derive(Deserialize)]
struct ByLabel;

impl Policy for ByLabel {
    fn needs(&self, _: &Setup) -> Needs {
        Needs::new().fields(POD, ["metadata.labels", "metadata.resourceVersion"])
    }
}

impl Predicate for ByLabel {
    fn filter(&self, _: &Context, _: &Event) -> Result<Verdict> {
        Ok(Verdict::keep("always"))
    }
}

impl Mapper for ByLabel {
    fn keys(&self, _: &Context, event: &Event) -> Result<Vec<Key>> {
        Ok(vec![event.key().sibling("owner")])
    }
}

#[test]
fn an_update_of_no_needed_field_is_dropped() {
    let pod = Object::new(POD, "shop/a");
    let is_kept = |after: Object| Context::fake([]).filter(&ByLabel, &Event::updated(&pod, &after)).unwrap().is_keep();
    assert!(is_kept(pod.clone().with_label("a", "b")));
    assert!(!is_kept(pod.clone().with("spec.nodeName", "n").with("metadata.resourceVersion", "2")));
}

#[test]
fn a_key_of_a_cluster_scoped_kind_has_no_namespace() {
    let event = Event::created(&Object::new(POD, "shop/a"));
    for key in ["owner", "shop/owner"] {
        let cx = Context::fake([&Object::new(SERVICE, key)]).with_primary(SERVICE);
        assert_eq!(cx.keys(&ByLabel, &event).unwrap(), [key]);
    }
}
