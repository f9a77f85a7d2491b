//! An object's recent story, and where it stands with each controller.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::subject::Subject;
use crate::controller::Controller;
use crate::manifest::{Section, Source};
use crate::model::{Key, Kind};
use crate::observe::dry_run::one_line;
use crate::observe::history::{Entry, Episode, Name, Past, span};
use crate::observe::roster::Member;

/// Of the keys that an object's events were mapped to.
const MOST_KEYS: usize = 3;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub object: String,
    /// Whether any controller has the kind as a source.
    pub watched: bool,
    pub cached: bool,
    pub controllers: Vec<Standing>,
    /// Oldest first.
    pub history: Vec<Episode>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Standing {
    pub name: String,
    /// What the kind is to this controller.
    pub role: String,
    /// What is next for each key that the object concerns.
    pub next: Vec<String>,
}

/// `past` is `None` where the history is off. The error says what is wrong with the question.
pub fn explain(
    subject: &Subject,
    members: &[Member],
    past: Option<&Past>,
    limit: usize,
) -> Result<Explanation, String> {
    let kinds: BTreeSet<_> =
        members.iter().flat_map(|member| member.sources_of(subject)).map(|source| &source.kind).collect();
    let kind = kinds.first().copied();
    if let Some((one, other)) = kind.zip(kinds.iter().find(|other| Some(other.group()) != kind.map(Kind::group))) {
        let [one, other] = [one, other].map(|kind| format!("{}.{}", kind.kind, kind.group()));
        return Err(format!("`{}` could be {one} or {other}; write one of those", subject.kind));
    }
    if kind.is_none() && !subject.is_key() {
        return Ok(unwatched(subject, members));
    }
    let none = Past::default();
    let key = locate(subject, kind, members, past.unwrap_or(&none))?;
    let name = kind.map_or(Name::key(&key), |kind| Name::object(kind, &key));
    let is_own_key = |member: &Member| match member.program.manifest.primary() {
        Some(primary) => subject.is_of(primary) || kind.is_none(),
        None => {
            kind.is_none()
                || member.sources_of(subject).any(|source| source.section != Section::Reads && source.mapper.is_none())
        }
    };
    let owners: Vec<_> = members.iter().filter(|member| is_own_key(member)).map(Member::name).collect();
    let entries = past.unwrap_or(&none).concerning(&|about| kind.is_some() && about == name, &|controller, about| {
        about == name.without_kind() && owners.contains(&controller)
    });

    let (mut controllers, mut notes) = (Vec::new(), Vec::new());
    for member in members.iter().filter(|member| is_own_key(member) || member.sources_of(subject).next().is_some()) {
        let keys = if is_own_key(member) { vec![key.clone()] } else { woken_keys(member, &entries) };
        let next = match (&member.controller, &member.waiting_for) {
            (Some(controller), _) => keys.iter().map(|key| format!("{key} {}", next_run(controller, key))).collect(),
            (None, Some(_)) => Vec::new(),
            (None, None) => vec!["this host is a standby and runs nothing; ask the leader".to_owned()],
        };
        let waiting = member.waiting_for.iter().map(|why| format!("the controller is not ready: {why}"));
        let roles = Vec::from_iter(member.sources_of(subject).map(role));
        let role = if roles.is_empty() { "may have this key".to_owned() } else { roles.join("; ") };
        controllers.push(Standing { name: member.name().to_owned(), role, next: waiting.chain(next).collect() });
    }
    let is_cached = |member: &Member| {
        let informers = member.wiring.iter().flat_map(|wiring| kinds.iter().flat_map(|kind| wiring.informers_of(kind)));
        informers.into_iter().any(|informer| informer.store().get(&key).is_some())
    };
    let cached = members.iter().any(is_cached);
    if !cached && kind.is_some() {
        notes.push(format!("{name} is not in the cache: it does not exist, or no source above selects it."));
    }
    let (history, left_out) = Episode::latest(&entries, limit);
    notes.extend(match past {
        None => Some("The history is off: the host runs with --history-size 0.".to_owned()),
        _ if left_out > 0 => Some(format!("{left_out} earlier entries are not shown; raise the limit to see them.")),
        Some(past) if past.has_forgotten => Some("Earlier entries may have been dropped to make room.".to_owned()),
        Some(_) => history.is_empty().then(|| "Nothing has happened to it since the host started.".to_owned()),
    });
    Ok(Explanation { object: name.to_string(), watched: true, cached, controllers, history, notes })
}

