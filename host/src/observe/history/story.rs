//! Puts entries into words.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::entry::{Entry, Fact, Name, Tag};
use crate::model::Role;

/// One event or reconcile, or a run of equal ones.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Episode {
    /// Of the last in a run.
    pub time: Timestamp,
    pub controller: String,
    #[serde(rename = "type")]
    pub tag: Tag,
    pub object: String,
    pub headline: String,
    pub times: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub took_us: Option<u64>,
    pub steps: Vec<Line>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Line {
    #[serde(rename = "type")]
    pub tag: Tag,
    pub text: String,
}

impl Line {
    pub fn is_trouble(&self) -> bool {
        matches!(
            self.tag,
            Tag::PolicyFailed | Tag::Refused | Tag::Stale | Tag::Retry | Tag::GaveUp | Tag::Failed | Tag::HotLoop
        )
    }
}

impl Episode {
    pub fn of(entry: &Entry<'_>) -> Self {
        let (head, facts) = (entry.head, Vec::from_iter(entry.facts()));
        let is_list = |tag| matches!(tag, Tag::Mapped | Tag::WokeReaders | Tag::Woken | Tag::Read | Tag::Suppressed);
        let is_rest_of = |a: &Fact, b: &Fact| {
            b.tag == Tag::Omitted && (b.label == "keys" || b.label == "reads" && a.tag == Tag::Read)
        };
        let groups = facts.chunk_by(|a, b| a.tag == b.tag && is_list(a.tag) || is_rest_of(a, b));
        Self {
            time: Timestamp::from_microsecond(entry.unix_us as i64).unwrap_or_default(),
            controller: entry.controller.to_owned(),
            tag: head.tag,
            object: head.about.to_string(),
            headline: words(&[head]),
            times: 1,
            took_us: (head.tag == Tag::Reconciled).then_some(head.number),
            steps: groups.map(|group| Line { tag: group[0].tag, text: words(group) }).collect(),
        }
    }

    /// The last `limit`, and the last reconcile in any case. Also says how many entries are left out.
    pub fn latest(entries: &[Entry<'_>], limit: usize) -> (Vec<Self>, usize) {
        let (mut episodes, mut left) = (Vec::<Self>::new(), entries);
        while let [earlier @ .., entry] = left {
            let (episode, is_full) = (Self::of(entry), episodes.len() >= limit);
            match episodes.last_mut() {
                Some(later) if later.repeats(&episode) => later.times += 1,
                _ if is_full => break,
                _ => episodes.push(episode),
            }
            left = earlier;
        }
        let lacks_reconcile = episodes.iter().all(|episode| episode.tag != Tag::Reconciled);
        let reconcile = left.iter().rfind(|entry| entry.head.tag == Tag::Reconciled).filter(|_| lacks_reconcile);
        episodes.extend(reconcile.map(Self::of));
        episodes.reverse();
        (episodes, left.len() - usize::from(reconcile.is_some()))
    }

    fn repeats(&self, other: &Self) -> bool {
        (&self.controller, &self.headline, &self.steps) == (&other.controller, &other.headline, &other.steps)
    }

    /// What goes beside the headline: how long it took, and how often.
    pub fn aside(&self) -> String {
        let took = self.took_us.map(|us| span(Duration::from_micros(us)));
        let times = (self.times > 1).then(|| format!("{} times", self.times));
        Vec::from_iter([Some(self.controller.clone()), took, times].into_iter().flatten()).join(", ")
    }
}

/// A duration in its largest unit.
pub fn span(duration: Duration) -> String {
    let units = [(86_400.0, "d"), (3600.0, "h"), (60.0, "min"), (1.0, "s")];
    let seconds = duration.as_secs_f64();
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((0.001, "ms"));
    let amount = seconds / size;
    format!("{} {unit}", format!("{amount:.*}", usize::from(amount < 10.0)).trim_end_matches(".0"))
}

/// `: DETAIL`, if there is one.
struct Because<'a>(&'a str);

impl fmt::Display for Because<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, ": {}", self.0) }
    }
}

