//! The suite that the SDK's fake answers too.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, from_value, json};
use trimtab::cache::{Informer, Scope};
use trimtab::decide::{Answer, Input, Moment, Seed, View, decide};
use trimtab::manifest::yaml::{self, Limits};
use trimtab::manifest::{self, LoadedPolicy};
use trimtab::model::{
    Change, Event, Failure, FailureKind, Fields, Host, Key, Kind, KindInfo, Object, Plan, Policy, Query, QueryText,
    Verdict,
};

const MANIFEST: &str = "
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata: {name: asker}
spec:
  for: {apiVersion: v1, kind: Pod}
  reads: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Node}]
  reconciler: health-check
";

fn suite() -> Value {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../guest-sdk/tests/queries.json");
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

struct Cache(HashMap<Kind, Arc<Informer>>);

impl Cache {
    fn of(objects: &[Value]) -> Self {
        let mut informers = HashMap::new();
        for value in objects {
            let kind: Kind = from_value(value.clone()).unwrap();
            let scope =
                Scope { kind: kind.clone(), namespace: None, labels: <_>::default(), field_selector: <_>::default() };
            informers.entry(kind).or_insert_with(|| Informer::new(scope)).put(Object::from_value(value).unwrap());
        }
        Self(informers)
    }
}

impl View for Cache {
    fn kind_info(&self, kind: &Kind) -> KindInfo {
        KindInfo { namespaced: &*kind.kind != "Node", ..KindInfo::default() }
    }

    fn get(&mut self, kind: &Kind, key: &Key) -> Result<Option<Object>, Failure> {
        Ok(self.0.get(kind).and_then(|informer| informer.store().get(key).cloned()))
    }

    fn find(&mut self, kind: &Kind, query: &Query) -> Result<Vec<Object>, Failure> {
        Ok(self.0.get(kind).map_or_else(Vec::new, |informer| informer.find(query, |_, objects| objects)))
    }
}

/// A predicate that gives the answer to its query as its reason.
struct Asker(Kind, QueryText);

impl Policy for Asker {
    fn filter(&self, _: &Event, host: &mut dyn Host) -> Result<Verdict, Failure> {
        let found = host.find(&self.0, &self.1)?;
        Ok(Verdict::Keep(found.map_or(json!("error").to_string(), |objects| format!("[{}]", objects.join(",")))))
    }

    fn keys(&self, _: &Event, _: &mut dyn Host) -> Result<Vec<Key>, Failure> {
        Err(Failure::new(FailureKind::Error, "only a predicate"))
    }

    fn reconcile(&self, _: &Key, _: Option<&str>, _: &mut dyn Host) -> Result<Plan, Failure> {
        Err(Failure::new(FailureKind::Error, "only a predicate"))
    }
}

/// What a policy with these needs is handed: a list of objects, or "error".
fn ask(objects: &[Value], kind: Kind, needs: &Value, query: QueryText) -> Value {
    let document = yaml::read(MANIFEST.as_bytes(), Limits::MANIFEST).unwrap().remove(0);
    let manifest = manifest::parse(&document.root(), Path::new(".")).unwrap();
    let needs: Option<Vec<String>> = from_value(needs.clone()).unwrap();
    let fields = needs.map(|paths| (kind.clone(), Fields::parse(paths.iter().map(String::as_str)).unwrap()));
    let policy = LoadedPolicy {
        name: "asker".into(),
        code: Arc::new(Asker(kind, query)),
        module: <_>::default(),
        digest: String::new(),
        context: String::new(),
        fields: fields.into_iter().collect(),
    };
    let change = Change::Created(Object::from_value(&objects[0]).unwrap());
    let input = Input::Filter { kind: Kind::pod(), change };
    let moment = Moment { now_ms: 0, seed: Seed([0; 32]) };
    match decide(&manifest.sources, &policy, input, moment, &mut Cache::of(objects)).answer {
        Ok(Answer::Verdict(Verdict::Keep(answer))) => serde_json::from_str(&answer).unwrap(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_host_answers_queries_as_the_fake_does() {
    let suite = suite();
    for case in suite["queries"].as_array().unwrap() {
        let (kind, query) = (from_value(case.clone()).unwrap(), from_value(case["query"].clone()).unwrap());
        let found = ask(suite["objects"].as_array().unwrap(), kind, &case["needs"], query);
        let key = |object| Object::from_value(object).unwrap().key().to_string();
        let keys = found.as_array().map_or(found.clone(), |objects| objects.iter().map(key).collect());
        assert_eq!(keys, case["expect"], "{}", case["name"]);
    }
}

#[test]
fn the_host_projects_as_the_fake_does() {
    let suite = suite();
    for case in suite["projections"].as_array().unwrap() {
        let shown = ask(&[suite["projected"].clone()], Kind::pod(), &case["needs"], QueryText::default());
        assert_eq!(shown, json!([case["expect"]]), "{}", case["name"]);
    }
}
