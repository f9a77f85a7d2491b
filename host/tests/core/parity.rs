//! The host answers the other SDKs with what the Rust SDK plans, for the same made-up worlds.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use trimtab::testing::fake;
use trimtab_sdk::prelude::*;
use trimtab_sdk::{Notice, Target};

const ROUNDS: u64 = 400;
const APP: Kind = Kind::new("example.com/v1", "App");
const KINDS: [Kind; 3] = [APP, CONFIG_MAP, POD];
const NAMES: [&str; 4] = ["a", "b", "c", "d"];
const FINALIZER: &str = "example.com/clean";

/// One world, as each side is told of it.
struct World {
    random: StdRng,
    objects: Vec<Object>,
    cx: Context,
    document: Value,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let address = |kind: Kind, name| {
            Object::new(kind, format!("shop/{name}")).with("metadata.uid", format!("{}-{name}", kind.name()))
        };
        let all = Vec::from_iter(KINDS.into_iter().flat_map(|kind| NAMES.map(|name| address(kind, name))));
        let mut objects = Vec::new();
        for (index, object) in all.iter().enumerate() {
            let mut object = object.clone().with("metadata.generation", 2);
            for _ in 0..random.random_range(0..3) {
                let owner = all[..if random.random() { 2 } else { all.len() }].choose(&mut random).unwrap();
                let mut reference = OwnerReference::controlling(owner);
                match random.random_range(0..8) {
                    0 => reference.uid.push_str("-namesake"),
                    1 => reference.api_version = reference.api_version.replace("v1", "v2"),
                    2 | 3 => reference = OwnerReference::to(owner),
                    _ => {}
                }
                object = object.with_owner(reference);
            }
            object = object
                .with("metadata.deletionTimestamp", random.random_ratio(1, 4).then_some("2025-01-01T00:00:00Z"))
                .with("metadata.finalizers", random.random::<bool>().then_some(["other", FINALIZER]))
                .with_condition(Condition::new("Ready", random.random_ratio(3, 4), "Checked"));
            if index == 0 || random.random_ratio(3, 4) {
                objects.push(object);
            }
        }
        let (released, now) = (random.random_ratio(1, 8), 1_767_225_600_000 + random.random_range(0..3) * 500);
        let cx = Context::fake(&objects).with_readable(KINDS).with_now(Timestamp::from_unix_millis(now));
        let document = json!({"objects": objects, "readable": KINDS.map(kind), "released": released, "nowMs": now});
        Self { random, objects, cx: if released { cx.with_release() } else { cx }, document }
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).unwrap().clone()
    }

    fn object(&mut self) -> Object {
        self.objects.choose(&mut self.random).unwrap().clone()
    }

    fn tree(&mut self, depth: u32) -> Value {
        if depth == 0 || self.random.random_ratio(1, 4) {
            return self.pick(&[Value::Null, json!(1), json!("\"é"), json!([{"a": 1}])]);
        }
        (0..self.random.random_range(0..4)).map(|_| (self.pick(&NAMES), self.tree(depth - 1))).collect()
    }

    fn plan(&mut self) -> Plan {
        let mut plan = if self.random.random() { Plan::new().keep_going() } else { Plan::new() };
        for _ in 0..self.random.random_range(0..7) {
            let object = if self.random.random() { self.objects[0].clone() } else { self.object() };
            let prefix = self.pick(&["job-".to_owned(), "j".repeat(70)]);
            plan = match self.random.random_range(0..13) {
                0 => plan.apply(object),
                1 => plan.apply(Apply::new(object).status()),
                2 => plan.create(object),
                3 => plan.create(Object::generated(POD, &prefix).with("metadata.namespace", "shop")),
                4 => plan.annotate(&object, "a", None),
                5 => plan.set_status(&object, json!({"a": 1})),
                6 => plan.delete(&object),
                7 => plan.set_condition(&object, Condition::unknown("Other", "Why")),
                8 => plan.add_finalizer(&object, "other"),
                9 => plan.notify(&object, "Seen", "it"),
                10 => plan.requeue_after(Duration::from_secs(self.pick(&[5, 60]))),
                11 => plan.retry("busy"),
                _ => plan.give_up("never"),
            };
        }
        plan
    }

    fn ask(&self, name: &str, arguments: impl IntoIterator<Item = Value>) -> Result<Vec<Value>, String> {
        let request = json!({"world": self.document, "ask": name, "arguments": Vec::from_iter(arguments)});
        match fake::answer(&request.to_string()).unwrap() {
            fake::Reply::Results(results) => Ok(results.iter().map(|result| json!(result)).collect()),
            fake::Reply::Error(error) => Err(error),
            fake::Reply::Failure(failure) => panic!("{failure}"),
        }
    }
}

