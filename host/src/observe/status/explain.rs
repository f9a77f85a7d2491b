//! An object's recent history, and where it stands with each controller.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use tokio::runtime::Handle;

use super::candidate_notes::candidate_notes;
use super::leader::Election;
use super::object_query::{ExplainError, address};
use super::presence::Presence;
use super::shards::{Informant, place_of};
use super::subject::{Meaning, Subject, meaning};
use crate::controller::Controller;
use crate::manifest::{Section, Source};
use crate::model::Key;
use crate::observe::history::{HistoryEntry, HistorySnapshot, ObjectName, TimelineItem};
use crate::observe::roster::{Member, Snapshot};
use crate::observe::text::{counted, one_line, span};

/// Of the keys that an object's events were mapped to.
const MOST_KEYS: usize = 3;
const MOST_NAMESAKES: usize = 8;

#[derive(Default, Serialize)]
pub struct Explanation {
    pub object: String,
    /// Whether any controller has the kind as a source.
    pub watched: bool,
    pub cached: bool,
    /// `None` where the host cannot tell, and for a plain key.
    pub exists: Option<bool>,
    pub controllers: Vec<ControllerStatus>,
    /// Oldest first.
    pub history: Vec<TimelineItem>,
    /// How many entries the limit left out.
    pub earlier: usize,
    /// Where no kind was given: what else the name may mean, each as a question.
    pub namesakes: Vec<String>,
    pub notes: Vec<String>,
    pub election: Option<Election>,
    /// Empty unless it concerns a sharded controller.
    #[serde(skip)]
    pub informants: Vec<Informant>,
}

#[derive(Serialize)]
pub struct ControllerStatus {
    pub name: String,
    /// What the kind is to this controller.
    pub role: String,
    /// What is next for each key that the object concerns.
    pub next: Vec<String>,
    /// Under `shards`: whether the replica that answers runs any of those keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub here: Option<bool>,
    #[serde(skip)]
    informants: Vec<Informant>,
}

pub struct Explainer<'a> {
    pub snapshot: &'a Snapshot,
    /// `None` where it is off.
    pub history: Option<&'a HistorySnapshot>,
    /// The controllers' runtime.
    pub work: &'a Handle,
}

