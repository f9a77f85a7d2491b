use super::*;

fn rebalance() -> Object {
    let spec = json!({"database": "db", "port": 8080, "path": "/rebalance"});
    Object::new(REBALANCE, "shop/now").with("metadata.generation", 1).with("spec", spec)
}

fn owners() -> [Object; 2] {
    let database = Object::new(DATABASE, "shop/db");
    [Object::new(STATEFUL_SET, "db").owned_by(&database), database]
}

fn pod(name: &str, ready: bool) -> Object {
    Object::new(POD, name).owned_by(&owners()[0]).with_condition(Condition::new("Ready", ready, ""))
}

/// A host that has just started.
fn host(rebalance: &Object, pods: &[Object]) -> Context {
    Context::fake(owners().iter().chain(pods).chain([rebalance]))
}

fn plan(cx: &Context) -> Plan {
    cx.reconcile_key(&Rebalancer::default(), "shop/now").unwrap()
}

fn called(plan: &Plan) -> Vec<&str> {
    plan.calls()
        .iter()
        .filter_map(|call| if let Peer::Pod(pod, 8080) = &call.request.peer { Some(pod.name()) } else { None })
        .collect()
}

/// The Rebalance once each of these Pods has given this answer, and the host that saw it.
fn answered(pods: &[Object], status: u16) -> (Object, Context) {
    let first = plan(&host(&rebalance(), pods));
    let cx = host(&first.patched(&rebalance()), pods);
    let cx = first.calls().iter().fold(cx, |cx, call| cx.with_progress(&call.id, Response::new(status, "")));
    let after = plan(&cx).patched(&rebalance());
    (after.clone(), cx.with_object(&after))
}

#[test]
fn a_pod_maps_to_each_rebalance_of_its_database() {
    let (other, elsewhere) =
        (rebalance().with("metadata.name", "other"), rebalance().with("metadata.namespace", "blog"));
    let cx = host(&rebalance(), &[]).with_object(&other.with("spec.database", "cache")).with_object(&elsewhere);
    let keys = |pod: &Object| cx.keys(&Rebalancer::default(), &Event::deleted(pod)).unwrap();
    assert_eq!(keys(&pod("db-0", true)), ["shop/now"]);
    assert!(keys(&Object::new(POD, "shop/db-1")).is_empty());
}

#[test]
fn all_ready_pods_are_called_at_once_and_the_others_hold_back_completion() {
    let pods = [pod("db-0", true), pod("db-1", false), pod("db-2", true)];
    let first = plan(&host(&rebalance(), &pods));
    assert_eq!(called(&first), ["db-0", "db-2"]);
    let request = &first.calls()[0].request;
    assert_eq!((request.method.as_str(), request.path.as_str()), ("POST", "/rebalance"));

    let (after, _) = answered(&pods, 200);
    let states: Vec<_> = after["status"]["pods"].as_array().unwrap().iter().map(|pod| &pod["state"]).collect();
    assert_eq!(states, ["Done", "Waiting", "Done"]);
    assert!(!after.is("Complete"));
}

#[test]
fn it_is_not_complete_without_pods() {
    let reason =
        |cx| plan(&cx).patched(&rebalance()).condition("Complete").filter(|found| !found.is_true()).unwrap().reason;
    assert_eq!(reason(host(&rebalance(), &[])), "NoPods");
    assert_eq!(reason(Context::fake([&rebalance()])), "NoDatabase");
}

#[test]
fn a_finished_pod_is_called_again_only_when_it_is_replaced_or_the_spec_changes() {
    let pods = [pod("db-0", true), pod("db-1", true)];
    let (done, _) = answered(&pods, 200);
    assert!(done.is("Complete"));
    assert!(called(&plan(&host(&done, &pods))).is_empty());

    let replaced = plan(&host(&done, &[pod("db-0", true), pod("db-1", true).with("metadata.uid", "new")]));
    assert_eq!(called(&replaced), ["db-1"]);
    assert!(!replaced.condition(&done, "Complete").is_true());
    assert_eq!(called(&plan(&host(&done.with("metadata.generation", 2), &pods))), ["db-0", "db-1"]);
}

#[test]
fn a_5xx_is_tried_again_after_a_pause() {
    let (_, cx) = answered(&[pod("db-0", true)], 503);
    assert!(called(&plan(&cx)).is_empty());
    assert_eq!(plan(&cx).outcome(), &Outcome::RequeueAfter(Duration::from_secs(1)));
    assert_eq!(called(&plan(&cx.clone().with_now(cx.now() + Duration::from_secs(1)))), ["db-0"]);
}

#[test]
fn a_4xx_is_reported_and_not_tried_again() {
    let (after, cx) = answered(&[pod("db-0", true)], 404);
    assert_eq!(after["status"]["pods"][0]["message"], "HTTP 404");
    assert_eq!(after.condition("Complete").unwrap().reason, "Refused");
    assert!(called(&plan(&cx.clone().with_now(cx.now() + Duration::from_secs(3600)))).is_empty());
}

#[test]
fn deleting_the_rebalance_cancels_its_calls() {
    assert_eq!(plan(&Context::fake([]).with_progress("one", Progress::Pending)).forgotten(), ["one"]);
}
