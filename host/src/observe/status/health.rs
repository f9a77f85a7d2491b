//! All that is wrong with the host, as the page tells it.
//!
//! The invariant: every colour and count comes from one list of concerns, so nothing is green while it has one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::explain::next_run;
use super::object_query::address;
use crate::controller::{Controller, Trouble, TroubleKind};
use crate::manifest::load::Problem;
use crate::model::Key;
use crate::observe::fault::FaultReason;
use crate::observe::history::{HistorySnapshot, Tone};
use crate::observe::roster::{Member, Snapshot};
use crate::observe::spool::{LOST_LINES, LOST_PLANS, LOST_RECORDS};
use crate::observe::text::counted;

/// How long something that has stopped happening still counts.
const RECENT: Duration = Duration::from_secs(300);

pub struct Health {
    pub tone: Tone,
    pub headline: String,
    /// Those of no single controller.
    pub concerns: Vec<Concern>,
    /// Also those that do not run.
    pub controllers: Vec<ControllerHealth>,
}

pub struct ControllerHealth {
    pub name: String,
    pub tone: Tone,
    pub state: &'static str,
    pub concerns: Vec<Concern>,
    pub keys: TroubledKeys,
}

pub struct Concern {
    /// `Bad` is a problem. `Held` is a wait that ends by itself.
    pub tone: Tone,
    pub label: &'static str,
    /// A file, and the line and column in it.
    pub place: Option<String>,
    pub cause: String,
    /// What follows from it.
    pub effect: Option<String>,
}

#[derive(Default)]
pub struct TroubledKeys {
    pub failing: usize,
    pub given_up: usize,
    pub slowed: usize,
    /// Some of each.
    pub shown: Vec<TroubledKey>,
}

pub struct TroubledKey {
    pub key: Key,
    /// What to search for.
    pub address: String,
    pub trouble: Trouble,
    pub lasted: Duration,
    pub next: String,
}

impl Health {
    /// Of each controller's troubled keys, about `rows` are looked at closely.
    pub fn of(snapshot: &Snapshot, history: &HistorySnapshot, rows: usize) -> Self {
        let mut concerns = BTreeMap::<Option<String>, Vec<Concern>>::new();
        concerns.insert(None, host_concerns(snapshot));
        for problem in &snapshot.problems {
            concerns.entry(problem.controller.clone()).or_default().push(refusal(problem, snapshot));
        }
        for name in &snapshot.loading {
            let concern = Concern::new(Tone::Held, "loading", "its modules are being compiled and configured");
            concerns.entry(Some(name.clone())).or_default().push(concern);
        }
        for member in &snapshot.members {
            concerns.entry(Some(member.name().to_owned())).or_default().extend(member_concerns(member, history));
        }
        for fault in snapshot.faults() {
            let label = match fault.reason {
                // These are told above, in their parts.
                FaultReason::LoadFailed | FaultReason::NotReady | FaultReason::Outdated => continue,
                FaultReason::NamespaceNotServed => "not served",
                FaultReason::Removed => "finalizers left",
                FaultReason::RolloutHeld => "rollout held",
            };
            let prefix = fault.controller.as_ref().map_or(String::new(), |name| format!("controller {name}: "));
            let concern = Concern::new(Tone::Bad, label, fault.cause.trim_start_matches(&prefix));
            concerns.entry(fault.controller).or_default().push(concern);
        }
        let (mut own, mut controllers) = (Vec::new(), Vec::new());
        for (name, concerns) in concerns {
            match name {
                Some(name) => controllers.push(ControllerHealth::of(name, concerns, snapshot, rows)),
                None => own = concerns,
            }
        }
        let problems = problems(&own) + controllers.iter().map(ControllerHealth::count).sum::<usize>();
        let is_waiting = !own.is_empty() || controllers.iter().any(|controller| !controller.concerns.is_empty());
        let (tone, headline) = match snapshot.leading.filter(|_| !snapshot.has_shards()) {
            Some(false) if problems > 0 => {
                (Tone::Bad, format!("Standby, {}", counted(problems, "problem", "problems")))
            }
            _ if problems > 0 => (Tone::Bad, counted(problems, "problem", "problems")),
            // It cannot know how the leader's keys fare.
            Some(false) => (Tone::Held, "Standby".to_owned()),
            _ if is_waiting => (Tone::Held, "Waiting".to_owned()),
            _ if controllers.is_empty() => (Tone::Held, "No controllers".to_owned()),
            _ if controllers.iter().any(|it| it.tone != Tone::Good && it.state != "standby") => {
                (Tone::Held, "Starting".into())
            }
            _ if snapshot.has_shards() => (Tone::Good, "All is well on this replica".to_owned()),
            _ => (Tone::Good, "All is well".to_owned()),
        };
        Self { tone, headline, concerns: own, controllers }
    }
}

