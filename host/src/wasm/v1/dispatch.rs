//! The interfaces `dispatcher` and `questions`, whose documents `docs/dispatch.md` describes.
//!
//! A result is brought to the form of its role's own export, so that both meet the same limits.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wasmtime::StoreContextMut;
use wasmtime::component::Linker;

use super::bindings::exports::trimtab::policy::predicate;
use super::bindings::trimtab::policy::types;
use super::parser::{Parser, clipped};
use super::results::{self, answered};
use super::reviews::{self, RawMutation};
use super::views::Fallible;
use crate::model::{
    AdmissionRequest, Event, Failure, FailureKind, Key, Level, Outcome, Plan, Reply, Review, Shown, Target, Verdict,
    limits,
};
use crate::wasm::questions;
use crate::wasm::state::StoreState;

type Documents = Fallible<Vec<String>>;

pub struct Arguments<'a> {
    pub name: &'static str,
    pub documents: Vec<Cow<'a, str>>,
}

impl<'a> Arguments<'a> {
    pub fn of_event(name: &'static str, event: &'a Event) -> Self {
        let target = json!(Target::new(&event.kind, &event.key)).to_string();
        Self { name, documents: vec![target.into(), or_null(event.before.as_deref()), or_null(event.after.as_deref())] }
    }

    pub fn of_key(key: &Key, object: Option<&'a str>) -> Self {
        Self { name: "reconcile", documents: vec![json!(key).to_string().into(), or_null(object)] }
    }

    pub fn of_review(review: &Review) -> Self {
        let (name, documents) = match review {
            Review::Validate(request) => ("validate", admission(request)),
            Review::Mutate(request) => ("mutate", admission(request)),
            Review::Convert { object, api_version, .. } => {
                ("convert", vec![json!(api_version).to_string(), object.to_string()])
            }
        };
        Self { name, documents: documents.into_iter().map(Cow::Owned).collect() }
    }
}

fn or_null(object: Option<&str>) -> Cow<'_, str> {
    Cow::Borrowed(object.unwrap_or("null"))
}

fn admission(request: &AdmissionRequest) -> Vec<String> {
    let AdmissionRequest { kind, subresource, key, operation, user, dry_run, object, old_object } = request;
    let head = json!({
        "apiVersion": kind.api_version, "kind": kind.kind, "key": key, "subresource": subresource,
        "operation": operation, "user": user, "dryRun": dry_run,
    });
    Vec::from([Some(&head), object.as_ref(), old_object.as_ref()].map(|it| it.unwrap_or(&Value::Null).to_string()))
}

/// For a document of which little is kept. `what` names it, with its article.
fn read<T: DeserializeOwned>(document: &str, what: &str) -> Result<T, Failure> {
    let parser = Parser::of_question();
    let value = parser.parse(document, what);
    parser.refund();
    value
}

fn exactly<const COUNT: usize>(documents: Vec<String>, what: &str) -> Result<[String; COUNT], Failure> {
    let wrong = |given: Vec<String>| format!("{what} has {} documents, and needs {COUNT}", given.len());
    documents.try_into().map_err(|given| Failure::new(FailureKind::Invalid, wrong(given)))
}

fn single<T: DeserializeOwned>(documents: Vec<String>, what: &str) -> Result<T, Failure> {
    let [document] = exactly(documents, what)?;
    read(&document, what)
}

pub fn verdict(answer: Documents) -> Result<Verdict, Failure> {
    results::verdict((Ok(match single(answered(answer)?, "a verdict")? {
        Verdict::Keep(reason) => predicate::Verdict::Keep(reason),
        Verdict::Drop(reason) => predicate::Verdict::Drop(reason),
    }),))
}

pub fn keys(answer: Documents) -> Result<Vec<Key>, Failure> {
    let mut keys = Vec::new();
    // One more than the limit is enough to be refused.
    for document in answered(answer)?.iter().take(limits::KEYS_PER_EVENT + 1) {
        keys.push(types::Key::from(&read::<Key>(document, "a key")?));
    }
    results::keys((Ok(keys),))
}

pub fn plan((answer,): Documents) -> Result<Plan, Failure> {
    match answer {
        Ok(documents) => questions::plan(documents),
        Err(cause) => Ok(Plan { outcome: Outcome::Retry(clipped(cause)), ..Plan::default() }),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MutationHead {
    #[serde(default)]
    warnings: Vec<String>,
}

pub fn reply_to(review: &Review) -> fn(Documents) -> Result<Reply, Failure> {
    match review {
        Review::Validate(_) => |answer| reviews::ruling((Ok(single(answered(answer)?, "a ruling")?),)),
        Review::Mutate(_) => |answer| {
            let [head, object] = exactly(answered(answer)?, "a mutation")?;
            let MutationHead { warnings } = single(vec![head], "a mutation")?;
            reviews::mutation((Ok(RawMutation { object, warnings }),))
        },
        Review::Convert { .. } => |answer| {
            let [object] = exactly(answered(answer)?, "a conversion")?;
            reviews::conversion((Ok(object),))
        },
    }
}

pub fn add_to_linker(linker: &mut Linker<StoreState>) -> wasmtime::Result<()> {
    linker.instance("trimtab:policy/questions@1.1.0")?.func_wrap(
        "ask",
        |mut cx: StoreContextMut<'_, StoreState>, (name, arguments): (String, Vec<String>)| {
            Ok((ask(cx.data_mut(), &name, arguments)?,))
        },
    )
}

/// The first three are also answered while the instance starts.
fn ask(state: &mut StoreState, name: &str, arguments: Vec<String>) -> wasmtime::Result<Result<Vec<Shown>, String>> {
    let no_setup = || Failure::new(FailureKind::Invalid, "only a module that exports `dispatcher` may call `ask`");
    Ok(match name {
        "now" => {
            let [] = exactly(arguments, "`now`")?;
            Ok(vec![state.host()?.now_ms().to_string().into()])
        }
        "random" => {
            let bytes = state.random_bytes(single(arguments, "a length of `random`")?)?;
            Ok(vec![format!(r#""{}""#, STANDARD.encode(bytes)).into()])
        }
        "log" => {
            let [level, message] = exactly(arguments, "`log`")?;
            state.log(read::<Level>(&level, "a log level")?, &read::<String>(&message, "a log line")?)?;
            Ok(Vec::new())
        }
        "count" | "sum" | "keys" | "objects" => {
            let setup = state.setup.clone().ok_or_else(no_setup)?;
            state.discounted(|host| questions::answer(host, &setup, name, &arguments))?
        }
        _ => {
            let setup = state.setup.clone().ok_or_else(no_setup)?;
            questions::answer(state.reader()?, &setup, name, &arguments)?
        }
    })
}