impl Member {
    fn name(&self) -> &str {
        &self.program.manifest.name
    }

    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.program.manifest.sources.iter()
    }

    fn sources_of(&self, subject: &Subject) -> impl Iterator<Item = &Source> {
        self.sources().filter(|source| subject.is_of(source))
    }
}

fn unwatched(subject: &Subject, members: &[Member]) -> Explanation {
    let kinds = BTreeSet::from_iter(members.iter().flat_map(Member::sources).map(|source| &*source.kind.kind));
    let others = if kinds.is_empty() { "nothing yet".to_owned() } else { Vec::from_iter(kinds).join(", ") };
    Explanation {
        object: format!("{} {}", subject.kind, Key::new(subject.namespace, subject.name)),
        watched: false,
        cached: false,
        controllers: Vec::new(),
        history: Vec::new(),
        notes: vec![format!("No controller watches the kind {}. This host watches {others}.", subject.kind)],
    }
}

/// The subject's key. A namespace may be left out where the name is unique, and is ignored where the kind has none.
fn locate(subject: &Subject, kind: Option<&Kind>, members: &[Member], past: &Past) -> Result<Key, String> {
    let mut known = BTreeSet::new();
    for wiring in members.iter().filter_map(|member| member.wiring.as_ref()) {
        for informer in kind.iter().flat_map(|kind| wiring.informers_of(kind)) {
            let store = informer.store();
            match subject.namespace {
                Some(_) => known.extend(store.get(&Key::new(None, subject.name)).map(|object| object.key().clone())),
                None => known.extend(
                    store.objects().map(|object| object.key()).filter(|key| key.name() == subject.name).cloned(),
                ),
            }
        }
    }
    if known.is_empty() {
        let is_it = |about: &Name| about.name == subject.name && kind.is_none_or(|kind| *kind.kind == *about.kind);
        known.extend(past.entries().map(|entry| entry.head.about).filter(is_it).map(Name::to_key));
    }
    let given = Key::new(subject.namespace, subject.name);
    let usual = Key::new(subject.namespace.or(Some("default")), subject.name);
    match Vec::from_iter(&known)[..] {
        _ if known.contains(&usual) => Ok(usual),
        _ if known.contains(&given.without_namespace()) => Ok(given.without_namespace()),
        [one] if subject.namespace.is_none() => Ok(one.clone()),
        [one, other, ..] if subject.namespace.is_none() => {
            Err(format!("there are several of that name, such as {one} and {other}; give a namespace"))
        }
        _ => Ok(given),
    }
}

/// The keys that most recently ran because of the object.
fn woken_keys(member: &Member, entries: &[Entry<'_>]) -> Vec<Key> {
    let mut seen = BTreeSet::new();
    let ours = entries.iter().rev().filter(|entry| entry.controller == member.name());
    ours.flat_map(Entry::keys).filter(|key| seen.insert(*key)).take(MOST_KEYS).map(Name::to_key).collect()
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
        let mut line = |text: String| writeln!(f, "{}", one_line(&text));
        line(self.object.clone())?;
        for Standing { name, role, next } in &self.controllers {
            line(format!("  controller {name} {role}"))?;
            next.iter().try_for_each(|next| line(format!("    {next}")))?;
        }
        let mut day = None;
        for episode in &self.history {
            let date = episode.time.strftime("%F").to_string();
            if day.replace(date.clone()).as_ref() != Some(&date) {
                line(String::new())?;
                line(format!("{date} (UTC)"))?;
            }
            line(format!("{}  {}  [{}]", episode.time.strftime("%T%.3f"), episode.headline, episode.aside()))?;
            episode.steps.iter().try_for_each(|step| line(format!("{:16}{}", "", step.text)))?;
        }
        self.notes.first().map_or(Ok(()), |_| line(String::new()))?;
        self.notes.iter().try_for_each(|note| line(note.clone()))
    }
}
