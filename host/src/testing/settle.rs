//! The `settle` step: real controllers on a virtual clock, one job at a time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::expect::Expect;
use super::matching::section;
use super::server::Watch;
use super::world::{INJECTED, Journal, Reply, World};
use crate::controller::queue::Cause;
use crate::controller::{Controller, Effect, End, Environment, Ledger, Observer, Reconciled, Routed, Wiring};
use crate::decide::{Decision, RouteEnd};
use crate::manifest::Program;
use crate::model::{Failure, FailureKind, Key, Outcome, Target, Time, limits};

const MOST_IN_A_ROW: u32 = 100;
const MOST_RECONCILES: u32 = 100_000;
const NOTES_KEPT: usize = 8;
const WRITES_SHOWN: usize = 6;

/// What a process of `trimtab run` would hold.
pub struct Host {
    controllers: Vec<Arc<Controller>>,
    watches: Vec<Watch>,
}

impl Host {
    fn start(programs: &[Arc<Program>], world: &Arc<World>, witness: &Arc<Witness>) -> Self {
        let (ledger, mut watches) = (Arc::new(Ledger::default()), Vec::new());
        let mut start = |program: &Arc<Program>| {
            let wiring = Wiring::new(
                program.clone(),
                |kind| world.kind_info(kind),
                |scope, fields| {
                    let watch = Watch::start(&world.lock().server, scope, fields);
                    let informer = watch.informer.clone();
                    watches.push(watch);
                    informer
                },
            );
            Controller::start(wiring, world.clone(), ledger.clone(), vec![witness.clone()])
        };
        let controllers = programs.iter().map(&mut start).collect();
        Self { controllers, watches }
    }

    /// Brings every change to every watch, in the order in which they happened.
    fn catch_up(&mut self, world: &World) {
        let end = world.lock().server.log().len();
        while let Some(watch) =
            self.watches.iter_mut().filter(|watch| watch.position < end).min_by_key(|watch| watch.position)
        {
            let delivery = watch.next(&world.lock().server);
            delivery.into_iter().for_each(|deliver| deliver());
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.controllers.iter().for_each(|controller| controller.stop());
    }
}

/// Hears what the controllers report.
#[derive(Default)]
pub struct Witness(Mutex<Heard>);

#[derive(Default)]
struct Heard {
    /// Each controller's name with each key that it has reconciled.
    keys: BTreeSet<(String, Key)>,
    step: HeardInStep,
}

#[derive(Default)]
struct HeardInStep {
    in_a_row: BTreeMap<(String, Key), u32>,
    reconciles: u32,
    runaway: Option<String>,
    /// The controller and key whose write `--faults` has just refused.
    struck: Option<(String, Key)>,
    /// The first, with where it happened.
    failure: Option<(String, Failure)>,
    /// The first error of a predicate or a mapper, which fails no case.
    error: Option<Failure>,
    /// The latest remarks that may explain a failed step.
    notes: VecDeque<String>,
}

impl HeardInStep {
    fn note(&mut self, note: String) {
        self.notes.retain(|earlier| *earlier != note);
        self.notes.push_back(note);
        self.notes.drain(..self.notes.len().saturating_sub(NOTES_KEPT));
    }

    fn note_logs(&mut self, decision: &Decision) {
        logs(decision).for_each(|line| self.note(line));
    }
}

pub fn logs(decision: &Decision) -> impl Iterator<Item = String> {
    decision.logs.iter().map(|(_, line)| format!("{} logged: {line}", decision.policy))
}

impl Observer for Witness {
    fn routed(&self, report: &Routed<'_>) {
        let heard = &mut self.0.lock().step;
        let target = Target::new(&report.source.kind, report.change.object().key());
        for decision in &report.route.decisions {
            heard.note_logs(decision);
            let place = || format!("{} {} on {target}", decision.input.role(), decision.policy);
            match &decision.answer {
                // The host keeps the event or tries again, and the policy may count on that.
                Err(failure) if failure.kind == FailureKind::Error => {
                    heard.note(format!("{}: {failure}", place()));
                    heard.error.get_or_insert_with(|| failure.clone());
                }
                Err(failure) => drop(heard.failure.get_or_insert((place(), failure.clone()))),
                Ok(_) => {}
            }
        }
        match &report.route.end {
            RouteEnd::Dropped { policy, reason } => {
                heard.note(format!("predicate {policy} dropped an event of {target}: {reason}"))
            }
            RouteEnd::Unmapped(why) => heard.note(format!("an event of {target} woke no key: {why}")),
            _ => {}
        }
    }