fn kind(kind: Kind) -> Value {
    json!({"apiVersion": kind.api_version(), "kind": kind.name()})
}

fn target(target: &Target) -> Value {
    json!({"apiVersion": target.kind.api_version(), "kind": target.kind.name(), "key": target.key.to_string()})
}

fn condition(condition: &Condition) -> Value {
    let status = trimtab::model::Action::condition_text(condition.status);
    json!({"type": condition.name, "status": status, "reason": condition.reason, "message": condition.message})
}

fn request(path: &str) -> Value {
    json!({"peer": {"origin": "https://example.org"}, "method": "GET", "path": path, "timeoutMs": 30_000})
}

/// In the form that the host writes.
fn action(action: &Action) -> Value {
    let mut document = match action {
        Action::Apply(Apply { object, subresource, force, .. }) => {
            json!({"apply": {"object": object, "subresource": subresource, "force": force}})
        }
        Action::Create(object) => json!({"create": {"object": object}}),
        Action::Patch(Patch { target: of, subresource, body, if_unchanged, .. }) => json!({"patch": {
            "target": target(of), "subresource": subresource, "format": "merge", "body": body, "ifUnchanged": if_unchanged,
        }}),
        Action::Delete(delete) => {
            assert_eq!(*delete, Delete::new(delete.target.clone()));
            json!({"delete": {"target": target(&delete.target), "propagation": "background", "ifUnchanged": false}})
        }
        Action::SetCondition(of, set) => {
            let mut fields = condition(set);
            fields["target"] = target(of);
            json!({"setCondition": fields})
        }
        Action::AddFinalizer(of, name) => json!({"addFinalizer": {"target": target(of), "name": name}}),
        Action::RemoveFinalizer(of, name) => json!({"removeFinalizer": {"target": target(of), "name": name}}),
        Action::Notify(Notice { target: of, warning, reason, message, .. }) => {
            json!({"notify": {"target": target(of), "warning": warning, "reason": reason, "message": message}})
        }
        Action::Call(call) => json!({"call": {"id": call.id, "request": request(&call.request.path)}}),
        Action::Forget(id) => json!({"forget": {"id": id}}),
        other => panic!("no test plans {other:?}"),
    };
    for fields in document.as_object_mut().unwrap().values_mut() {
        fields.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    }
    document
}

fn actions(plan: &Plan) -> Vec<Value> {
    plan.actions().iter().map(action).collect()
}

fn documents(plan: &Plan) -> Vec<Value> {
    let outcome = match plan.outcome() {
        Outcome::RequeueAfter(delay) => json!({"requeueAfterMs": delay.as_millis() as u64}),
        Outcome::Retry(cause) => json!({"retry": cause}),
        Outcome::GiveUp(cause) => json!({"giveUp": cause}),
        _ => json!("done"),
    };
    [vec![json!({"keepGoing": plan.keeps_going(), "outcomes": [outcome]})], actions(plan)].concat()
}

/// Each round names what came of it, and so many different things must have.
fn in_many_worlds(outcomes: usize, round: impl Fn(&mut World) -> String) {
    let named = |seed| {
        println!("seed {seed}");
        round(&mut World::new(seed))
    };
    let seen = BTreeSet::from_iter((0..ROUNDS).map(named));
    assert!(seen.len() >= outcomes, "only {seen:?}");
}