impl ControllerHealth {
    fn of(name: String, concerns: Vec<Concern>, snapshot: &Snapshot, rows: usize) -> Self {
        let member = snapshot.member(&name);
        let running = member.and_then(|member| Some((member, member.controller.as_deref()?)));
        let keys = running.map_or(TroubledKeys::default(), |(member, it)| TroubledKeys::of(member, it, rows));
        let is_bad = problems(&concerns) + keys.count() > 0;
        let is_refused = snapshot.problems.iter().any(|problem| problem.controller.as_ref() == Some(&name));
        // One that has only webhooks answers on every replica.
        let is_serving = running.is_some() || member.is_some_and(|member| member.program.manifest.reconciler.is_none());
        let state = match member {
            None if snapshot.loading.contains(&name) => "loading",
            None => "not running",
            Some(member) if member.waiting_for.is_some() => "not ready",
            Some(member) if is_refused || member.newer_waits_for.is_some() => "outdated",
            Some(_) if !is_serving && snapshot.leading == Some(false) => "standby",
            Some(_) if !is_serving => "starting",
            Some(_) if is_bad => "degraded",
            Some(_) => "running",
        };
        // A file that is too broken to name its controllers may be this one's.
        let is_in_doubt = snapshot.problem.is_some() || snapshot.problems.iter().any(|it| it.controller.is_none());
        let tone = match is_serving && concerns.is_empty() {
            _ if is_bad => Tone::Bad,
            true if is_in_doubt => Tone::Plain,
            true => Tone::Good,
            _ => Tone::Held,
        };
        Self { name, tone, state, concerns, keys }
    }

    fn count(&self) -> usize {
        problems(&self.concerns) + self.keys.count()
    }

