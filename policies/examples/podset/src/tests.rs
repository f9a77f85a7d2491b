use super::*;

fn set(replicas: u32) -> Object {
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "app"}]}});
    Object::new(POD_SET, "shop/web").with("spec.replicas", replicas).with("spec.template", template)
}

fn member(name: &str, day: u8) -> Object {
    Object::new(POD, name).owned_by(&set(0)).with("metadata.creationTimestamp", format!("2025-01-{day:02}T00:00:00Z"))
}

fn plan(replicas: u32, pods: &[Object]) -> Plan {
    Context::fake(pods).reconcile(&PodSets {}, &set(replicas)).unwrap()
}

#[test]
fn only_the_missing_pods_are_created() {
    let plan = plan(3, &[member("a", 1), Object::new(POD, "shop/stranger").with_label("app", "web")]);
    let [pod, _] = plan.created(POD)[..] else { panic!("{plan:?}") };
    assert_eq!(pod["metadata"]["generateName"], "web-");
    assert_eq!((pod.namespace(), pod.label("app")), (Some("shop"), Some("web")));
    assert!(pod.is_controlled_by(&set(3)));
}

#[test]
fn a_large_set_grows_in_steps() {
    assert_eq!(plan(1_000_000, &[]).created(POD).len(), MOST_CREATED_AT_ONCE);
}

#[test]
fn scaling_down_takes_pods_that_are_not_ready_and_then_the_newest() {
    let ready = |pod: Object| pod.with_condition(Condition::yes("Ready", ""));
    let pods = [ready(member("new", 3)), ready(member("old", 2)), member("oldest", 1)];
    assert_eq!(plan(2, &pods).deleted(POD), ["shop/oldest"]);
    assert_eq!(plan(1, &pods).deleted(POD), ["shop/new", "shop/oldest"]);
    assert!(plan(1, &pods).condition(&set(1), "Ready").is_true());
}

#[test]
fn a_pod_is_replaced_only_once_it_has_gone() {
    let leaving = member("a", 1).with("metadata.deletionTimestamp", "2026-01-01T00:00:00Z");
    let plan = plan(2, &[leaving, member("b", 1).with("status.phase", "Failed")]);
    assert_eq!(plan.deleted(POD), ["shop/b"]);
    assert!(plan.created(POD).is_empty());
}