#[test]
fn walks() {
    in_many_worlds(8, |world| {
        let (start, of, follow) = (world.object(), world.pick(&KINDS), world.pick(&["controller", "all"]));
        let chosen: Follow = serde_json::from_value(json!(follow)).unwrap();
        let above = world.cx.ancestors(&start, of, chosen).unwrap();
        let below = world.cx.descendants(&start, of, chosen).unwrap();
        let arguments = [json!(start), kind(of), json!(follow)];
        assert_eq!(json!(world.ask("ancestors", arguments.clone()).unwrap()), json!(above));
        assert_eq!(json!(world.ask("descendants", arguments).unwrap()), json!(below));
        let children = world.cx.children(&start, of).unwrap();
        assert_eq!(json!(world.ask("dependents", [json!(start), kind(of)]).unwrap()), json!(children));
        format!("{} above, {} below", above.len(), below.len())
    });
}

#[test]
fn children() {
    in_many_worlds(6, |world| {
        let (owner, mut wanted) = (world.objects[0].clone(), Vec::new());
        for _ in 0..world.random.random_range(0..3) {
            let child = Object::new(world.pick(&KINDS), world.pick(&["a", "shop/b", "blog/c", "new"]));
            let child = child.with("data", world.tree(2)).with_label("app", "web");
            wanted.push(if world.random.random() {
                child.with_owner(OwnerReference::to(&world.object()))
            } else {
                child
            });
        }
        let given = || wanted.iter().map(|child| json!(child));

        let applied = wanted.iter().fold(Plan::new(), |plan, child| plan.apply(child.clone().owned_by(&owner)));
        let owned = Vec::from_iter(actions(&applied).iter().map(|action| action["apply"]["object"].clone()));
        assert_eq!(world.ask("owned", [json!(owner)].into_iter().chain(given())), Ok(owned));

        let plan = Plan::new().children(&world.cx, &owner, [POD, CONFIG_MAP], wanted.clone());
        let plan = plan.map(|plan| actions(&plan)).map_err(|error| error.to_string());
        let arguments = [json!(owner), json!([POD, CONFIG_MAP].map(kind))].into_iter().chain(given());
        assert_eq!(world.ask("children", arguments), plan);
        format!("{:?}", plan.map(|actions| actions.len()).ok())
    });
}

#[test]
fn status_and_valid_conditions() {
    in_many_worlds(100, |world| {
        let (object, members) =
            (world.object().with("status", world.tree(4)), json!({"a": world.tree(3), "b": world.tree(3)}));
        let if_unchanged = world.random.random();
        let set = if if_unchanged { Plan::set_status_if_unchanged } else { Plan::set_status };
        let patch = actions(&set(Plan::new(), &object, members.clone()));
        assert_eq!(world.ask("status", [json!(object), members, json!(if_unchanged)]), Ok(patch.clone()));

        let reason = world.pick(&["Up", "", "disk-full", "満杯"]);
        let given = Condition::new("Ready", world.pick(&[None, Some(true), Some(false)]), reason).with_message("Why");
        assert_eq!(world.ask("validCondition", [condition(&given)]), Ok(vec![condition(&given.into_valid())]));
        patch[0]["patch"]["body"].to_string()
    });
}

#[test]
fn finalizers() {
    in_many_worlds(3, |world| {
        let (object, plan, is_done) = (world.object(), world.plan(), world.random.random());
        let stage = std::cell::Cell::new("none");
        let enter = |name| {
            stage.set(name);
            plan.clone()
        };
        let cleanup = || Ok(if is_done { Cleanup::Done } else { Cleanup::Pending }(enter("cleanup")));
        let guarded = Finalizer::new(FINALIZER).guard(&world.cx, &object, || Ok(enter("live")), cleanup).unwrap();
        assert_eq!(world.ask("finalizerStage", [json!(object), json!(FINALIZER)]), Ok(vec![json!(stage.get())]));
        let arguments = [json!(object), json!(FINALIZER), json!(is_done)].into_iter().chain(documents(&plan));
        assert_eq!(world.ask("finalizerPlan", arguments), Ok(documents(&guarded)));
        stage.get().into()
    });
}