    /// In a few words, if it has any.
    pub fn problems(&self) -> Option<String> {
        let labels = BTreeSet::from_iter(self.concerns.iter().map(|concern| concern.label));
        let parts = Vec::from_iter(labels.into_iter().map(str::to_owned).chain(self.keys.totals()));
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

impl Concern {
    fn new(tone: Tone, label: &'static str, cause: &str) -> Self {
        Self { tone, label, place: None, cause: cause.to_owned(), effect: None }
    }

    fn so(self, effect: impl Into<String>) -> Self {
        Self { effect: Some(effect.into()), ..self }
    }
}

fn problems(concerns: &[Concern]) -> usize {
    concerns.iter().filter(|concern| concern.tone == Tone::Bad).count()
}

fn tone_of(is_broken: bool) -> Tone {
    if is_broken { Tone::Bad } else { Tone::Held }
}

fn is_recent(time: Timestamp) -> bool {
    time + RECENT > Timestamp::now()
}

fn host_concerns(snapshot: &Snapshot) -> Vec<Concern> {
    let mut concerns = Vec::from_iter(snapshot.problem.iter().map(|why| Concern::new(Tone::Bad, "not ready", why)));
    if snapshot.leading == Some(false) && snapshot.leader.is_none() && snapshot.problem.is_none() {
        let effect = if snapshot.has_shards() { "Only shards are reconciled." } else { "Nothing is reconciled." };
        concerns.push(Concern::new(Tone::Held, "no leader", "no replica holds the Lease").so(effect));
    }
    for (losses, what) in [
        (&LOST_LINES, "Log lines that standard error did not take"),
        (&LOST_PLANS, "Plans that standard output did not take"),
        (&LOST_RECORDS, "Decisions that could not be recorded"),
    ] {
        if losses.last().is_some_and(is_recent) {
            concerns.push(Concern::new(Tone::Bad, "dropped", &format!("{what}: {} since the start.", losses.count())));
        }
    }
    concerns
}

fn refusal(problem: &Problem, snapshot: &Snapshot) -> Concern {
    let position = String::from_iter(problem.line.iter().chain(&problem.column).map(|number| format!(":{number}")));
    let effect = match &problem.controller {
        Some(name) if snapshot.member(name).is_some() => "Its last good version stays in use.",
        Some(_) => "The controller does not run.",
        None => "Controllers that were loaded from here stay as they are, and new ones do not run.",
    };
    let place = Some(format!("{}{position}", problem.file.display()));
    Concern { place, ..Concern::new(Tone::Bad, "refused", &problem.message).so(effect) }
}

fn member_concerns(member: &Member, history: &HistorySnapshot) -> Vec<Concern> {
    let mut concerns = Vec::new();
    if member.shards.as_ref().is_some_and(|shards| shards.holders.is_empty() || shards.unheld() > 0) {
        concerns.push(Concern::new(Tone::Held, "shards", "some keys have no holder").so("They wait for one."));
    }
    if let Some(why) = &member.waiting_for {
        let concern = Concern::new(tone_of(member.is_broken), "not ready", why);
        concerns.push(match member.controller {
            Some(_) => concern.so("The state of that kind is unknown, and the controller goes by what it last knew."),
            None => concern,
        });
    }
    if let Some(why) = &member.newer_waits_for {
        let concern = Concern::new(tone_of(member.is_newer_broken), "new version waits", why);
        concerns.push(concern.so("The version before it stays in use."));
    }
    for failure in history.counts(member.name()).sources.into_iter().filter_map(|source| source.last_failure) {
        if member.controller.is_some() && (failure.is_latest || is_recent(failure.time)) {
            let when = format!("The last failure was at {} UTC.", failure.time.strftime("%F %T"));
            concerns.push(Concern::new(Tone::Bad, "policy failed", &failure.cause).so(when));
        }
    }
    concerns
}

impl TroubledKeys {
    fn of(member: &Member, controller: &Controller, rows: usize) -> Self {
        let mut groups: [Vec<Key>; 3] = Default::default();
        for (key, _) in controller.troubled() {
            let group = match controller.trouble(&key).map(|trouble| trouble.kind) {
                Some(TroubleKind::HotLoop | TroubleKind::Runaway | TroubleKind::Fight) => 0,
                Some(TroubleKind::GaveUp) => 1,
                Some(TroubleKind::Failing) => 2,
                None => continue,
            };
            groups[group].push(key);
        }
        let [slowed, given_up, failing] = groups.each_ref().map(Vec::len);
        let kind = member.program.manifest.primary().map(|source| &source.kind);
        let mut shown = Vec::new();
        for (mut keys, share) in groups.into_iter().zip(shares([slowed, given_up, failing], rows)) {
            keys.sort_unstable();
            for key in keys.into_iter().take(share) {
                // It may have been mended meanwhile.
                let Some(trouble) = controller.trouble(&key) else { continue };
                let (lasted, next) = (controller.now().saturating_sub(trouble.since), next_run(controller, &key));
                shown.push(TroubledKey { address: address(kind, &key), key, trouble, lasted, next });
            }
        }
        Self { failing, given_up, slowed, shown }
    }

    pub fn count(&self) -> usize {
        self.failing + self.given_up + self.slowed
    }

    pub fn totals(&self) -> impl Iterator<Item = String> {
        let totals = [
            (self.failing, "key fails", "keys fail"),
            (self.given_up, "key gave up", "keys gave up"),
            (self.slowed, "key is slowed", "keys are slowed"),
        ];
        totals.into_iter().filter(|(count, ..)| *count > 0).map(|(count, one, many)| counted(count, one, many))
    }
}

impl TroubledKey {
    pub fn label(&self) -> &'static str {
        match self.trouble.kind {
            TroubleKind::Failing => "failing",
            TroubleKind::GaveUp => "gave up",
            TroubleKind::HotLoop => "looping",
            TroubleKind::Runaway => "runaway",
            TroubleKind::Fight => "fighting",
        }
    }
}

/// Deals out the rows in turn, so that a flood of one kind hides no other.
fn shares(sizes: [usize; 3], rows: usize) -> [usize; 3] {
    let turns = (0..rows).flat_map(|round| (0..sizes.len()).filter(move |group| sizes[*group] > round));
    let mut shares = [0; 3];
    for group in turns.take(rows) {
        shares[group] += 1;
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_that_was_just_lost_is_a_problem() {
        LOST_RECORDS.add(1);
        let health = Health::of(&Snapshot::default(), &HistorySnapshot::default(), 10);
        assert!(health.tone == Tone::Bad && health.concerns.iter().any(|it| it.cause.contains("not be recorded")));
    }

    #[test]
    fn a_flood_of_failing_keys_hides_none_of_another_kind() {
        assert_eq!(shares([1, 2, 50_000], 10), [1, 2, 7]);
        assert_eq!(shares([50_000; 3], 10), [4, 3, 3]);
        assert_eq!(shares([0, 3, 0], 10), [0, 3, 0]);
    }
}
