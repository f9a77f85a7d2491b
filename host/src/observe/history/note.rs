//! From what a controller reports to the facts that are kept of it.

use super::entry::{Draft, Fact, Name, Tag};
use crate::controller::queue::{Arrival, Cause};
use crate::controller::{Changed, Effect, End, Reconciled, Routed, StepReport};
use crate::decide::{Answer, Decision, Read, RouteEnd};
use crate::model::{Action, Change, Key, Kind, Outcome, QueryText, Verdict};
use crate::observe::redact::Secrets;

const MOST_KEYS: usize = 16;
const MOST_READS: usize = 8;
const MOST_STEPS: usize = 12;
const MOST_LOGS: usize = 3;
const MOST_FIELDS: usize = 6;

impl Draft {
    fn change(&mut self, kind: &Kind, change: &Change, compare: bool) {
        let about = Name::object(kind, change.object().key());
        match change {
            Change::Created(_) => self.add(Fact::new(Tag::Created).about(about)),
            Change::Deleted(_) => self.add(Fact::new(Tag::Deleted).about(about)),
            Change::Updated(before, after) => {
                let fields = if compare {
                    crate::model::diff::summary(before.content(), after.content())
                } else {
                    String::new()
                };
                self.add(Fact::new(Tag::Updated).about(about).detail(&fields));
            }
        }
    }

