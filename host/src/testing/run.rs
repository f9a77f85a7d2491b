//! One run of a case, step by step.

use std::sync::Arc;

use serde_json::Value;

use super::ask::{Asker, event_facts, plan_facts};
use super::case::{Act, Asked, Case, Step};
use super::faults::dropped_too_eagerly;
use super::matching::section;
use super::server::{Commit, Server};
use super::settle::{Host, Settling, Witness, logs};
use super::world::World;
use crate::controller::Environment;
use crate::decide::{Moment, Screening};
use crate::manifest::Program;
use crate::model::{Change, Object, Target};

pub struct Run<'a> {
    case: &'a Case,
    programs: &'a [Arc<Program>],
    pub world: Arc<World>,
    witness: Arc<Witness>,
    host: Option<Host>,
    /// Whether to ask what each dropped event would have changed.
    pub doubts_predicates: bool,
    /// What may explain why the last step failed.
    notes: Vec<String>,
}

impl<'a> Run<'a> {
    pub fn start(case: &'a Case, programs: &'a [Arc<Program>], seed: u64) -> Result<Self, String> {
        let mut server = Server::new(case.kinds.clone(), case.now_ms);
        insert_all(&mut server, case.given.iter().map(|(line, object)| (*line, object)))
            .map_err(|(line, cause)| format!("line {line}: given: {cause}"))?;
        let world = World::new(case, server, seed);
        Ok(Self {
            case,
            programs,
            world,
            witness: Arc::default(),
            host: None,
            doubts_predicates: false,
            notes: Vec::new(),
        })
    }

    /// Takes a step, and holds it to what it expects.
    pub fn check(&mut self, index: usize) -> Result<(), String> {
        let expect = &self.case.steps[index].expect;
        let facts = self.take(index)?;
        let problems = match &facts["failure"] {
            Value::Object(failure) if !expect.mentions("failure") => {
                let [kind, message] = ["kind", "message"].map(|name| failure[name].as_str().unwrap_or_default());
                vec![format!("the policy failed: {kind}: {message}")]
            }
            _ => expect.check(&facts, &self.world.lock().server),
        };
        if problems.is_empty() { Ok(()) } else { Err(self.explained(index, &problems.join("\n"))) }
    }

    /// Takes a step, and returns what it did.
    pub fn take(&mut self, index: usize) -> Result<Value, String> {
        self.notes.clear();
        let case = self.case;
        self.act(&case.steps[index]).map_err(|problem| self.explained(index, &problem))
    }

    fn explained(&self, index: usize, problem: &str) -> String {
        let notes = self.notes.iter().map(|note| format!("\nnote: {note}"));
        format!("{}: {problem}{}", self.case.place_of(index), notes.collect::<String>())
    }

    fn act(&mut self, step: &Step) -> Result<Value, String> {
        let commits = self.world.lock().server.log().len();
        match &step.act {
            Act::Event { before, after, asked } => return self.event(before.as_ref(), after.as_ref(), asked),
            Act::Reconcile { key, attempt, asked } => {
                let (program, moment) = self.asked(asked)?;
                let asker = Asker { program, server: &self.world.lock().server, instead: None, moment };
                let (decision, checked) = asker.reconcile(key, attempt.clone())?;
                self.notes.extend(logs(&decision));
                return Ok(plan_facts(&decision, checked.as_ref().err()));
            }
            Act::Settle(within) => {
                self.require_known_kinds(step)?;
                let Self { programs, world, witness, host, .. } = self;
                let facts = Settling { programs, world, witness, host, expect: &step.expect }.run(*within);
                self.notes = self.witness.notes();
                return facts;
            }
            Act::Create(objects) => {
                let objects = objects.iter().map(|object| (step.line, object));
                insert_all(&mut self.world.lock().server, objects).map_err(|(_, cause)| cause)?;
            }
            Act::Patch(objects) | Act::Delete(objects) => {
                let server = &mut self.world.lock().server;
                for object in objects {
                    let target = find(server, object)?;
                    let done = match step.act {
                        Act::Patch(_) => server.edit(&target, object).map(drop),
                        _ => server.delete(&target).map(drop),
                    };
                    done.map_err(|error| format!("{target}: {}", error.message()))?;
                }
            }
            Act::Advance(span) => {
                let now = self.world.now();
                self.world.lock().move_clock_to(now + *span);
            }
            Act::Refuse(rules) => self.world.lock().rules.clone_from(rules),
            Act::Restart => self.host = None,
        }
        if self.doubts_predicates && self.host.is_some() {
            let server = &self.world.lock().server;
            for (commit, program) in server.log()[commits..]
                .iter()
                .flat_map(|commit| self.programs.iter().map(move |program| (commit, program)))
            {
                dropped_too_eagerly(program, server, commit)?;
            }
        }
        Ok(Value::Object(Default::default()))
    }

    fn asked(&self, asked: &Asked) -> Result<(&'a Program, Moment), String> {
        let moment = self.world.moment();
        let moment = Moment { seed: asked.seed.unwrap_or(moment.seed), ..moment };
        match (&asked.controller, self.programs) {
            (None, [only]) => Ok((only, moment)),
            (None, all) => Err(section("several controllers run; name one with `controller`:", names(all))),
            (Some(name), all) => Ok((named(all, name)?, moment)),
        }
    }