#[test]
fn refusals() {
    in_many_worlds(12, |world| {
        let (app, plan, mut refusals) = (world.objects[0].clone(), world.plan(), Vec::new());
        for _ in 0..world.random.random_range(0..3) {
            let generated = ["job-x7k2p".to_owned(), "j".repeat(58) + "x7k2p"]
                .map(|name| Object::new(POD, app.key().sibling(name)));
            let choices = [app.clone(), app.clone(), world.object(), world.pick(&generated)];
            let refused = Target::from(&world.pick(&choices));
            let message = format!("{} is over quota", refused.key.name());
            refusals.push(json!({"target": target(&refused), "code": 403, "reason": "Forbidden", "message": message}));
            world.cx = world.cx.clone().with_refusal(Refusal::new(refused, 403, "Forbidden", message));
        }
        world.document["refusals"] = refusals.into();
        let ready = Condition::yes("Ready", "Up");
        let arguments = [target(&Target::from(&app)), condition(&ready)].into_iter().chain(documents(&plan));
        let reported = documents(&plan.set_condition_or_refusal(&world.cx, &app, ready));
        assert_eq!(world.ask("conditionOrRefusal", arguments), Ok(reported.clone()));
        let place = reported.iter().position(|action| action["setCondition"]["reason"] == "WriteRefused");
        format!("{place:?} {}", json!(reported).to_string().contains('*'))
    });
}

#[test]
fn calls() {
    in_many_worlds(12, |world| {
        let (mut keeper, mut states) = (world.objects[0].clone(), String::new());
        let pods = Vec::from_iter(world.objects.iter().filter(|object| object.kind() == POD).take(1).cloned());
        let get = |path| Request::get(Peer::origin("https://example.org"), path);
        world.document["calls"] = json!({"stale": "pending"});
        world.cx = world.cx.clone().with_progress("stale", Progress::Pending);
        for _ in 0..4 {
            let cx = world.cx.clone();
            let mut calls = Calls::recorded_in(&cx, &keeper, "calls").unwrap().accept([404]).retry_on([401]);
            let options = json!({"member": "calls", "accept": [404], "retryOn": [401]});
            let mut arguments =
                vec![json!(keeper), options, json!({"name": "once", "request": request("/once")}), Value::Null];
            calls.once("once", get("/once"));
            for pod in &pods {
                calls.once_per_pod(pod, get("/pod"));
                arguments.extend([json!({"request": request("/pod")}), json!(pod)]);
            }
            let in_doubt = Vec::from_iter(NAMES.into_iter().chain(["once"]).filter(|name| calls.is_in_doubt(name)));
            let (records, plan) = (calls.records().to_vec(), calls.into_plan());
            let wanted = [vec![json!({"records": records, "inDoubt": in_doubt})], documents(&plan)].concat();
            assert_eq!(world.ask("calls", arguments), Ok(wanted));

            keeper = plan.patched(&keeper);
            for record in &records {
                let status = world.pick(&[200, 400, 401, 404, 503]);
                let (progress, document) = world.pick(&[
                    (Progress::Unsent, json!("unsent")),
                    (Progress::Pending, json!("pending")),
                    (Progress::Failed("no route".into()), json!({"failed": "no route"})),
                    (Response::new(status, "").into(), json!({"answered": {"status": status}})),
                ]);
                world.cx = world.cx.clone().with_progress(&record.id, progress);
                world.document["calls"][&record.id] = document;
            }
            let now = cx.now() + Duration::from_millis(world.pick(&[0, 250, 1000, 5000]));
            (world.cx, world.document["nowMs"]) = (world.cx.clone().with_now(now), now.unix_millis().into());
            states = format!("{:?}", Vec::from_iter(records.iter().map(|record| record.state)));
        }
        states
    });
}
