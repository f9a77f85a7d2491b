use trimtab_sdk::Target;
use trimtab_sdk::prelude::*;

fn app() -> Object {
    Object::new(DEPLOYMENT, "shop/web")
}

fn reported(plan: Plan, refused: Target, message: &str) -> Plan {
    let cx = Context::fake([]).with_refusal(Refusal::new(refused, 403, "Forbidden", message));
    plan.set_condition_or_refusal(&cx, &app(), Condition::yes("Ready", "Up"))
}

fn place_of_report(plan: &Plan) -> Option<usize> {
    plan.actions().iter().position(|action| matches!(action, Action::SetCondition(..)))
}

#[test]
fn what_follows_a_refused_write_still_waits_for_it() {
    let (job, old) = (Object::new(JOB, "shop/new"), Object::new(JOB, "shop/old"));
    let plan = Plan::new().apply(Object::new(SERVICE, "shop/web")).create(job.clone()).delete(&old);
    let plan = reported(plan, Target::from(&job), "quota");
    assert_eq!((place_of_report(&plan), plan.keeps_going()), (Some(1), false));
    assert_eq!(plan.outcome(), &Outcome::RequeueAfter(Duration::ZERO));
}

#[test]
fn a_refused_condition_holds_up_no_child() {
    let plan = Plan::new().add_finalizer(&app(), "example.com/a").apply(Object::new(SERVICE, "shop/web"));
    let with_status = plan.clone().set_status(&app(), json!({"a": 1}));
    for plan in [plan, with_status] {
        assert_eq!(place_of_report(&reported(plan, Target::from(&app()), "no status")), Some(2));
    }
}

#[test]
fn a_condition_that_may_be_the_refused_write_is_never_tried_in_a_tight_loop() {
    let child = Plan::new().apply(Object::new(SERVICE, "shop/web"));
    for plan in [child.clone(), child.clone().keep_going(), child.clone().set_status(&app(), json!({"a": 1}))] {
        let plan = reported(plan, Target::from(&app()), "bad reason");
        assert!(plan.condition(&app(), "Ready").is_true(), "it is tried again, last");
        assert_eq!((plan.outcome(), plan.keeps_going()), (&Outcome::Done, false));
    }
    let plan = reported(child.annotate(&app(), "a", Some("b")).keep_going(), Target::from(&app()), "denied");
    assert_eq!(plan.outcome(), &Outcome::RequeueAfter(Duration::from_secs(10)));
    assert!(!plan.condition(&app(), "Ready").is_true());
}

#[test]
fn a_generated_name_stays_out_of_the_report() {
    let long = "w".repeat(70);
    for (prefix, name) in [("web-", "web-x7k2p".to_owned()), (&long, format!("{}x7k2p", &long[..58]))] {
        let plan = Plan::new().create(Object::generated(POD, prefix).owned_by(&app()));
        let plan = reported(plan, Target::new(POD, format!("shop/{name}")), &format!("pods {name:?} is forbidden"));
        assert_eq!(place_of_report(&plan), Some(0));
        let message = format!(r#"Pod shop/{prefix}*: pods "{prefix}*" is forbidden"#);
        assert_eq!(plan.condition(&app(), "Ready").message, message);
    }
}