    fn reconciled(&self, Reconciled { program, turn, pass, .. }: &Reconciled<'_>) {
        let Heard { keys, step: heard } = &mut *self.0.lock();
        let (key, id) = (&turn.key, (program.manifest.name.clone(), turn.key.clone()));
        keys.insert(id.clone());
        heard.reconciles += 1;
        let in_a_row = heard.in_a_row.entry(id).or_default();
        *in_a_row = if turn.causes.iter().any(|cause| matches!(cause, Cause::Timer | Cause::Resync)) {
            1
        } else {
            *in_a_row + 1
        };
        if *in_a_row >= MOST_IN_A_ROW {
            heard.runaway = Some(format!("it does not settle: {key} was reconciled {MOST_IN_A_ROW} times in a row"));
        } else if heard.reconciles >= MOST_RECONCILES {
            heard.runaway = Some(format!("more than {MOST_RECONCILES} reconciles in one step; shorten `within`"));
        }
        pass.decision.iter().for_each(|decision| heard.note_logs(decision));
        match &pass.end {
            End::Failed(failure) => drop(heard.failure.get_or_insert((format!("reconciling {key}"), failure.clone()))),
            End::Planned(Outcome::Retry(why)) => heard.note(format!("{key} asked for a retry: {why}")),
            End::Planned(Outcome::GiveUp(why)) => heard.note(format!("{key} gave up: {why}")),
            _ => {}
        }
        for step in &pass.steps {
            match &step.effect {
                // In memory every request has a reply, so the host itself would not send this one.
                Effect::Refused(refusal) if refusal.code == 0 => {
                    let failure = Failure::new(FailureKind::Invalid, refusal.message.clone());
                    heard.failure.get_or_insert((format!("reconciling {key}"), failure));
                }
                Effect::Refused(refusal) => {
                    if refusal.message == INJECTED {
                        heard.struck = Some((program.manifest.name.clone(), key.clone()));
                    }
                    heard.note(format!("refused: {refusal}"));
                }
                _ => {}
            }
        }
    }
}

impl Witness {
    pub fn notes(&self) -> Vec<String> {
        self.0.lock().step.notes.iter().cloned().collect()
    }
}

pub struct Settling<'a> {
    pub programs: &'a [Arc<Program>],
    pub world: &'a Arc<World>,
    pub witness: &'a Arc<Witness>,
    pub host: &'a mut Option<Host>,
    pub expect: &'a Expect,
}

impl Settling<'_> {
    /// Returns the facts that `expect` is held against.
    pub fn run(&mut self, within: Duration) -> Result<Value, String> {
        self.world.lock().journal = Journal::default();
        self.witness.0.lock().step = HeardInStep::default();
        self.run_until(self.world.now() + within)?;

        let settled = self.world.lock().journal.writes.len();
        let keys = self.witness.0.lock().keys.clone();
        for controller in self.host.iter().flat_map(|host| &host.controllers) {
            keys.iter().filter(|(name, _)| name == controller.name()).for_each(|(_, key)| controller.enqueue(key));
        }
        let verified = self.run_until(self.world.now());

        let journal = &self.world.lock().journal;
        let last = &journal.writes[settled..];
        let changes: Vec<_> = last.iter().filter(|sent| matches!(sent.result, Reply::Changed(_))).collect();
        if !changes.is_empty() {
            let heading = "it has not settled: reconciling every key once more still writes";
            return Err(section(heading, changes.iter().take(WRITES_SHOWN).map(ToString::to_string)));
        }
        verified?;
        let mut refusals = Vec::new();
        for sent in last {
            if let Reply::Refused { refusal, scripted } = &sent.result {
                if !scripted && !self.expect.mentions("refusals") {
                    return Err(format!("it has not settled: the API server still refuses to {sent}"));
                }
                refusals.extend((!refusals.contains(&refusal)).then_some(refusal));
            }
        }
        let writes = journal.writes.iter().filter(|sent| matches!(sent.result, Reply::Changed(_)));
        let writes =
            writes.map(|sent| json!({"verb": sent.verb, "target": sent.target, "subresource": sent.subresource}));
        let heard = &self.witness.0.lock().step;
        let error = heard.error.as_ref().filter(|_| self.expect.mentions("failure"));
        Ok(json!({
            "writes": Vec::from_iter(writes),
            "events": journal.events,
            "requests": journal.requests,
            "refusals": refusals,
            "failure": heard.failure.as_ref().map(|(_, failure)| failure).or(error),
        }))
    }

    /// Does all that is due up to `end`, and leaves the clock there.
    fn run_until(&mut self, mut end: Time) -> Result<(), String> {
        let mut turn = 0;
        loop {
            let host = self.host.get_or_insert_with(|| Host::start(self.programs, self.world, self.witness));
            host.catch_up(self.world);
            self.world.move_calls();
            turn += 1;
            let mut in_turn =
                host.controllers.iter().cycle().skip(turn % host.controllers.len()).take(host.controllers.len());
            if let Some(job) = in_turn.find_map(|controller| controller.next_job()) {
                if job.run().now_or_never().is_none() {
                    *self.host = None;
                }
                if self.retry_struck_key() {
                    end = end.max(self.world.now() + limits::SHORTEST_TIMER);
                }
                self.check()?;
                continue;
            }
            let due = host.controllers.iter().filter_map(|controller| controller.next_due()).min();
            self.check()?;
            let mut world = self.world.lock();
            match due.into_iter().chain(world.next_call_due()).min().filter(|due| *due <= end) {
                Some(due) => world.move_clock_to(due),
                None => {
                    world.move_clock_to(end);
                    return Ok(());
                }
            }
        }
    }

    /// The host would back off, perhaps past the window, which says nothing about the policy. So the key runs again
    /// at once, and the caller leaves it time for one prompt requeue.
    fn retry_struck_key(&self) -> bool {
        let Some((name, key)) = self.witness.0.lock().step.struck.take() else { return false };
        let controllers = self.host.iter().flat_map(|host| &host.controllers);
        controllers.filter(|controller| controller.name() == name).for_each(|controller| controller.enqueue(&key));
        true
    }

    fn check(&self) -> Result<(), String> {
        let (heard, journal) = (&self.witness.0.lock().step, &self.world.lock().journal);
        if let Some(fatal) = &journal.fatal {
            return Err(fatal.clone());
        }
        if let Some((place, failure)) = heard.failure.as_ref().filter(|_| !self.expect.mentions("failure")) {
            return Err(format!("{place} failed: {failure}"));
        }
        let last_writes = journal.writes[journal.writes.len().saturating_sub(WRITES_SHOWN)..].iter();
        heard.runaway.as_ref().map_or(Ok(()), |runaway| Err(section(runaway, last_writes.map(ToString::to_string))))
    }
}