    fn keys<'a>(&mut self, fact: Fact<'a>, keys: impl ExactSizeIterator<Item = &'a Key>) {
        let count = keys.len();
        keys.take(MOST_KEYS).for_each(|key| self.add(fact.about(Name::key(key))));
        self.omitted(count, MOST_KEYS, "keys");
    }

    fn omitted(&mut self, count: usize, kept: usize, what: &str) {
        if count > kept {
            self.add(Fact::new(Tag::Omitted).label(what).number((count - kept) as u64));
        }
    }

    /// A change that no predicate or mapper is asked about, or that wakes the keys that had read the object.
    pub fn changed(&mut self, report: &Changed<'_>) {
        self.change(&report.source.kind, report.change, report.noticed);
        match (report.noticed, report.dependents.is_empty()) {
            (false, _) => self.add(Fact::new(Tag::Uncached)),
            (true, true) => self.add(Fact::new(Tag::Unread).number(report.source.track.into())),
            (true, false) => self.keys(Fact::new(Tag::WokeReaders), report.dependents.iter()),
        }
    }

    pub fn routed(&mut self, Routed { program, source, change, arrival, route, .. }: &Routed<'_>, name_fields: bool) {
        let about = Name::object(&source.kind, change.object().key());
        match arrival {
            Arrival::Start => self.add(Fact::new(Tag::Listed).about(about)),
            Arrival::Resync => self.add(Fact::new(Tag::Resynced).about(about)),
            _ => self.change(&source.kind, change, name_fields),
        }
        if matches!(arrival, Arrival::Merged | Arrival::Again) {
            self.add(Fact::new(Tag::Unscreened).number((*arrival == Arrival::Again).into()));
        }
        for decision in &route.decisions {
            let secrets = Secrets::of(program, decision);
            self.reads(decision, &secrets);
            let (tag, text) = match &decision.answer {
                Ok(Answer::Verdict(Verdict::Keep(reason))) => (Tag::Kept, secrets.scrub(reason)),
                Ok(Answer::Verdict(Verdict::Drop(reason))) => (Tag::Dropped, secrets.scrub(reason)),
                Err(failure) => (Tag::PolicyFailed, secrets.scrub(&failure.to_string()).into_owned().into()),
                Ok(_) => continue,
            };
            self.add(Fact::new(tag).label(&decision.policy).detail(&text).number(decision.input.role() as u64));
        }
        match &route.end {
            RouteEnd::Unchanged { policy } => self.add(Fact::new(Tag::Unchanged).label(policy)),
            RouteEnd::Unmapped(why) => self.add(Fact::new(Tag::Unmapped).detail(why)),
            RouteEnd::Keys(keys) => {
                self.keys(Fact::new(Tag::Mapped).label(source.mapper.as_deref().unwrap_or_default()), keys.iter())
            }
            RouteEnd::Dropped { .. } | RouteEnd::Failed(_) => {}
        }
    }

    fn reads(&mut self, decision: &Decision, secrets: &Secrets) {
        // A walk down owner chains searches every kind at every step, mostly in vain.
        let is_in_vain = |read: &Read| matches!(read, Read::Find { query, objects, .. } if query.owner_uid.is_some() && objects.is_empty());
        let is_crowded = decision.reads.len() > MOST_READS / 2;
        let mut kept = 0;
        for read in decision.reads.iter().filter(|read| !is_crowded || !is_in_vain(read)).take(MOST_READS) {
            let fact = Fact::new(Tag::Read).number(read.objects().len() as u64);
            let of_kind = fact.about(Name { kind: &read.kind().kind, ..Name::default() });
            match (read, read.objects()) {
                (Read::Get { kind, key, .. }, _) => self.add(fact.about(Name::object(kind, key))),
                (Read::Find { kind, .. }, [one]) => self.add(fact.about(Name::object(kind, one.key()))),
                (Read::Find { query, .. }, _) if query.owner_uid.is_some() => self.add(of_kind.detail(" of an owner")),
                (Read::Find { query, .. }, _) => self.add(of_kind.detail(&secrets.scrub(&terms(query)))),
            }
            kept += 1;
        }
        self.omitted(decision.reads.len(), kept, "reads");
        for (_, line) in decision.logs.iter().take(MOST_LOGS) {
            self.add(Fact::new(Tag::Logged).label(&decision.policy).detail(&secrets.scrub(line)));
        }
    }

    pub fn reconciled(&mut self, report: &Reconciled<'_>, dry_run: bool) {
        let Reconciled { program, turn, pass, .. } = report;
        let manifest = &program.manifest;
        let about = manifest.primary().map_or(Name::key(&turn.key), |source| Name::object(&source.kind, &turn.key));
        self.add(Fact::new(Tag::Reconciled).about(about).number(report.took.as_micros() as u64));
        let secrets = pass.decision.as_ref().map(|decision| Secrets::of(program, decision)).unwrap_or_default();
        turn.causes.iter().for_each(|cause| self.cause(cause, &secrets));
        pass.decision.iter().for_each(|decision| self.reads(decision, &secrets));

        let answer = pass.decision.as_ref().map(|decision| &decision.answer);
        let actions = if let Some(Ok(Answer::Plan(plan))) = answer { plan.actions.as_slice() } else { &[] };
        // Where all do not fit, those that did nothing make room, and the last, which may have ended the plan, stays.
        let is_worth_room =
            |step: &StepReport| pass.steps.len() <= MOST_STEPS || !matches!(step.effect, Effect::Suppressed);
        let mut kept = 0;
        for (index, (step, action)) in pass.steps.iter().zip(actions).enumerate() {
            if is_worth_room(step) && (kept < MOST_STEPS || index + 1 == pass.steps.len()) {
                self.step(step, action, &secrets, dry_run);
                kept += 1;
            }
        }
        self.omitted(pass.steps.len(), kept, "actions");
        if let Some(first) = actions.get(pass.steps.len()) {
            self.add(Fact::new(Tag::Unreached).label(first.name()).number((actions.len() - pass.steps.len()) as u64));
        }

        match &pass.end {
            End::Skipped(why) => self.add(Fact::new(Tag::Skipped).detail(why)),
            End::Failed(failure) => self.add(Fact::new(Tag::Failed).detail(&secrets.scrub(&failure.to_string()))),
            End::Planned(Outcome::Retry(why)) => self.add(Fact::new(Tag::Retry).detail(&secrets.scrub(why))),
            End::Planned(Outcome::GiveUp(why)) => self.add(Fact::new(Tag::GaveUp).detail(&secrets.scrub(why))),
            End::Planned(_) if pass.failed() => {}
            End::Planned(Outcome::RequeueAfterMs(ms)) => self.add(Fact::new(Tag::Timer).number(*ms)),
            End::Planned(Outcome::Done) => self.add(Fact::new(Tag::Done).number(actions.len() as u64)),
        }
        report.hot_loop.iter().for_each(|hot| self.add(Fact::new(Tag::HotLoop).detail(&hot.message())));
    }

    fn cause(&mut self, cause: &Cause, secrets: &Secrets) {
        let woken = |label| Fact::new(Tag::Woken).label(label);
        match cause {
            Cause::Start => self.add(woken("start")),
            Cause::Resync => self.add(woken("resync")),
            Cause::Timer => self.add(woken("timer")),
            Cause::Retry => self.add(woken("retry")),
            Cause::Event(target) => self.add(woken("event").about(Name::target(target))),
            Cause::Read(target) => self.add(woken("read").about(Name::target(target))),
            Cause::Relist(target) => self.add(woken("relist").about(Name::target(target))),
            Cause::Call(id) => self.add(woken("call").detail(&secrets.scrub(id))),
        }
    }

    fn step(&mut self, step: &StepReport, action: &Action, secrets: &Secrets, dry_run: bool) {
        let about = step.target.as_ref().map(Name::target).unwrap_or_default();
        let (tag, detail) = match &step.effect {
            Effect::Written(_) if matches!(action, Action::Delete { .. } | Action::Evict { .. }) => {
                (Tag::Wrote, String::new())
            }
            Effect::Written(fields) => {
                let named = fields.iter().filter(|field| field.0 != ["metadata", "uid"]).take(MOST_FIELDS);
                let more = if fields.len() > MOST_FIELDS { " and more" } else { "" };
                (Tag::Wrote, Vec::from_iter(named.map(ToString::to_string)).join(", ") + more)
            }
            Effect::Suppressed => (Tag::Suppressed, String::new()),
            Effect::Refused(refusal) => {
                (Tag::Refused, format!("{} {}: {}", refusal.code, refusal.reason, refusal.public_message()))
            }
            Effect::Stale(why) => (Tag::Stale, why.clone()),
            Effect::Withheld { .. } => (Tag::Withheld, String::new()),
            Effect::Done => {
                let sends = matches!(action, Action::Notify { .. } | Action::Call { .. });
                (if dry_run && sends { Tag::Withheld } else { Tag::Did }, crate::observe::dry_run::gist(action))
            }
        };
        self.add(Fact::new(tag).label(step.action).about(about).detail(&secrets.scrub(&detail)));
    }
}

/// What a query asks for, in words.
pub fn terms(QueryText { namespace, labels, owner_uid, fields, .. }: &QueryText) -> String {
    let mut text = String::new();
    for (word, term) in [(" in ", namespace), (" labelled ", labels), (" owned by ", owner_uid)] {
        term.iter().for_each(|term| text.extend([word, term]));
    }
    fields.iter().for_each(|(path, value)| text.extend([" with ", path, "=", value]));
    text
}
