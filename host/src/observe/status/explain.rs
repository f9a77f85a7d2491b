//! An object's recent history, and where it stands with each controller.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::object_query::{ExplainError, ObjectQuery};
use crate::controller::Controller;
use crate::manifest::{Section, Source};
use crate::model::{Key, Kind};
use crate::observe::history::{HistoryEntry, HistorySnapshot, ObjectName, TimelineItem};
use crate::observe::roster::Member;
use crate::observe::text::{one_line, span};

/// Of the keys that an object's events were mapped to.
const MOST_KEYS: usize = 3;

#[derive(Default, Serialize)]
pub struct Explanation {
    pub object: String,
    /// Whether any controller has the kind as a source.
    pub watched: bool,
    pub cached: bool,
    pub controllers: Vec<ControllerStatus>,
    /// Oldest first.
    pub history: Vec<TimelineItem>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct ControllerStatus {
    pub name: String,
    /// What the kind is to this controller.
    pub role: String,
    /// What is next for each key that the object concerns.
    pub next: Vec<String>,
}

/// `history` is `None` where it is off.
pub fn explain(
    query: &ObjectQuery,
    members: &[Member],
    history: Option<&HistorySnapshot>,
    limit: usize,
) -> Result<Explanation, ExplainError> {
    let sources = members.iter().flat_map(|member| sources_of(member, query));
    let kinds = BTreeSet::from_iter(sources.map(|source| &source.kind));
    let kind = kinds.first().copied();
    if let Some((one, other)) = kind.zip(kinds.iter().find(|other| Some(other.group()) != kind.map(Kind::group))) {
        let [one, other] = [one, other].map(|kind| format!("{}.{}", kind.kind, kind.group()));
        return Err(ExplainError::AmbiguousKind(query.kind.to_owned(), one, other));
    }
    if kind.is_none() && !query.is_key() {
        return Ok(unwatched(query, members));
    }
    let empty = HistorySnapshot::default();
    let key = locate(query, kind, members, history.unwrap_or(&empty))?;
    let name = kind.map_or(ObjectName::key(&key), |kind| ObjectName::object(kind, &key));
    let owners = Vec::from_iter(members.iter().filter(|it| kind.is_none() || is_own_key(it, query)).map(Member::name));
    let is_subject = |about: ObjectName| kind.is_some() && about == name;
    let is_key = |controller: &str, about: ObjectName| about == name.without_kind() && owners.contains(&controller);
    let entries = history.unwrap_or(&empty).concerning(&is_subject, &is_key);

    let mut controllers = Vec::new();
    for member in members {
        if owners.contains(&member.name()) {
            controllers.push(status(member, query, std::slice::from_ref(&key)));
        } else if sources_of(member, query).next().is_some() {
            controllers.push(status(member, query, &woken_keys(member, &entries)));
        }
    }
    let mut informers = members.iter().flat_map(|member| kinds.iter().flat_map(|kind| member.informers_of(kind)));
    let cached = informers.any(|informer| informer.store().get(&key).is_some());
    let mut notes = Vec::new();
    if !cached && kind.is_some() {
        notes.push(format!("{name} is not in the cache: it does not exist, or no source above selects it."));
    }
    let (items, left_out) = TimelineItem::latest(&entries, limit);
    match history {
        None => notes.push("The history is off: the host runs with --history-size 0.".into()),
        _ if left_out > 0 => {
            notes.push(format!("{left_out} earlier entries are not shown; raise the limit to see them."))
        }
        Some(it) if it.has_forgotten => notes.push("Earlier entries may have been dropped to make room.".into()),
        _ if items.is_empty() => notes.push("Nothing has happened to it since the host started.".into()),
        _ => {}
    }
    Ok(Explanation { object: name.to_string(), watched: true, cached, controllers, history: items, notes })
}

fn sources_of<'a>(member: &'a Member, query: &ObjectQuery) -> impl Iterator<Item = &'a Source> {
    member.program.manifest.sources.iter().filter(|source| query.is_of(source))
}

