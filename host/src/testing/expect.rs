//! What a step expects, and how that is held against what happened.

use serde_json::{Map, Value};

use super::matching::{matches, mismatches, section};
use super::server::Server;
use crate::model::{Key, Target};

#[derive(Default)]
pub struct Expect {
    /// A pattern for what the step did.
    pub facts: Map<String, Value>,
    pub objects: Vec<Value>,
    /// Patterns, each with the number of objects that must match it.
    pub counts: Vec<(Value, usize)>,
}

impl Expect {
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
        let mut problems = mismatches("", &Value::Object(self.facts.clone()), facts);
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
        of_kind(pattern, server).filter(is_named).map(|(target, object)| (target, mismatches("", pattern, object)));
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
