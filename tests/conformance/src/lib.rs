//! The policy of the conformance suite. A Widget's `spec.do` names the part of the SDK that its reconcile uses.

use trimtab_sdk::prelude::*;

const WIDGET: Kind = Kind::new("example.com/v1", "Widget");
const GADGET: Kind = Kind::new("example.com/v1", "Gadget");
const CLEANUP: Finalizer = Finalizer::new("example.com/cleanup");
const SEEN: Metric = Metric::counter("widget_seen_total", "Reconciles of a Widget");
const SIZE: Metric = Metric::gauge("widget_size", "The size of a part").labels(&["part"]);
const RESTARTS: &str = "status.containerStatuses[].restartCount";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Conformance {
    greeting: String,
    limit: i64,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct GadgetSpec {
    colour: String,
}

impl Policy for Conformance {
    fn validate(&self, setup: &Setup) -> Result<()> {
        if setup.primary()? != WIDGET {
            return Err(Error::new("`for` must be Widget"));
        }
        if self.limit < 1 { Err(Error::new("limit must be positive")) } else { Ok(()) }
    }

    fn needs(&self, _: &Setup) -> Needs {
        Needs::new()
            .whole(WIDGET)
            .verbs(WIDGET, [Verb::Status, Verb::Finalizers])
            .whole(CONFIG_MAP)
            .fields(POD, ["metadata.labels", "spec.nodeName", "status.conditions", RESTARTS])
            .changes(POD)
            .owner_chains()
            .nothing_else()
            .metric(SEEN)
            .metric(SIZE)
    }

    fn crds(&self) -> Vec<Crd> {
        vec![Crd::new(CrdVersion::new::<GadgetSpec>(GADGET)).short_name("gg")]
    }
}

impl Predicate for Conformance {
    fn filter(&self, _: &Context, event: &Event) -> Result<Verdict> {
        if event.objects().any(|pod| pod.label("fail") == Some("filter")) {
            return Err(Error::new("cannot filter"));
        }
        if event.update().is_some() && !event.changed("spec.nodeName")? {
            return Ok(Verdict::drop(format!("{}: {} {} stayed", self.greeting, event.kind().name(), event.key())));
        }
        Ok(Verdict::keep("moved"))
    }
}

impl Mapper for Conformance {
    fn keys(&self, cx: &Context, event: &Event) -> Result<Vec<Key>> {
        let mut keys = Vec::new();
        for pod in event.objects() {
            if pod.label("fail") == Some("keys") {
                return Err(Error::new("cannot map"));
            }
            keys.extend(pod.label("widget").map(|name| pod.key().sibling(name)));
            keys.extend(cx.ancestor(pod, WIDGET)?.map(|widget| widget.key().clone()));
        }
        Ok(keys)
    }
}

impl KeyReconciler for Conformance {
    fn reconcile_key(&self, cx: &Context, key: &Key, widget: Option<&Object>) -> Result<Plan> {
        let Some(widget) = widget else { return Ok(Plan::new().forget(format!("gone {key}"))) };
        let (spec, plan) = (&widget["spec"], Plan::new());
        let text = |name: &str| spec[name].as_str().unwrap_or_default();
        let note = |name: &str| Object::new(CONFIG_MAP, name).with("data.greeting", &self.greeting);
        let notes = widget.field_or_default::<Vec<&str>>("spec.names")?.into_iter().map(note);
        match text("do") {
            "actions" => self.actions(cx, widget),
            "read" => Ok(report(widget, self.read(cx, widget)?)),
            "search" => Ok(report(widget, search(cx, widget)?)),
            "walk" => Ok(report(widget, walk(cx, widget)?)),
            "attempt" => Ok(report(widget, attempt(cx)).forget_all(cx)),
            "find" => Ok(report(widget, names(cx.find(POD, Query::all().labels(text("labels")))?))),
            "secret" => Ok(report(widget, json!(cx.get(SECRET, "shop/hidden")?.is_some()))),
            "children" => plan.children(cx, widget, [CONFIG_MAP], notes),
            "owned" => {
                let generated = Object::generated(CONFIG_MAP, "note-").owned_by(widget);
                Ok(plan.apply(note("note").owned_by(widget)).create(generated))
            }
            "copy" => {
                let copy = Object::new(WIDGET, "shop/copy").with("spec.payload", &spec["payload"]);
                Ok(plan.apply(copy).set_status(widget, json!({"payload": spec["payload"]})))
            }
            "status" if spec["guarded"] == true => Ok(plan.set_status_if_unchanged(widget, spec["status"].clone())),
            "status" => Ok(plan.set_status(widget, spec["status"].clone())),
            "condition" => {
                let condition = Condition::no("Ready", text("reason")).with_message(text("message"));
                Ok(plan.set_condition(widget, condition.into_valid()))
            }
            "refusal" => {
                let plan = notes.fold(plan.keep_going(), |plan, note| plan.apply(note.owned_by(widget)));
                Ok(plan.set_condition_or_refusal(cx, widget, Condition::yes("Ready", "Applied")))
            }
            "finalizer" => CLEANUP.guard(
                cx,
                widget,
                || Ok(Plan::new().notify(widget, "Live", "").keep_going().requeue_after(Duration::from_secs(3600))),
                || {
                    let plan = Plan::new().notify(widget, "Cleaning", "").keep_going();
                    Ok(if spec["busy"] == true { Cleanup::Pending(plan) } else { Cleanup::Done(plan) })
                },
            ),
            "calls" => calls(cx, widget),
            "poll" => poll(cx, widget, text("fail")),
            "outcomes" => {
                let outcomes = spec["outcomes"].as_array().into_iter().flatten();
                Ok(outcomes.fold(plan.forget("first"), |plan, outcome| plan.then(ending(outcome))))
            }
            // Other languages use their usual generator here, such as `Math.random`.
            "random" if cx.children(widget, CONFIG_MAP)?.is_empty() => {
                Ok(plan.create(note(&format!("r{}", cx.random_text(12).to_lowercase())).owned_by(widget)))
            }
            "log" => {
                cx.log(Level::Warn, format_args!("{} from {key}", self.greeting));
                Ok(plan)
            }
            _ => Ok(plan),
        }
    }
}

impl Conformance {
    fn actions(&self, cx: &Context, widget: &Object) -> Result<Plan> {
        let (pod, old) = (cx.require(POD, "shop/a")?, cx.require(CONFIG_MAP, "shop/old")?);
        let note = |key: &str| Object::new(CONFIG_MAP, key).with("data.greeting", &self.greeting);
        let tls = Tls::default().ca("CA").identity("CERT", "KEY").server_name("a.shop");
        let upload = Request::put(Peer::pod(&pod, 8443), "/blob").tls(tls).header("x-one", "1").body([0xff, 0]);
        let status = Object::new(WIDGET, widget.key()).with("status.phase", "Up");
        Ok(Plan::new()
            .require_unchanged(widget)
            .apply(note("shop/forced"))
            .apply(Apply::new(note("shop/shared")).manager("side").without_force())
            .apply(Apply::new(status).status())
            .create(note("shop/created"))
            .patch(Patch::merge(&old, json!({"data": {"a": "1"}})))
            .patch(Patch::json(&old, json!([{"op": "remove", "path": "/data/b"}])).if_unchanged())
            .patch(Patch::strategic(&pod, json!({"status": {"message": "hi"}})).status())
            .patch(Patch::merge(widget, json!({"spec": {"replicas": 2}})).scale())
            .annotate(&old, "example.com/by", Some(&self.greeting))
            .delete(&old)
            .delete(Delete::new(&pod).foreground().grace(Duration::from_secs(0)).if_unchanged())
            .evict(&pod)
            .set_condition(widget, Condition::unknown("Ready", "Looking").with_message(&self.greeting))
            .add_finalizer(widget, "example.com/a")
            .remove_finalizer(widget, "example.com/b")
            .notify(widget, "Greeted", &self.greeting)
            .warn(&pod, "Evicted", "it had to go")
            .call("upload", upload.timeout(Duration::from_millis(1500)))
            .call("greet", Request::post(Peer::service("shop/api", 80), "/greet").body(&*self.greeting))
            .exec("dump", Exec::new(&pod, "main", ["dump", "--to", "a b"]))
            .forget("stale")
            .count(SEEN, &[], 1.0)
            .gauge(SIZE, &[("part", "lid")], 0.5)
            .keep_going())
    }

    fn read(&self, cx: &Context, widget: &Object) -> Result<Value> {
        Ok(json!({
            "pod": cx.get(POD, "shop/a")?,
            "set": cx.get(REPLICA_SET, "shop/set")?,
            "node": cx.get(NODE, "one")?.map(|node| node.key().to_string()),
            "missing": cx.get(POD, "shop/missing")?.is_none(),
            "all": names(cx.find(POD, Query::all())?),
            "chosen": names(cx.find(POD, Query::beside(widget).labels("tier in (db)").field("spec.nodeName", "one"))?),
            "owned": names(cx.find(REPLICA_SET, Query::owned_by(widget))?),
            "nowMs": cx.now().unix_millis(),
            "randomBytes": cx.random(5).len(),
            "limit": self.limit,
        }))
    }
}

fn report(widget: &Object, seen: Value) -> Plan {
    Plan::new().patch(Patch::merge(widget, json!({"status": {"seen": seen}})).status())
}

fn names(objects: impl IntoIterator<Item = Object>) -> Value {
    objects.into_iter().map(|object| object.name().to_owned()).collect()
}

fn search(cx: &Context, widget: &Object) -> Result<Value> {
    let pods = || cx.search(POD, Query::beside(widget));
    let restless = Filter::all([Filter::greater(RESTARTS, 1), !Filter::equals("spec.nodeName", "two")]);
    Ok(json!({
        "count": pods().count()?,
        "sum": pods().below(widget, Follow::Controller).sum([RESTARTS])?,
        "keys": Vec::from_iter(pods().numbered("p-").keys()?.map(|key| key.to_string())),
        "restless": names(pods().filter(restless).descending([RESTARTS]).objects()?),
        "first": pods().fields(["spec.nodeName"]).objects()?.next(),
        "above": names(cx.search(WIDGET, Query::all()).above(&cx.require(POD, "shop/a")?, Follow::All).objects()?),
    }))
}

fn walk(cx: &Context, widget: &Object) -> Result<Value> {
    let pod = cx.require(POD, "shop/b")?;
    Ok(json!({
        "controllers": names(cx.ancestors(&pod, WIDGET, Follow::Controller)?),
        "owners": names(cx.ancestors(&pod, WIDGET, Follow::All)?),
        "controlled": names(cx.descendants(widget, POD, Follow::Controller)?),
        "owned": names(cx.descendants(widget, POD, Follow::All)?),
        "children": names(cx.children(widget, REPLICA_SET)?),
    }))
}

fn attempt(cx: &Context) -> Value {
    let progress = |id: &str| match (cx.exec_progress(id), cx.progress(id)) {
        (ExecProgress::Exited(output), _) => {
            let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
            format!("{id}: exited {} {stdout} {stderr}", output.exit_code)
        }
        (_, Progress::Answered(response)) => {
            format!("{id}: {} {} {}", response.status, response.header("etag").unwrap_or("-"), response.text())
        }
        (_, Progress::Failed(cause)) => format!("{id}: failed {cause}"),
        (_, Progress::Pending) => format!("{id}: pending"),
        _ => format!("{id}: unsent"),
    };
    let refusal = |it: &Refusal| format!("{} {} {} {}", it.target, it.code, it.reason, it.message);
    let node = |pod: Option<&Object>| pod.map(|pod| pod["spec"]["nodeName"].clone());
    let change = |it: &Event| json!({"key": it.key().to_string(), "from": node(it.before()), "to": node(it.after())});
    let changes = cx.changes();
    json!({
        "released": cx.released(),
        "refusals": Vec::from_iter(cx.refusals().iter().map(refusal)),
        "calls": Vec::from_iter(cx.call_ids().iter().map(String::as_str).chain(["other"]).map(progress)),
        "changes": Vec::from_iter(changes.events.iter().map(change)),
        "complete": changes.complete,
    })
}

fn calls(cx: &Context, widget: &Object) -> Result<Plan> {
    let mut calls = Calls::recorded_in(cx, widget, "calls")?.accept([404]).retry_on([401]);
    let in_doubt = calls.is_in_doubt("register");
    calls.once("register", Request::post(Peer::origin("https://api.example.org"), "/register"));
    for pod in cx.find(POD, Query::beside(widget))? {
        calls.once_per_pod(&pod, Request::post(Peer::pod(&pod, 8080), "/flush"));
    }
    let message = format!("{} done{}", calls.count(CallState::Done), if in_doubt { ", in doubt" } else { "" });
    let complete = Condition::new("Complete", calls.all_done(), "Counted").with_message(message);
    Ok(calls.into_plan().set_condition(widget, complete))
}

fn poll(cx: &Context, widget: &Object, fail: &str) -> Result<Plan> {
    let ask = || cx.poll("health", Request::get(Peer::service("shop/api", 80), "/health"), Duration::from_secs(2));
    // Asking twice makes one poll.
    let (_, polled) = (ask(), ask());
    match fail {
        "passing" => return Err(Error::new("it broke ☹")),
        "permanent" => return Err(Error::permanent("it is hopeless")),
        _ => {}
    }
    let Some(polled) = polled else { return Ok(report(widget, json!("nothing yet"))) };
    let ms = [polled.age, polled.unchanged_for, polled.failing_for].map(|time| time.as_millis());
    let plan = report(widget, json!({"ms": ms, "failed": polled.last.as_ref().err()}));
    Ok(match polled.last {
        Ok(answer) => plan.call("echo", Request::post(Peer::service("shop/api", 80), "/echo").body(answer.body)),
        Err(_) => plan,
    })
}

fn ending(outcome: &Value) -> Plan {
    match (outcome["afterMs"].as_u64(), outcome["retry"].as_str(), outcome["giveUp"].as_str()) {
        (Some(ms), ..) => Plan::new().requeue_after(Duration::from_millis(ms)),
        (_, Some(why), _) => Plan::new().retry(why),
        (.., Some(why)) => Plan::new().give_up(why),
        _ => Plan::new().forget("next").keep_going(),
    }
}

impl Validator for Conformance {
    fn admit(&self, cx: &Context, request: &Admission) -> Result<Ruling> {
        let UserInfo { name, uid, groups, extra, .. } = request.user();
        if request.operation() == Operation::Delete {
            let old = request.old_object().map(Object::name).unwrap_or_default();
            let scopes = extra.iter().find(|(name, _)| name == "scopes").map(|(_, scopes)| scopes.join("+"));
            let who = format!("{name} ({uid}; {}; {})", groups.join("+"), scopes.unwrap_or_default());
            return Ok(Ruling::deny(format_args!("{who} may not delete {old}")));
        }
        let size = |widget: &Object| widget.field_or_default::<i64>("spec.size");
        let (wanted, mut ruling) = (size(request.object()?)?, Ruling::allow());
        if wanted == 13 {
            return Err(Error::new("cannot validate"));
        }
        if wanted > self.limit {
            ruling = ruling.invalid("spec.size", format_args!("must be at most {}", self.limit));
        }
        if request.old_object().map(size).transpose()?.is_some_and(|old| wanted < old) {
            ruling = ruling.invalid("spec.size", "must not shrink");
        }
        if request.is_dry_run() {
            let (kind, part) = (request.kind().name(), request.subresource().unwrap_or("itself"));
            let pods = cx.find(POD, Query::all())?.len();
            ruling = ruling.warn(format_args!("{kind} {} {part}, beside {pods} Pods", request.key()));
        }
        Ok(ruling)
    }
}

impl Mutator for Conformance {
    fn mutate(&self, _: &Context, _: &Admission, widget: Object) -> Result<Mutation> {
        if widget["spec"]["size"] == 14 {
            return Err(Error::new("cannot mutate"));
        }
        let is_dated = !widget["spec"]["legacy"].is_null();
        let widget = widget.with_annotation("example.com/greeting", &self.greeting).with("spec.legacy", ());
        Ok(if is_dated { Mutation::from(widget).warn("spec.legacy is dropped") } else { widget.into() })
    }
}

impl Converter for Conformance {
    fn convert(&self, _: &Context, widget: Object, to: Kind) -> Result<Object> {
        match to.api_version() {
            "example.com/v1" => widget.moved("spec.replicas", "spec.size"),
            "example.com/v2" => widget.moved("spec.size", "spec.replicas"),
            other => Err(Error::new(format_args!("cannot convert to {other}"))),
        }
    }
}

export!(Conformance: Predicate + Mapper + KeyReconciler + Validator + Mutator + Converter);
