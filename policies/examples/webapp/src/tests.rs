use super::*;

fn app() -> Object {
    Object::new(WEB_APP, "shop/web").with("spec", json!({"image": "web:1", "replicas": 2, "port": 80}))
}

fn plan(cx: &Context, app: &Object) -> Plan {
    cx.reconcile(&WebApps {}, app).unwrap()
}

#[test]
fn a_new_app_gets_all_three_children() {
    let plan = plan(&Context::fake([]), &app());
    let (deployment, service) = (plan.applied(DEPLOYMENT, "shop/web"), plan.applied(SERVICE, "shop/web"));
    assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], "web:1");
    assert_eq!(service["spec"]["selector"], deployment["spec"]["template"]["metadata"]["labels"]);
    assert_eq!(plan.created(SECRET)[0].secret("password").unwrap().len(), 24);
    assert!([deployment, service, plan.created(SECRET)[0]].iter().all(|child| child.is_controlled_by(&app())));
    assert_eq!(plan.condition(&app(), "Ready").reason, "Unavailable");
}

#[test]
fn the_password_is_generated_once() {
    let first = plan(&Context::fake([]), &app());
    assert!(plan(&Context::fake(first.created(SECRET)), &app()).created(SECRET).is_empty());
}

#[test]
fn the_service_goes_with_the_port() {
    let cx = Context::fake([&service(&app(), 80).owned_by(&app())]);
    assert!(plan(&cx, &app()).deleted(SERVICE).is_empty());
    assert_eq!(plan(&cx, &app().with("spec.port", ())).deleted(SERVICE), ["shop/web"]);
}

#[test]
fn status_shows_availability_and_restarts() {
    let deployment = Object::new(DEPLOYMENT, "web").owned_by(&app()).with_condition(Condition::yes("Available", "Up"));
    let replicas = Object::new(REPLICA_SET, "web-1").owned_by(&deployment);
    let pod =
        Object::new(POD, "web-1-a").owned_by(&replicas).with("status.containerStatuses", json!([{"restartCount": 2}]));
    let after = plan(&Context::fake([&deployment, &replicas, &pod]), &app()).patched(&app());
    assert!(after.is("Ready"));
    assert_eq!(after["status"]["restarts"], 2);
}

#[test]
fn a_refused_write_is_reported_and_only_a_clean_pass_clears_it() {
    let refusal = Refusal::new(&Object::new(SERVICE, "shop/web"), 403, "Forbidden", "exceeded quota");
    let refused = plan(&Context::fake([]).with_refusal(refusal), &app());
    assert_eq!(refused.condition(&app(), "Ready").reason, "WriteRefused");
    assert!(refused.keeps_going() && matches!(refused.outcome(), Outcome::RequeueAfter(_)));

    let hopeful = plan(&Context::fake([]), &refused.patched(&app()));
    assert!(!hopeful.keeps_going() && matches!(hopeful.actions().last(), Some(Action::SetCondition(..))));
}

#[test]
fn a_deployment_that_is_not_its_own_is_left_alone() {
    let plan = plan(&Context::fake([&Object::new(DEPLOYMENT, "shop/web")]), &app());
    assert_eq!((plan.actions().len(), plan.condition(&app(), "Ready").reason.as_str()), (1, "NameTaken"));
    assert!(matches!(plan.outcome(), Outcome::Retry(_)));
}

#[test]
fn a_terminating_app_gets_nothing() {
    let cx = Context::fake([]);
    assert!(plan(&cx, &app().with("metadata.deletionTimestamp", cx.now())).is_empty());
}