impl Explainer<'_> {
    pub fn explain(&self, object: &str, namespace: &str, limit: usize) -> Result<Explanation, ExplainError> {
        let (empty, snapshot) = (HistorySnapshot::default(), self.snapshot);
        let history = self.history.unwrap_or(&empty);
        let mut explanation = match meaning(object, namespace, &snapshot.members, history)? {
            Meaning::Unwatched { kind, key, may_be_namespace } => self.unwatched(&kind, &key, may_be_namespace),
            Meaning::Unknown(key, others) => {
                let note = format!(
                    "{key} is not in the cache, under any kind: it does not exist, or may be outside what is watched. \
                     Give its kind to learn which."
                );
                let namesakes = addresses(&others);
                // Whoever would run such a key may remember it.
                let members = snapshot.members.iter().filter(|_| snapshot.has_shards());
                let informants =
                    members.flat_map(|it| Informant::of(it, std::slice::from_ref(&key), snapshot)).collect();
                Explanation {
                    object: key.to_string(),
                    namesakes,
                    notes: vec![note],
                    informants,
                    ..Explanation::default()
                }
            }
            Meaning::Subject(subject, others) => {
                Explanation { namesakes: addresses(&others), ..self.story(&subject, history, limit) }
            }
        };
        // Any of these might have been meant to watch it.
        let named = snapshot.problems.iter().filter_map(|problem| problem.controller.as_ref());
        for name in BTreeSet::from_iter(named.filter(|name| snapshot.member(name).is_none())) {
            explanation.notes.push(format!("Controller {name} does not run, since its manifest was refused."));
        }
        Ok(Explanation { election: Election::of(snapshot), ..explanation })
    }

    fn story(&self, subject: &Subject, history: &HistorySnapshot, limit: usize) -> Explanation {
        let members = &self.snapshot.members;
        let presence = subject.kind.as_ref().map(|_| Presence::of(subject, members, self.work));
        let subject = &match &presence {
            Some(Presence::Uncached(object)) => Subject { key: object.key().clone(), ..subject.clone() },
            _ => subject.clone(),
        };
        let name = subject.name();
        let owners = Vec::from_iter(members.iter().filter(|member| subject.is_key_of(member)).map(Member::name));
        let is_subject = |about: ObjectName| subject.kind.is_some() && about == name;
        let is_key = |controller: &str, about: ObjectName| about == name.without_kind() && owners.contains(&controller);
        let entries = history.concerning(&is_subject, &is_key);

        let concerned = members
            .iter()
            .filter(|it| subject.is_key_of(it) || !subject.sources(it).is_empty() || !subject.rules(it).is_empty());
        let has_shards = concerned.clone().any(|member| member.shards.is_some());
        let mut controllers = Vec::from_iter(concerned.map(|it| self.status(it, subject, presence.as_ref(), &entries)));
        let mut informants = Vec::new();
        for status in controllers.iter_mut().filter(|_| has_shards) {
            status.here = Some(status.informants.iter().any(|Informant(replica)| replica.leading));
            informants.append(&mut status.informants);
        }
        let is_here =
            if has_shards { informants.iter().any(|it| it.0.leading) } else { self.snapshot.leading != Some(false) };
        let mut notes = Vec::from_iter(presence.as_ref().and_then(Presence::verdict).map(|it| format!("{name} {it}")));
        let (items, earlier) = TimelineItem::latest(&entries, limit);
        if self.history.is_none() {
            notes.push("The history is off: the host runs with --history-size 0.".into());
        } else if earlier == 0 && history.has_forgotten {
            notes.push("Earlier entries may have been dropped to make room.".into());
        } else if entries.is_empty() && is_here {
            notes.push("This host has seen nothing happen to it since it started.".into());
        }
        Explanation {
            object: name.to_string(),
            watched: true,
            cached: matches!(presence, Some(Presence::Cached)),
            exists: presence.as_ref().and_then(Presence::exists),
            controllers,
            history: items,
            earlier,
            notes,
            informants,
            ..Explanation::default()
        }
    }

    fn status(
        &self,
        member: &Member,
        subject: &Subject,
        presence: Option<&Presence>,
        entries: &[HistoryEntry<'_>],
    ) -> ControllerStatus {
        let (snapshot, mut next) = (self.snapshot, Vec::new());
        next.extend(member.waiting_for.iter().map(|why| format!("the controller is not ready: {why}")));
        let refused = snapshot.problems.iter().find(|problem| problem.controller.as_deref() == Some(member.name()));
        next.extend(refused.map(|problem| format!("an older version runs, as the newest was refused: {problem}")));
        next.extend(member.newer_waits_for.iter().map(|why| format!("an older version runs; the newest waits: {why}")));

        let is_new = !entries.iter().any(|entry| entry.controller == member.name());
        let lack = match presence {
            Some(_) if subject.sources(member).is_empty() && !subject.is_key_of(member) => None,
            Some(presence) => presence.lack(subject, member),
            None if is_new && !subject.is_at_work_in(member) => Some("is no key that it remembers".to_owned()),
            None => None,
        };
        let mut keys = match subject.is_key_of(member) {
            true if lack.is_none() || member.shards.is_some() || subject.is_at_work_in(member) => {
                vec![subject.key.clone()]
            }
            true => Vec::new(),
            false => woken_keys(member, entries),
        };
        next.extend(lack.map(|lack| format!("{} {lack}", subject.key)));
        // The history lacks the events that were left to other replicas.
        if let (Some(_), Some(controller), Some(kind)) = (&member.shards, &member.controller, &subject.kind) {
            for key in controller.plain_keys(kind, &subject.key) {
                if !keys.contains(&key) {
                    keys.push(key);
                }
            }
        }
        let informants = Informant::of(member, &keys, snapshot);
        if let Some(shards) = &member.shards {
            next.extend(keys.iter().map(|key| format!("{key} {}", place_of(key, shards, snapshot))));
            keys.retain(|key| shards.working.has_key(key));
        }
        if let Some(controller) = &member.controller {
            for key in &keys {
                next.extend(controller.trouble(key).map(|it| format!("{key} is in trouble: {}", it.cause)));
                next.push(format!("{key} {}", next_run(controller, key)));
            }
        } else if member.program.manifest.reconciler.is_none() {
            next.push("each replica tells only of the requests that it has answered".to_owned());
        } else if snapshot.leading == Some(false) && member.shards.is_none() {
            next.push(match &snapshot.leader {
                Some(leader) => format!("this host is a standby and runs nothing; the leader is {}", leader.identity),
                None => "this host is a standby and runs nothing; it knows of no leader".to_owned(),
            });
        } else if member.waiting_for.is_none() {
            next.push("the controller is about to start".to_owned());
        }
        if !member.program.candidates.is_empty() {
            next.extend(candidate_notes(member, subject, &keys));
        }
        let mut roles = Vec::from_iter(subject.sources(member).into_iter().map(role));
        roles.extend(subject.rules(member).iter().map(|rule| format!("is the {} for {}", rule.role, rule.describe())));
        let role = if roles.is_empty() { "may have this key".to_owned() } else { roles.join("; ") };
        ControllerStatus { name: member.name().to_owned(), role, next, here: None, informants }
    }

    fn unwatched(&self, kind: &str, key: &Key, may_be_namespace: bool) -> Explanation {
        let sources = self.snapshot.members.iter().flat_map(|member| &member.program.manifest.sources);
        let kinds = BTreeSet::from_iter(sources.map(|source| &*source.kind.kind));
        let others = if kinds.is_empty() { "nothing yet".to_owned() } else { Vec::from_iter(kinds).join(", ") };
        let mut object = format!("{kind} {key}");
        let mut notes = vec![format!("No controller watches the kind {kind}. This host watches {others}.")];
        if may_be_namespace && key.namespace().is_none() {
            object = format!("{kind}/{key}");
            notes.push(format!(
                "If {kind} is a namespace: nothing named {key} is cached or remembered there, so it does not exist, \
                 or may be outside what is watched. Give its kind to learn which."
            ));
        }
        Explanation { object, notes, ..Explanation::default() }
    }
}

