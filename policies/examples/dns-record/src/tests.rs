use super::*;

fn record() -> Object {
    let spec = json!({"name": "www.example.org", "type": "A", "value": "192.0.2.1"});
    Object::new(Kind::new("example.com/v1", "DnsRecord"), "shop/www").with("metadata.uid", "u1").with("spec", spec)
}

fn secret() -> Object {
    Object::new(SECRET, "dns/provider").with_secret("token", "hunter2\n")
}

fn host() -> Context {
    Context::fake([&secret()])
}

fn try_plan(cx: &Context, record: &Object) -> Result<Plan> {
    let timeout = Interval(Duration::from_secs(30));
    cx.reconcile(&Provider { origin: "https://dns.example.org".into(), secret: "dns/provider".into(), timeout }, record)
}

fn plan(cx: &Context, record: &Object) -> Plan {
    try_plan(cx, record).unwrap()
}

/// The record once its PUT has been sent, and that call's id.
fn publishing() -> (Object, String) {
    let plan = plan(&host(), &record());
    (plan.patched(&record()), plan.calls()[0].id.clone())
}

fn deleted(record: Object) -> Object {
    record.with("metadata.deletionTimestamp", host().now())
}

#[test]
fn the_finalizer_is_in_place_before_anything_is_sent() {
    let plan = plan(&host().with_object(&secret().with_secret("ca.crt", "PEM")), &record());
    assert!(matches!(plan.actions()[0], Action::AddFinalizer(..)) && !plan.keeps_going());
    let request = &plan.calls()[0].request;
    assert_eq!((request.method.as_str(), request.path.as_str()), ("PUT", "/records/u1"));
    assert_eq!(request.body, record()["spec"].to_string().as_bytes());
    assert!(request.headers.contains(&("authorization".into(), "Bearer hunter2".into())));
    assert!(request.tls == Some(Tls::default().ca("PEM")));
}

#[test]
fn it_is_published_once_for_each_generation() {
    let (record, id) = publishing();
    let record = plan(&host().with_progress(&id, Response::new(201, "")), &record).patched(&record);
    assert!(record.is("Ready"));
    assert!(plan(&host(), &record).calls().is_empty());
    assert_eq!(plan(&host(), &record.with("metadata.generation", 2)).calls().len(), 1);
}

#[test]
fn a_deletion_waits_for_a_pending_creation_and_then_undoes_it() {
    let (record, id) = publishing();
    let record = deleted(record);
    assert!(plan(&host().with_progress(&id, Progress::Pending), &record).is_empty());

    let undo = plan(&host().with_progress(&id, Response::new(201, "")), &record);
    let (call, record) = (undo.calls()[0], undo.patched(&record));
    assert_eq!((call.request.method.as_str(), call.request.path.as_str()), ("DELETE", "/records/u1"));
    assert!(record.has_finalizer(WITHDRAW.name()));

    for (status, gone) in [(204, true), (404, true), (403, false), (500, false)] {
        let last = plan(&host().with_progress(&call.id, Response::new(status, "")), &record);
        assert_eq!(!last.patched(&record).has_finalizer(WITHDRAW.name()), gone, "{status}");
        assert_eq!(last.outcome() == &Outcome::Done, gone, "{status}");
    }
}

#[test]
fn a_creation_whose_end_is_unknown_gets_time_to_land() {
    let (record, id) = publishing();
    let record = deleted(record);
    for cx in [host(), host().with_progress(&id, Progress::Failed("timed out".into()))] {
        assert_eq!(plan(&cx, &record), Plan::new().requeue_after(Duration::from_secs(30)));
        let later = cx.with_now(host().now() + Duration::from_secs(30));
        assert_eq!(plan(&later, &record).calls()[0].request.method, "DELETE");
    }
}

#[test]
fn a_released_record_stays_at_the_provider() {
    let (record, id) = publishing();
    let plan = plan(&host().with_progress(&id, Progress::Pending).with_release(), &record);
    assert!(matches!(plan.actions(), [Action::RemoveFinalizer(..)]));
}

#[test]
fn a_missing_secret_is_named() {
    assert_eq!(try_plan(&Context::fake([]), &record()).unwrap_err().to_string(), "Secret dns/provider does not exist");
}