/// Whether the object's key is one of the controller's.
fn is_own_key(member: &Member, query: &ObjectQuery) -> bool {
    match member.program.manifest.primary() {
        Some(primary) => query.is_of(primary),
        None => sources_of(member, query).any(|source| source.section != Section::Reads && source.mapper.is_none()),
    }
}

fn status(member: &Member, query: &ObjectQuery, keys: &[Key]) -> ControllerStatus {
    let mut next = Vec::new();
    if let Some(why) = &member.waiting_for {
        next.push(format!("the controller is not ready: {why}"));
    }
    if let Some(controller) = &member.controller {
        next.extend(keys.iter().map(|key| format!("{key} {}", next_run(controller, key))));
    } else if member.waiting_for.is_none() {
        next.push("this host is a standby and runs nothing; ask the leader".to_owned());
    }
    let roles = Vec::from_iter(sources_of(member, query).map(role));
    let role = if roles.is_empty() { "may have this key".to_owned() } else { roles.join("; ") };
    ControllerStatus { name: member.name().to_owned(), role, next }
}

fn unwatched(query: &ObjectQuery, members: &[Member]) -> Explanation {
    let sources = members.iter().flat_map(|member| &member.program.manifest.sources);
    let kinds = BTreeSet::from_iter(sources.map(|source| &*source.kind.kind));
    let others = if kinds.is_empty() { "nothing yet".to_owned() } else { Vec::from_iter(kinds).join(", ") };
    Explanation {
        object: format!("{} {}", query.kind, Key::new(query.namespace, query.name)),
        notes: vec![format!("No controller watches the kind {}. This host watches {others}.", query.kind)],
        ..Explanation::default()
    }
}

/// The object's key. A namespace may be left out where the name is unique, and is ignored where the kind has none.
fn locate(
    query: &ObjectQuery,
    kind: Option<&Kind>,
    members: &[Member],
    history: &HistorySnapshot,
) -> Result<Key, ExplainError> {
    let given = Key::new(query.namespace, query.name);
    let mut known = BTreeSet::new();
    for informer in members.iter().flat_map(|member| kind.map_or(&[][..], |kind| member.informers_of(kind))) {
        let store = informer.store();
        if query.namespace.is_none() {
            known.extend(store.objects().map(|object| object.key()).filter(|key| key.name() == query.name).cloned());
        } else if store.get(&given.without_namespace()).is_some() {
            known.insert(given.without_namespace());
        }
    }
    if known.is_empty() {
        let is_it = |about: &ObjectName| about.name == query.name && kind.is_none_or(|kind| *kind.kind == *about.kind);
        known.extend(history.entries().map(|entry| entry.about).filter(is_it).map(ObjectName::to_key));
    }
    let usual = Key::new(query.namespace.or(Some("default")), query.name);
    match Vec::from_iter(&known)[..] {
        _ if known.contains(&usual) => Ok(usual),
        _ if known.contains(&given.without_namespace()) => Ok(given.without_namespace()),
        [one] if query.namespace.is_none() => Ok(one.clone()),
        [one, other, ..] if query.namespace.is_none() => Err(ExplainError::AmbiguousName(one.clone(), other.clone())),
        _ => Ok(given),
    }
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
        1 => ", after 1 failure".to_owned(),
        count => format!(", after {count} failures"),
    };
    match waits.due.map(|due| span(due.saturating_sub(controller.now()))) {
        _ if waits.running => format!("is running now{failures}"),
        _ if waits.queued => format!("is in the queue{failures}"),
        Some(due) if waits.slowed => format!("runs next in {due}, slowed down as a hot loop"),
        Some(due) => format!("runs next in {due}{failures}"),
        None => "runs next when something changes, or at a resync".to_owned(),
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![self.object.clone()];
        for ControllerStatus { name, role, next } in &self.controllers {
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