impl Explanation {
    /// For text and JSON. The page has links instead.
    pub fn with_hints(mut self) -> Self {
        if self.earlier > 0 {
            let entries = counted(self.earlier, "earlier entry is", "earlier entries are");
            self.notes.push(format!("{entries} not shown; a higher --limit shows more."));
        }
        if !self.namesakes.is_empty() {
            self.notes.push(format!("The name may also mean {}.", self.namesakes.join(", ")));
        }
        self
    }
}

fn addresses(subjects: &[Subject]) -> Vec<String> {
    subjects.iter().take(MOST_NAMESAKES).map(|subject| address(subject.kind.as_ref(), &subject.key)).collect()
}

/// The keys that most recently ran because of the object.
fn woken_keys(member: &Member, entries: &[HistoryEntry<'_>]) -> Vec<Key> {
    let mut seen = BTreeSet::new();
    let ours = entries.iter().rev().filter(|entry| entry.controller == member.name());
    ours.flat_map(HistoryEntry::keys).filter(|key| seen.insert(*key)).take(MOST_KEYS).map(ObjectName::to_key).collect()
}

fn role(source: &Source) -> String {
    let verb = match source.section {
        Section::For => "reconciles",
        Section::Watches => "watches",
        Section::Reads if source.cache => "reads",
        Section::Reads => "reads, with no watch or cache,",
    };
    let scope = scope(source);
    format!("{verb} every {}{}{scope}", source.kind.kind, if scope.is_empty() { "" } else { " " })
}

/// What narrows a source, or nothing.
pub fn scope(source: &Source) -> String {
    let terms = [
        ("labelled", source.labels.to_string()),
        ("with", source.field_selector.to_string()),
        ("in", source.namespaces.join(", ")),
    ];
    let terms = terms.iter().filter(|(_, term)| !term.is_empty()).map(|(word, term)| format!("{word} {term}"));
    Vec::from_iter(terms).join(" ")
}

/// Continues a sentence that starts with the key.
pub fn next_run(controller: &Controller, key: &Key) -> String {
    let waits = controller.waits(key);
    let failures = match waits.failures {
        0 => String::new(),
        count => format!(", after {}", counted(count as usize, "failure", "failures")),
    };
    match waits.due.map(|due| span(due.saturating_sub(controller.now()))) {
        _ if waits.running => format!("is running now{failures}"),
        _ if waits.queued => format!("is in the queue{failures}"),
        Some(due) if waits.slowed => format!("runs next in {due}, slowed down"),
        Some(due) => format!("runs next in {due}{failures}"),
        None => "runs next when something changes, or at a resync".to_owned(),
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![self.object.clone()];
        for ControllerStatus { name, role, next, .. } in &self.controllers {
            lines.push(format!("  controller {name} {role}"));
            lines.extend(next.iter().map(|next| format!("    {next}")));
        }
        let mut day = String::new();
        for item in &self.history {
            let date = item.time.strftime("%F").to_string();
            if date != day {
                lines.extend([String::new(), format!("{date} (UTC)")]);
                day = date;
            }
            lines.push(format!("{}  {}  [{}]", item.time.strftime("%T%.3f"), item.headline, item.aside()));
            lines.extend(item.steps.iter().map(|step| format!("{:16}{}", "", step.text)));
        }
        if !self.notes.is_empty() {
            lines.push(String::new());
        }
        lines.iter().chain(&self.notes).try_for_each(|line| writeln!(f, "{}", one_line(line)))
    }
}