/// One line for facts of one tag.
fn words(facts: &[Fact<'_>]) -> String {
    let Fact { tag, about, label, detail, number } = facts[0];
    let list = |item: fn(&Fact<'_>) -> String| {
        let item =
            |fact: &Fact| if fact.tag == Tag::Omitted { format!("and {} more", fact.number) } else { item(fact) };
        // An object may be both got and found.
        let is_first = |(at, fact): &(usize, &Fact)| !facts[..*at].contains(fact);
        Vec::from_iter(facts.iter().enumerate().filter(is_first).map(|(_, fact)| item(fact))).join(", ")
    };
    let (why, action) = (Because(detail), action(&facts[0]));
    match tag {
        Tag::Created => format!("{about} was created, or entered the watch"),
        Tag::Updated => format!("{about} changed{why}"),
        Tag::Deleted => format!("{about} was deleted, or left the watch"),
        Tag::Listed => format!("{about} was there when the controller started"),
        Tag::Resynced => format!("{about} came up in a resync"),
        Tag::Reconciled => format!("{about} was reconciled"),

        Tag::Unscreened if number == 0 => "passed unfiltered: it stands for several changes".to_owned(),
        Tag::Unscreened => "mapped again: the mapper had failed, or had missed an object".to_owned(),
        Tag::Kept => format!("kept by {label}{why}"),
        Tag::Dropped => format!("dropped by {label}{why}"),
        Tag::Unchanged => format!("dropped: no field that {label} needs has changed"),
        Tag::Uncached => "dropped: no field that any policy needs has changed".to_owned(),
        Tag::PolicyFailed if number == Role::Predicate as u64 => format!("kept, because {label} failed{why}"),
        Tag::PolicyFailed => format!("mapper {label} failed{why}"),
        Tag::Mapped if label.is_empty() => format!("enqueued {}", list(|fact| fact.about.to_string())),
        Tag::Mapped => format!("mapped by {label} to {}", list(|fact| fact.about.to_string())),
        Tag::Unmapped => format!("mapped to no key{why}"),
        Tag::WokeReaders => format!("woke {}, which had read it", list(|fact| fact.about.to_string())),
        Tag::Unread if number == 0 => "woke nothing: its source has `track: false`".to_owned(),
        Tag::Unread => "woke nothing: no key has read it, or needs what changed".to_owned(),

        Tag::Woken => format!("woken by {}", list(cause)),
        Tag::Read => format!("read {}", list(read)),
        Tag::Logged => format!("{label} logged{why}"),
        Tag::Wrote => {
            format!("wrote: {action}{}", if detail.is_empty() { String::new() } else { format!(" ({detail})") })
        }
        Tag::Suppressed => format!("suppressed, as it would change nothing: {}", list(self::action)),
        Tag::Refused => format!("refused: {action}{why}"),
        Tag::Stale => format!("stopped, as the plan is out of date: {action}{why}"),
        Tag::Withheld => format!("withheld by the dry run: {action}{why}"),
        Tag::Did => format!("{action}{why}"),
        Tag::Unreached if number == 1 => format!("not carried out: {label}"),
        Tag::Unreached => format!("not carried out: {label} and {} more", number - 1),
        Tag::Omitted if label == "reads" => format!("searched {number} times by owner, and found nothing"),
        Tag::Omitted => format!("and {number} more {label}"),

        Tag::Done if number == 0 => "done: it planned nothing".to_owned(),
        Tag::Done => "done".to_owned(),
        Tag::Timer => format!("done, and asked to run again in {}", span(Duration::from_millis(number))),
        Tag::Retry => format!("asked for a retry{why}"),
        Tag::GaveUp => format!("gave up{why}"),
        Tag::Failed => format!("failed{why}"),
        Tag::Skipped => format!("skipped{why}"),
        Tag::HotLoop => format!("hot loop{why}"),
    }
}

fn action(fact: &Fact<'_>) -> String {
    if fact.about == Name::default() { fact.label.to_owned() } else { format!("{} {}", fact.label, fact.about) }
}

fn cause(Fact { label, about, detail, .. }: &Fact<'_>) -> String {
    match *label {
        "start" => "a start or a reload".to_owned(),
        "timer" => "its timer".to_owned(),
        "event" => format!("an event of {about}"),
        "read" => format!("a change of {about} (which it had read)"),
        "relist" => format!("a new list of {about}"),
        "call" => format!("the end of call {detail}"),
        _ => format!("a {label}"),
    }
}

fn read(Fact { about, detail, number, .. }: &Fact<'_>) -> String {
    match (about.name, number) {
        ("", _) => format!("every {about}{detail} ({number} found)"),
        (_, 0) => format!("{about} (absent)"),
        _ => about.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::super::entry::Draft;
    use super::*;

    #[test]
    fn a_flood_of_events_is_folded_and_hides_no_reconcile() {
        let draft = |tag, detail| {
            let mut draft = Draft::new(0, "c");
            draft.add(Fact::new(tag).about(Name { kind: "Pod", name: "a", ..Name::default() }).detail(detail));
            draft
        };
        let mut drafts = vec![draft(Tag::Created, ""), draft(Tag::Reconciled, "")];
        drafts.extend(["a", "b", "b", "c", "c", "c"].map(|field| draft(Tag::Updated, field)));
        let entries: Vec<_> = drafts.iter().filter_map(|draft| Entry::read(&draft.0)).collect();

        let (episodes, left_out) = Episode::latest(&entries, 2);
        let told: Vec<_> = episodes.iter().map(|episode| (episode.headline.as_str(), episode.times)).collect();
        assert_eq!(told, [("Pod a was reconciled", 1), ("Pod a changed: b", 2), ("Pod a changed: c", 3)]);
        assert_eq!(left_out, 2);
    }
}
