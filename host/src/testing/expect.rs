//! A step's `expect`, and how it is held against what happened.

use serde_json::{Map, Value, json};

use super::case::each;
use super::matching::{differences, matches, section, slip_in};
use super::server::Server;
use crate::manifest::duration;
use crate::manifest::yaml::{Error, Node, suggestion};
use crate::model::{Key, Target};

const ACTIONS: [&str; 12] = [
    "requireUnchanged",
    "apply",
    "create",
    "patch",
    "delete",
    "evict",
    "setCondition",
    "addFinalizer",
    "removeFinalizer",
    "notify",
    "call",
    "forget",
];
const OUTCOMES: [&str; 5] = ["done", "requeueAfter", "requeueAfterMs", "retry", "giveUp"];

#[derive(Default)]
pub struct Expect {
    /// A pattern for what the step did.
    facts: Map<String, Value>,
    objects: Vec<Value>,
    /// Patterns, each with the number of objects that must match it.
    counts: Vec<(Value, usize)>,
}

impl Expect {
    pub fn parse(node: &Node<'_>, step: &str) -> Result<Self, Error> {
        node.only(match step {
            "event" => &["keys", "droppedBy", "reason", "failure"],
            "reconcile" => &["actions", "outcome", "keepGoing", "failure"],
            _ => &["objects", "absent", "count", "writes", "events", "requests", "refusals", "failure"],
        })?;
        let mut facts = Map::new();
        for (name, member) in node.members()? {
            let pattern = match (name, member.value()) {
                ("objects" | "absent" | "count", _) => continue,
                ("keys", Value::Array(_)) => {
                    let mut keys: Vec<Key> = member.parse()?;
                    keys.sort();
                    json!(keys)
                }
                ("actions", Value::Array(_)) => member.items()?.iter().map(action).collect::<Result<_, _>>()?,
                ("outcome", _) => outcome(&member)?,
                ("failure", Value::String(kind)) => json!({"kind": kind}),
                (_, pattern) => pattern.clone(),
            };
            facts.insert(name.to_owned(), pattern);
        }
        let mut counts = each(node, "absent", |pattern| Ok((counted(pattern)?, 0)))?;
        counts.extend(each(node, "count", |count| {
            count.only(&["of", "is"])?;
            Ok((counted(&count.require("of")?)?, count.require("is")?.parse()?))
        })?);
        Ok(Self { facts, objects: each(node, "objects", object)?, counts })
    }

    pub fn is_empty(&self) -> bool {
        self.facts.is_empty() && self.objects.is_empty() && self.counts.is_empty()
    }

    pub fn mentions(&self, fact: &str) -> bool {
        self.facts.get(fact).is_some_and(|pattern| !pattern.is_null())
    }

    /// The name of the kind of each pattern that counts objects.
    pub fn counted_kinds(&self) -> impl Iterator<Item = &str> {
        self.counts.iter().filter_map(|(pattern, _)| pattern["kind"].as_str())
    }

    /// What is not as expected.
    pub fn check(&self, facts: &Value, server: &Server) -> Vec<String> {
        let mut problems = differences("", &Value::Object(self.facts.clone()), facts);
        problems.extend(self.objects.iter().filter_map(|pattern| missing(pattern, server)));
        for (pattern, wanted) in &self.counts {
            let found: Vec<_> = of_kind(pattern, server).filter(|(_, object)| matches(pattern, object)).collect();
            if found.len() != *wanted {
                let heading = format!("expected {wanted} of {pattern}, found {}", found.len());
                problems.push(section(heading, found.iter().map(|(target, _)| target.to_string())));
            }
        }
        problems
    }
}

fn of_kind<'a>(pattern: &'a Value, server: &'a Server) -> impl Iterator<Item = (&'a Target, &'a Value)> {
    server.values().filter(|(target, _)| pattern["kind"] == *target.kind.kind)
}

/// Says how the closest object differs, if none matches.
fn missing(pattern: &Value, server: &Server) -> Option<String> {
    let metadata = &pattern["metadata"];
    let is_named = |(_, object): &(&Target, &Value)| {
        ["name", "namespace"]
            .iter()
            .all(|name| !metadata[name].is_string() || metadata[name] == object["metadata"][name])
    };
    let compared =
        of_kind(pattern, server).filter(is_named).map(|(target, object)| (target, differences("", pattern, object)));
    match compared.min_by_key(|(_, found)| found.len()) {
        Some((_, found)) if found.is_empty() => None,
        Some((target, found)) => Some(section(format!("{target} differs:"), found)),
        None => {
            let key = Key::new(metadata["namespace"].as_str(), metadata["name"].as_str().unwrap_or("of any name"));
            let others: Vec<_> = of_kind(pattern, server).take(20).map(|(target, _)| target.key.to_string()).collect();
            let others = if others.is_empty() { String::new() } else { format!(", only {}", others.join(", ")) };
            Some(format!("there is no {} {key}{others}", pattern["kind"].as_str().unwrap_or_default()))
        }
    }
}

fn object(node: &Node<'_>) -> Result<Value, Error> {
    node.require("kind")?.text()?;
    Ok(node.value().clone())
}

/// A slip in such a pattern would match nothing, and so pass where none is expected.
fn counted(node: &Node<'_>) -> Result<Value, Error> {
    if let Some(name) = ["name", "namespace", "labels", "annotations"].into_iter().find(|name| node.get(name).is_some())
    {
        return Err(node.error(format!("`{name}` belongs under `metadata`")));
    }
    slip_in(node.value()).map_or_else(|| object(node), |slip| Err(node.error(slip)))
}

fn action(node: &Node<'_>) -> Result<Value, Error> {
    match node.value() {
        Value::String(name) if ACTIONS.contains(&name.as_str()) => Ok(json!({name: {}})),
        Value::String(name) => Err(node.error(format!("unknown action; {}", suggestion(name, &ACTIONS)))),
        _ => {
            node.only(&ACTIONS)?;
            // `{apply: }` asks for an apply, though null elsewhere asks for absence.
            let body = |member: &Node<'_>| if member.value().is_null() { json!({}) } else { member.value().clone() };
            Ok(node.members()?.iter().map(|(name, member)| (*name, body(member))).collect())
        }
    }
}

fn outcome(node: &Node<'_>) -> Result<Value, Error> {
    let any = json!({"$exists": true});
    match node.value().as_str() {
        Some("done") => Ok("done".into()),
        Some("requeueAfter") => Ok(json!({"requeueAfterMs": any})),
        Some(name) if OUTCOMES.contains(&name) => Ok(json!({name: any})),
        Some(name) => Err(node.error(format!("unknown outcome; {}", suggestion(name, &OUTCOMES)))),
        None => {
            node.only(&OUTCOMES[1..])?;
            let delay = node.optional("requeueAfter", duration)?;
            Ok(delay.map_or_else(|| node.value().clone(), |delay| json!({"requeueAfterMs": delay.as_millis() as u64})))
        }
    }
}
