//! A `Test` document. `docs/testing.md` is its reference.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::expect::Expect;
use super::http::Script;
use super::refuse::Rule;
use super::server::Kinds;
use crate::decide::{Attempt, Seed};
use crate::manifest::duration;
use crate::manifest::yaml::{self, Error, Node};
use crate::model::{FieldPath, Key, limits};

/// 2026-01-01T00:00:00Z.
const USUAL_START_MS: u64 = 1_767_225_600_000;
const USUAL_WINDOW: Duration = Duration::from_secs(60);
const STEPS: [&str; 9] = ["event", "reconcile", "settle", "create", "patch", "delete", "advance", "refuse", "restart"];

pub struct Case {
    pub manifests: Vec<PathBuf>,
    pub controller: Option<String>,
    pub now_ms: u64,
    pub seed: u64,
    pub kinds: Kinds,
    /// Each with the line that names it.
    pub given: Vec<(u32, Value)>,
    pub http: Vec<Script>,
    pub may_differ: Vec<FieldPath>,
    pub steps: Vec<Step>,
}

pub struct Step {
    pub line: u32,
    pub name: &'static str,
    pub act: Act,
    pub expect: Expect,
}

pub enum Act {
    Event { before: Option<Value>, after: Option<Value>, asked: Asked },
    Reconcile { key: Key, attempt: Attempt, asked: Asked },
    Settle(Duration),
    Create(Vec<Value>),
    Patch(Vec<Value>),
    Delete(Vec<Value>),
    Advance(Duration),
    Refuse(Vec<Rule>),
    Restart,
}

/// Who is asked for a single decision, and with what randomness.
pub struct Asked {
    pub controller: Option<String>,
    pub seed: Option<Seed>,
}

impl Case {
    pub fn parse(root: &Node<'_>, file: &Path) -> Result<Self, Error> {
        let directory = file.parent().unwrap_or(Path::new(""));
        only_with_anchors(root, &["apiVersion", "kind", "metadata", "spec"])?;
        root.require("metadata")?.require("name")?.text()?;
        let spec = root.require("spec")?;
        let known = ["manifest", "controller", "now", "seed", "given", "clusterScoped", "http", "mayDiffer", "steps"];
        only_with_anchors(&spec, &known)?;

        let paths = |node: &Node<'_>| one_or_more(node)?.iter().map(|path| Ok(directory.join(path.text()?))).collect();
        let mut given = Vec::new();
        for node in spec.get("given").as_ref().map_or(Ok(Vec::new()), one_or_more)? {
            given.extend(objects(&node, directory)?.into_iter().map(|object| (node.position().line, object)));
        }
        let mut kinds = Kinds::default();
        given.iter().for_each(|(_, object)| kinds.learn(object));
        kinds.cluster_scoped = each(&spec, "clusterScoped", kind_name)?;
        let steps = each(&spec, "steps", |step| Step::parse(step, directory))?;
        if steps.iter().all(|step| step.expect.is_empty()) {
            return Err(spec.nearest(&["steps"]).error("this case expects nothing; give a step an `expect`"));
        }
        Ok(Self {
            manifests: spec.optional("manifest", paths)?.unwrap_or_else(|| vec![file.to_owned()]),
            controller: text(&spec, "controller")?,
            now_ms: spec.optional("now", |node| node.text_as(unix_ms))?.unwrap_or(USUAL_START_MS),
            seed: spec.optional("seed", |node| node.parse())?.unwrap_or(0),
            kinds,
            given,
            http: each(&spec, "http", Script::parse)?,
            may_differ: each(&spec, "mayDiffer", |node| node.text_as(FieldPath::parse))?,
            steps,
        })
    }
}

impl Step {
    fn parse(node: &Node<'_>, directory: &Path) -> Result<Self, Error> {
        node.only(&[&STEPS[..], &["expect", "controller", "seed", "attempt"]].concat())?;
        let mut named = node
            .members()?
            .into_iter()
            .filter_map(|(name, body)| Some((*STEPS.iter().find(|ours| **ours == name)?, body)));
        let (Some((name, body)), None) = (named.next(), named.next()) else {
            return Err(node.error(format!("a step has exactly one of: {}", STEPS.join(", "))));
        };
        node.only(match name {
            "event" => &["event", "expect", "controller", "seed"],
            "reconcile" => &["reconcile", "expect", "controller", "seed", "attempt"],
            "settle" => &["settle", "expect"],
            _ => std::slice::from_ref(&name),
        })?;
        let asked = Asked {
            controller: text(node, "controller")?,
            seed: node.optional("seed", |seed| seed.text_as(parse_seed))?,
        };
        let act = match name {
            "event" => event(&body, directory, asked)?,
            "reconcile" => {
                let attempt = node.optional("attempt", |attempt| {
                    attempt.only(&["refusals", "released", "calls"])?;
                    attempt.parse()
                });
                Act::Reconcile { key: body.parse()?, attempt: attempt?.unwrap_or_default(), asked }
            }
            "settle" => {
                body.only(&["within"])?;
                Act::Settle(body.optional("within", span)?.unwrap_or(USUAL_WINDOW))
            }
            "create" => Act::Create(objects(&body, directory)?),
            "patch" => Act::Patch(objects(&body, directory)?),
            "delete" => Act::Delete(objects(&body, directory)?),
            "advance" => Act::Advance(span(&body)?),
            "refuse" => Act::Refuse(one_or_more(&body)?.iter().map(Rule::parse).collect::<Result<_, _>>()?),
            _ if body.value() == false => return Err(body.error("leave the step out, or write `restart: true`")),
            _ => Act::Restart,
        };
        let expect = node.optional("expect", |expect| Expect::parse(expect, name))?.unwrap_or_default();
        Ok(Self { line: node.position().line, name, act, expect })
    }
}

