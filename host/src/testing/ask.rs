//! Single decisions, made straight from the server's objects: the `event` and `reconcile` steps.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::server::{Commit, Server};
use crate::decide::{
    Answer, Attempt, CheckedPlan, Decision, Input, Moment, Route, RouteEnd, Screening, View, check, decide, route,
};
use crate::manifest::{Program, Section, Source};
use crate::model::{Failure, FailureKind, Key, Kind, KindInfo, Object, Query, Target, limits};

/// The server's objects as one controller's sources select them.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub program: &'a Program,
    pub server: &'a Server,
    /// One address as it is to be seen, whatever the server has there.
    pub instead: Option<(&'a Target, Option<&'a Object>)>,
    pub moment: Moment,
}

impl<'a> Asker<'a> {
    fn view(self) -> ServerView<'a> {
        ServerView { asker: self, fetched: BTreeSet::new() }
    }

    fn stored(self, target: &Target) -> Option<&'a Object> {
        self.instead.filter(|(ours, _)| *ours == target).map_or_else(|| self.server.get(target), |(_, object)| object)
    }

    /// What each source that wakes keys makes of the change.
    pub fn routes(self, commit: &Commit, screening: Screening) -> Vec<Route> {
        let Self { program, moment, .. } = self;
        let sources = program.manifest.sources_of(&commit.kind).filter(|source| source.section != Section::Reads);
        let through = |source: &Source| {
            let change = commit.seen_through(|object| source.selects(object))?;
            Some(route(program, source, &change, screening, &mut || moment, &mut self.view()))
        };
        sources.filter_map(through).collect()
    }

    /// The error says why the host would not reconcile the key.
    pub fn reconcile(self, key: &Key, attempt: Attempt) -> Result<(Decision, Result<CheckedPlan, Failure>), String> {
        let manifest = &self.program.manifest;
        let (mut key, mut object) = (key.clone(), None);
        if let Some(primary) = manifest.primary() {
            let kind_info = self.server.kinds.kind_info(&primary.kind);
            key = kind_info.scoped(&Key::new(key.namespace().or(Some("default")), key.name()));
            let target = Target::new(&primary.kind, &key);
            object = self.stored(&target).map(|object| (primary.kind.clone(), object.clone()));
            if object.as_ref().is_some_and(|(_, object)| !primary.selects(object)) && !attempt.released {
                return Err(format!(
                    "{target} is outside the `for` source; `attempt: {{released: true}}` says that it left"
                ));
            }
        }
        let input = Input::Reconcile { key, object, attempt };
        let mut view = self.view();
        let decision = decide(&manifest.sources, self.program.reconciler(), input, self.moment, &mut view);
        let checked = match &decision.answer {
            Ok(Answer::Plan(plan)) => check(manifest, &decision, plan, &mut view),
            Ok(_) => Err(Failure::new(FailureKind::Invalid, "the reconciler returned no plan")),
            Err(failure) => Err(failure.clone()),
        };
        Ok((decision, checked))
    }
}

/// Lasts for one decision.
struct ServerView<'a> {
    asker: Asker<'a>,
    /// What a running host would have had to get from the API server.
    fetched: BTreeSet<Target>,
}

impl View for ServerView<'_> {
    fn kind_info(&self, kind: &Kind) -> KindInfo {
        self.asker.server.kinds.kind_info(kind)
    }

    fn get(&mut self, kind: &Kind, key: &Key) -> Result<Option<Object>, Failure> {
        let (target, sources) = (Target::new(kind, key), || self.asker.program.manifest.sources_of(kind));
        let object = self.asker.stored(&target).filter(|object| sources().any(|source| source.selects(object)));
        let cached = object.is_some_and(|object| sources().any(|source| source.cache && source.selects(object)));
        if !cached && sources().any(|source| !source.cache && source.covers_namespace(key.namespace())) {
            self.fetched.insert(target);
        }
        if self.fetched.len() > limits::UNCACHED_READS_PER_CALL {
            let message =
                format!("more than {} reads of uncached objects in one call", limits::UNCACHED_READS_PER_CALL);
            return Err(Failure::new(FailureKind::ReadLimit, message));
        }
        Ok(object.cloned())
    }

    fn find(&mut self, kind: &Kind, query: &Query) -> Result<Vec<Object>, Failure> {
        let Asker { program, server, instead, .. } = self.asker;
        let instead = instead.filter(|(target, _)| target.kind == *kind);
        let others = server.list(kind).filter(|object| instead.is_none_or(|(target, _)| target.key != *object.key()));
        let cached =
            |object: &Object| program.manifest.sources_of(kind).any(|source| source.cache && source.selects(object));
        let all = others.chain(instead.and_then(|(_, object)| object));
        let mut found: Vec<_> = all.filter(|object| query.matches(object) && cached(object)).cloned().collect();
        found.sort_by(|a, b| a.key().cmp(b.key()));
        Ok(found)
    }
}

pub fn keys(routes: &[Route]) -> BTreeSet<&Key> {
    routes.iter().flat_map(|route| if let RouteEnd::Keys(keys) = &route.end { keys.as_slice() } else { &[] }).collect()
}

/// The policy that dropped the event, and why.
pub fn dropper(route: &Route) -> Option<(&str, &str)> {
    match &route.end {
        RouteEnd::Dropped { policy, reason } => Some((policy, reason)),
        RouteEnd::Unchanged { policy } => Some((policy, "none of the fields that it needs changed")),
        _ => None,
    }
}

/// What an `event` step's `expect` is held against.
pub fn event_facts(routes: &[Route]) -> Value {
    let keys = keys(routes);
    let dropped = routes.iter().find_map(dropper).filter(|_| keys.is_empty());
    let unmapped = routes
        .iter()
        .find_map(|route| if let RouteEnd::Unmapped(why) = &route.end { Some(why.as_str()) } else { None });
    let unwatched = routes.is_empty().then_some("no source under `for` or `watches` selects the object");
    let reason = dropped.map(|(_, reason)| reason).or(unmapped).or(unwatched).filter(|_| keys.is_empty());
    let failure = routes.iter().flat_map(|route| &route.decisions).find_map(|decision| decision.answer.as_ref().err());
    json!({"keys": keys, "droppedBy": dropped.map(|(policy, _)| policy), "reason": reason, "failure": failure})
}

/// What a `reconcile` step's `expect` is held against.
pub fn plan_facts(decision: &Decision, failure: Option<&Failure>) -> Value {
    let mut facts = if let Ok(Answer::Plan(plan)) = &decision.answer { json!(plan) } else { json!({}) };
    facts["failure"] = json!(failure);
    facts
}