    fn event(&mut self, before: Option<&Value>, after: Option<&Value>, asked: &Asked) -> Result<Value, String> {
        let (program, moment) = self.asked(asked)?;
        let server = &self.world.lock().server;
        let complete = |side: Option<&Value>| {
            let Some(value) = side else { return Ok(None) };
            let (target, value) = server.completed(value.clone()).map_err(|error| error.message().to_owned())?;
            Object::from_value(&value)
                .map(|object| Some((target, object)))
                .ok_or("its apiVersion or kind is not valid".to_owned())
        };
        let ((first, before), (second, after)) = (complete(before)?.unzip(), complete(after)?.unzip());
        let target = match (first, second) {
            (Some(first), Some(second)) if first != second => {
                return Err(format!("`before` is {first} and `after` is {second}; an event is about one object"));
            }
            (first, second) => first.or(second).ok_or("an event needs an object")?,
        };
        let mut routes = Vec::new();
        for change in Change::between(before, after.clone()) {
            let (kind, before, object) = (target.kind.clone(), change.before().cloned(), change.object().clone());
            let commit = Commit { kind, before, object, gone: change.after().is_none() };
            let asker = Asker { program, server, instead: Some((&target, after.as_ref())), moment };
            routes.extend(asker.routes(&commit, Screening::Screen));
            if self.doubts_predicates {
                dropped_too_eagerly(program, server, &commit)?;
            }
        }
        let facts = event_facts(&routes);
        self.notes.extend(routes.iter().flat_map(|route| &route.decisions).flat_map(logs));
        match (facts["droppedBy"].as_str(), facts["reason"].as_str()) {
            (Some(policy), Some(reason)) => self.notes.push(format!("dropped by {policy}: {reason}")),
            (None, Some(reason)) => self.notes.push(format!("no key: {reason}")),
            _ => {}
        }
        Ok(facts)
    }

    /// A misspelt kind would be absent whatever the policy did.
    fn require_known_kinds(&self, step: &Step) -> Result<(), String> {
        let server = &self.world.lock().server;
        let sources = self.programs.iter().flat_map(|program| &program.manifest.sources).map(|source| &source.kind);
        let known = sources.chain(server.log().iter().map(|commit| &commit.kind)).map(|kind| &*kind.kind);
        let known = Vec::from_iter(known.collect::<std::collections::BTreeSet<_>>());
        match step.expect.counted_kinds().find(|kind| !known.contains(kind)) {
            Some(kind) => Err(format!(
                "no object or source has the kind `{kind}`; {}",
                crate::manifest::yaml::suggestion(kind, &known)
            )),
            None => Ok(()),
        }
    }
}

impl Case {
    pub fn place_of(&self, index: usize) -> String {
        let Step { line, name, .. } = &self.steps[index];
        format!("line {line}: step {} ({name})", index + 1)
    }
}

fn names(programs: &[Arc<Program>]) -> impl Iterator<Item = String> {
    programs.iter().map(|program| program.manifest.name.clone())
}

pub fn named<'a>(programs: &'a [Arc<Program>], name: &str) -> Result<&'a Arc<Program>, String> {
    let found = programs.iter().find(|program| program.manifest.name == name);
    found.ok_or_else(|| section(format!("there is no controller `{name}`, only:"), names(programs)))
}

/// In the order of their versions, so that each keeps its own. Owners that state a UID come before the objects
/// that only name them. The error has the object's line.
fn insert_all<'a>(server: &mut Server, objects: impl Iterator<Item = (u32, &'a Value)>) -> Result<(), (u32, String)> {
    let mut objects: Vec<_> = objects.collect();
    objects.sort_by_key(|(_, object)| {
        let version = object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse::<u64>().ok());
        let owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let names_owner = owners.into_iter().any(|owner| owner["uid"].is_null());
        (names_owner, version.unwrap_or(u64::MAX), object["metadata"]["uid"].is_null())
    });
    objects.into_iter().try_for_each(|(line, object)| {
        server.insert(object.clone()).map(drop).map_err(|error| (line, error.message().to_owned()))
    })
}

/// The one object that a `patch` or a `delete` names.
fn find(server: &Server, named: &Value) -> Result<Target, String> {
    let metadata = &named["metadata"];
    let (Some(kind), Some(name)) = (named["kind"].as_str(), metadata["name"].as_str()) else {
        return Err("name the object by `kind` and `metadata.name`".to_owned());
    };
    let fits = |target: &&Target| {
        *target.kind.kind == *kind
            && target.key.name() == name
            && named["apiVersion"].as_str().is_none_or(|version| *target.kind.api_version == *version)
            && metadata["namespace"].as_str().is_none_or(|namespace| target.key.namespace() == Some(namespace))
    };
    match server.values().map(|(target, _)| target).filter(fits).collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        [] => {
            let others = server
                .values()
                .filter(|(target, _)| *target.kind.kind == *kind)
                .map(|(target, _)| format!("there is {target}"));
            Err(section(
                format!("there is no {kind} {}", crate::model::Key::new(metadata["namespace"].as_str(), name)),
                others.take(20),
            ))
        }
        _ => Err(format!("several objects are a {kind} named {name}; add its namespace or apiVersion")),
    }
}