fn event(node: &Node<'_>, directory: &Path, asked: Asked) -> Result<Act, Error> {
    node.only(&["before", "after"])?;
    let one = |side: &Node<'_>| match <[Value; 1]>::try_from(objects(side, directory)?) {
        Ok([object]) => Ok(object),
        Err(_) => Err(side.error("an event is about exactly one object")),
    };
    match (node.optional("before", one)?, node.optional("after", one)?) {
        (None, None) => Err(node.error("an event needs `before`, `after` or both")),
        (before, after) => Ok(Act::Event { before, after, asked }),
    }
}

/// An object, a `file`, or a list or a List of those.
fn objects(node: &Node<'_>, directory: &Path) -> Result<Vec<Value>, Error> {
    let value = node.value();
    if value.is_array() {
        let lists: Result<Vec<_>, _> = node.items()?.iter().map(|item| objects(item, directory)).collect();
        return Ok(lists?.concat());
    }
    let documents = match node.get("file").filter(|_| value.get("kind").is_none()) {
        Some(name) => {
            node.only(&["file"])?;
            let path = directory.join(name.text()?);
            yaml::read_file(&path, yaml::Limits::OBJECTS).map_err(|error| name.error(error.in_file(&path)))?
        }
        None if node.require("kind")?.text()?.ends_with("List") => {
            yaml::read(value.to_string().as_bytes(), yaml::Limits::OBJECTS)
                .map_err(|error| node.error(error.message))?
        }
        None => return Ok(vec![value.clone()]),
    };
    Ok(documents.into_iter().map(yaml::Document::into_value).collect())
}

fn only_with_anchors(node: &Node<'_>, known: &[&str]) -> Result<(), Error> {
    let anchors = node.members()?.into_iter().map(|(name, _)| name).filter(|name| name.starts_with("x-"));
    node.only(&known.iter().copied().chain(anchors).collect::<Vec<_>>())
}

fn one_or_more<'a>(node: &Node<'a>) -> Result<Vec<Node<'a>>, Error> {
    if node.value().is_array() || node.value().is_null() { node.items() } else { Ok(vec![node.clone()]) }
}

/// Reads each item of a member that may be absent.
pub fn each<T>(node: &Node<'_>, name: &str, read: impl Fn(&Node<'_>) -> Result<T, Error>) -> Result<Vec<T>, Error> {
    node.list(name)?.iter().map(read).collect()
}

pub fn text(node: &Node<'_>, name: &str) -> Result<Option<String>, Error> {
    node.optional(name, |member| member.text().map(str::to_owned))
}

/// A duration that the clock can be moved by.
pub fn span(node: &Node<'_>) -> Result<Duration, Error> {
    Some(duration(node)?).filter(|span| *span <= limits::LONGEST_TIMER).ok_or_else(|| node.error("more than ten years"))
}

/// `Issuer`, `example.com/v1 Issuer`, `example.com/v1/Issuer`, `Issuer.example.com` or `{apiVersion, kind}`.
fn kind_name(node: &Node<'_>) -> Result<String, Error> {
    let text = node.get("kind").unwrap_or_else(|| node.clone()).text()?;
    Ok(text.rsplit([' ', '/']).next().and_then(|last| last.split('.').next()).unwrap_or(text).to_owned())
}

fn unix_ms(text: &str) -> Result<u64, String> {
    let moment = text.parse::<jiff::Timestamp>().ok().and_then(|moment| u64::try_from(moment.as_millisecond()).ok());
    moment.ok_or_else(|| "expected a time after 1970, such as 2026-01-01T00:00:00Z".to_owned())
}

fn parse_seed(text: &str) -> Result<Seed, String> {
    let byte = |index: usize| u8::from_str_radix(text.get(2 * index..2 * index + 2)?, 16).ok();
    let bytes = (0..32).map(byte).collect::<Option<Vec<u8>>>().filter(|_| text.len() == 64);
    bytes.and_then(|bytes| bytes.try_into().ok()).map(Seed).ok_or_else(|| "expected 64 hexadecimal digits".to_owned())
}
