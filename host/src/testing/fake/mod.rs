//! Answers one question of an SDK's fake context, as `docs/dispatch.md` describes.
//!
//! The question is put from within a real call of a stand-in policy, so its grants, fields, searches and limits are
//! those of a running host. Only the view of the cluster is made up.

mod world;

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub use self::world::FakeError;
use self::world::{World, WorldDocument, stored};
use crate::decide::{Input, check_metric, decide};
use crate::manifest::{LoadedPolicy, Needs};
use crate::model::{
    Action, Event, Failure, FailureKind, Fields, Host, Key, Kind, MetricType, Plan, Policy, Shown, Verdict, scan, tree,
};
use crate::wasm::questions::{self, Setup};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "{world, ask, arguments}")]
struct Request {
    #[serde(default)]
    world: WorldDocument,
    ask: String,
    #[serde(default)]
    arguments: Vec<Box<RawValue>>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Reply {
    Results(Vec<Box<RawValue>>),
    /// It goes to the policy.
    Error(String),
    /// It would end the call.
    Failure(String),
}

type Told = Result<Vec<String>, String>;

pub fn answer(request: &str) -> Result<Reply, FakeError> {
    let Request { world, ask, arguments } = tree::parse(request)?;
    let arguments = Vec::from_iter(arguments.iter().map(|argument| argument.get().to_owned()));
    let world = World::new(world, kinds_named_in(&arguments))?;
    let answer = match &*ask {
        "show" => Ok(Ok(arguments.iter().map(|object| show(&world.needs, object)).collect::<Result<_, _>>()?)),
        "finish" => finish(&world.needs, arguments).map(Ok),
        _ => put(world, ask, arguments),
    };
    Ok(match answer {
        Ok(Ok(results)) => Reply::Results(results.into_iter().map(RawValue::from_string).collect::<Result<_, _>>()?),
        Ok(Err(error)) => Reply::Error(error),
        Err(failure) => Reply::Failure(failure.to_string()),
    })
}

/// Those of the arguments that are kinds, objects or lists of kinds.
fn kinds_named_in(arguments: &[String]) -> impl Iterator<Item = Kind> {
    let candidates = arguments.iter().flat_map(|argument| scan::items(argument).chain([argument.as_str()]));
    candidates
        .filter_map(|raw| Some(Kind::new(&scan::string_at(raw, &["apiVersion"])?, &scan::string_at(raw, &["kind"])?)))
}

fn show(needs: &Needs, object: &str) -> Result<String, FakeError> {
    let (kind, object) = stored(tree::parse::<Value>(object)?)?;
    Ok(object.show(needs.fields.get(&kind).unwrap_or(&Fields::All)))
}

fn finish(needs: &Needs, documents: Vec<String>) -> Result<Vec<String>, Failure> {
    let Plan { actions, keep_going, outcome } = questions::plan(documents)?;
    let mut results = vec![json!({"keepGoing": keep_going, "outcome": outcome}).to_string()];
    for action in actions {
        match &action {
            Action::Count { name, labels, by } => {
                check_metric(&needs.metrics, MetricType::Counter, name, labels, *by)?;
            }
            Action::Gauge { name, labels, value } => {
                check_metric(&needs.metrics, MetricType::Gauge, name, labels, *value)?;
            }
            _ => {}
        }
        results.push(json!(action).to_string());
    }
    Ok(results)
}

fn put(world: World, name: String, arguments: Vec<String>) -> Result<Told, Failure> {
    let context = world.context();
    let World { mut cluster, needs, sources, attempt, moment } = world;
    let asker = Arc::new(Asker { setup: Setup::of(&context), name, arguments, told: Mutex::new(Ok(Vec::new())) });
    let policy = LoadedPolicy {
        name: "fake".into(),
        code: asker.clone(),
        module: bytes::Bytes::new(),
        digest: String::new(),
        context,
        fields: needs.fields,
    };
    let input = Input::Reconcile { key: Key::parse("fake"), object: None, attempt };
    decide(&sources, &policy, input, moment, &mut cluster).answer?;
    Ok(asker.told.lock().clone())
}

/// A reconciler that asks one question, and keeps what it is told.
struct Asker {
    setup: Setup,
    name: String,
    arguments: Vec<String>,
    told: Mutex<Told>,
}

impl Policy for Asker {
    fn filter(&self, _: &Event, _: &mut dyn Host) -> Result<Verdict, Failure> {
        Err(Failure::new(FailureKind::Invalid, "the fake is no predicate"))
    }

    fn keys(&self, _: &Event, _: &mut dyn Host) -> Result<Vec<Key>, Failure> {
        Err(Failure::new(FailureKind::Invalid, "the fake is no mapper"))
    }

    fn reconcile(&self, _: &Key, _: Option<&str>, host: &mut dyn Host) -> Result<Plan, Failure> {
        *self.told.lock() = Shown::texts(questions::answer(host, &self.setup, &self.name, &self.arguments)?)?;
        Ok(Plan::default())
    }
}
