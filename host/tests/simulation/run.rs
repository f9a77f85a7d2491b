//! One seed: rounds of chaos, each followed by calm in which everything must come right.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use trimtab::controller::queue::Waits;
use trimtab::model::{Backoff, Key, Target};

use crate::host::Host;
use crate::oracle::{all, assert_converged};
use crate::outages::Outage;
use crate::policies::{Edition, PART, SETTING, TALLY, WIDGET};
use crate::stream::Stream;
use crate::users::{DEEDS, Deed};
use crate::world::World;

/// The default seeds must come to each of these, or the test has stopped testing them.
pub const MUST_OCCUR: [&str; 30] = [
    "burst",
    "failed mapper",
    "fight",
    "gateway's 404",
    "handover",
    "honest work",
    "hot loop",
    "lasting failure",
    "late write",
    "lost namespace",
    "lost reply",
    "mapper's miss",
    "namesake",
    "orphaning",
    "outdated `if-unchanged`",
    "outdated `require-unchanged`",
    "probe",
    "re-list",
    "refused late write",
    "refused write",
    "release",
    "reload",
    "removed CRD",
    "repaired label",
    "repeated event",
    "restart",
    "retry after an outage",
    "runaway",
    "squatter left alone",
    "wait cut short",
];

/// A mapper waits a minute for what it missed, so no watch may be later than that.
pub const LONGEST_CHAOS: Duration = Duration::from_secs(50);
const ROUNDS: usize = 4;
pub const MOST_STEPS_TO_REST: usize = 20_000;

pub struct Run<'a> {
    pub world: &'a Arc<World>,
    pub host: Host,
    standby: Option<Host>,
    abandoned: BTreeSet<String>,
}

pub fn run(world: &Arc<World>) {
    (0..world.below(6)).for_each(|_| world.lock().act(&DEEDS));
    let edition = Edition::random(&mut world.lock());
    world.lock().note("start", format_args!("{edition:?}"));
    let host = Host::start(world, edition);
    let mut run = Run { world, host, standby: None, abandoned: BTreeSet::new() };
    // A later change can repair what a lost event left wrong, so many short rounds find more than a few long ones.
    for _ in 0..ROUNDS {
        run.chaos();
        run.heal();
        run.outlast_outage();
        run.settle();
    }
    if world.below(8) == 0 {
        run.do_honest_work();
    }
    if run.host.edition.curious {
        run.outlast_burst();
    }
    run.assert_quiet();
}

impl Run<'_> {
    fn chaos(&mut self) {
        let world = self.world;
        // Each round has its own few deeds and its own pace, which reaches further than one even mix does.
        let deeds: Vec<Deed> = (0..=world.below(4)).map(|_| world.lock().pick(&DEEDS)).collect();
        let [edits, stalls, lists, reloads] =
            [&[5, 10, 20][..], &[0, 2, 6], &[0, 2, 6], &[0, 0, 1]].map(|weights| world.lock().pick(weights));
        world.lock().trouble = [0.0, 0.15, 0.4][world.below(3)];
        let [handovers, outages] = [[0, 0, 0, 4], [0, 0, 0, 5]].map(|weights| world.lock().pick(&weights));
        let end = world.lock().now + LONGEST_CHAOS;
        self.host.streams.iter_mut().for_each(|stream| stream.is_stalled = world.below(20) < stalls);
        for _ in 0..[15, 30, 60, 250][world.below(4)] {
            let stream = world.below(self.host.streams.len());
            let happens = |weight: usize| world.below(100) < weight;
            if happens(edits) {
                world.lock().act(&deeds);
            }
            if happens(stalls) {
                self.host.streams[stream].is_stalled ^= true;
            }
            if happens(lists) {
                self.host.streams[stream].expire();
            }
            if happens(2) {
                self.host.streams[stream].repeat_event();
            }
            if happens(outages) {
                self.toggle_outage();
            }
            // Behind such a gateway no host gets the Lease, and no watch starts.
            let may_start = world.lock().outage != Some(Outage::Gateway);
            if may_start && happens(handovers) {
                self.hand_over(&deeds);
                continue;
            }
            if happens(20) {
                self.feed_standby();
            }
            if happens(3) {
                world.lock().land_late_write();
            }
            if may_start && happens(reloads) {
                match world.below(3) {
                    0 => self.restart(),
                    _ => self.host.load(),
                }
                continue;
            }
            if !self.host.streams[stream].is_stalled {
                self.host.streams[stream].deliver();
            }
            match world.below(100) {
                0..3 if may_start => self.host.switch(),
                3..6 => drop(world.lock().run_others()),
                6..12 => {
                    let mut world = world.lock();
                    let step = Duration::from_millis(world.pick(&[5, 20, 200, 3000]));
                    world.now = end.min(world.now + step);
                }
                _ => drop(self.host.work()),
            }
        }
    }

    fn restart(&mut self) {
        self.world.lock().note("restart", format_args!(""));
        self.host = Host::start(self.world, self.host.edition);
        self.abandon_outsiders();
    }

    /// Starts a standby if there is none, and else kills the leader.
    fn hand_over(&mut self, deeds: &[Deed]) {
        let (world, edition) = (self.world, self.host.edition);
        let Some(standby) = self.standby.take() else {
            self.standby = Some(Host::stand_by(world, edition));
            return;
        };
        world.lock().note("handover", format_args!("to {:?}", standby.edition));
        std::mem::replace(&mut self.host, standby).depose();
        self.host.catch_up(|| {
            if world.below(30) == 0 {
                world.lock().act(deeds);
            }
        });
        self.host.lead();
        self.abandon_outsiders();
    }

    /// Seldom enough that its caches lag.
    fn feed_standby(&mut self) {
        let Some(standby) = &mut self.standby else { return };
        let index = self.world.below(standby.streams.len());
        match self.world.below(10) {
            0 => standby.streams[index].expire(),
            1 => standby.streams[index].is_stalled ^= true,
            _ if standby.streams[index].is_stalled => {}
            _ => drop(standby.streams[index].deliver()),
        }
    }

    fn toggle_outage(&mut self) {
        if self.world.lock().outage.is_some() {
            return self.end_outage();
        }
        let outage = Outage::random(&mut self.world.lock());
        self.world.lock().begin_outage(outage);
        self.standby.iter_mut().chain([&mut self.host]).for_each(Host::begin_outage);
    }

    fn end_outage(&mut self) {
        let Some(outage) = self.world.lock().outage.take() else { return };
        self.world.lock().note("end of the outage", format_args!(""));
        self.standby.iter_mut().chain([&mut self.host]).for_each(|host| host.end_outage(&outage));
        self.abandon_outsiders();
    }

    /// What does not depend on the outage comes right while it lasts, and the rest is retried as soon as it ends.
    fn outlast_outage(&mut self) {
        let Some(outage) = self.world.lock().outage.clone() else { return };
        let (controllers, edition) = (self.host.controllers.clone(), self.host.edition);
        let holds_up_all = match &outage {
            Outage::Uninstalled(kind) => {
                let written = self.world.lock().server.log().to_vec();
                for key in written.iter().filter(|commit| commit.kind == *kind).map(|commit| commit.object.key()) {
                    let is_shown = controllers.iter().any(|controller| controller.cached(kind, key).is_some());
                    assert!(!is_shown, "guarantee 1: {key} is still shown, although its kind is removed");
                }
                *kind == *PART || *kind == *TALLY
            }
            Outage::Forbidden(_) => edition.curious,
            Outage::Gateway => true,
        };
        if !holds_up_all {
            self.settle();
        }
        let is_affected = !matches!(&outage, Outage::Uninstalled(kind) if *kind == *TALLY);
        let failing = controllers[0].troubled().into_iter().filter(|(_, waits)| is_affected && waits.failures > 0);
        self.host.turns.clear();
        self.end_outage();
        self.rest();
        for (key, _) in failing {
            assert!(self.host.turns.contains_key(&key), "guarantee 3: {key} waits on, although the outage is over");
            self.world.lock().note("retry after an outage", format_args!("{key}"));
        }
    }

    fn settle(&mut self) {
        self.outlast_moods();
        self.outlast_rivals();
        self.wait_for_retries();
        self.assert_converged();
    }

    pub fn assert_converged(&self) {
        assert_converged(&self.world.lock(), self.host.edition, &self.abandoned);
    }

    fn abandon_outsiders(&mut self) {
        let (world, edition) = (self.world.lock(), self.host.edition);
        let outside = all(&world.server, &WIDGET).filter(|(_, widget)| !edition.selects(widget));
        self.abandoned.extend(outside.map(|(_, widget)| widget["metadata"]["uid"].as_str().unwrap().to_owned()));
    }

    fn heal(&mut self) {
        // It would make every watch later than a mapper waits.
        if self.world.lock().outage == Some(Outage::Gateway) {
            self.end_outage();
        }
        self.host.switch();
        for stream in &mut self.host.streams {
            if std::mem::take(&mut stream.is_stalled) && self.world.below(2) == 0 {
                stream.expire();
            }
        }
        self.world.lock().note("calm", format_args!(""));
        self.world.lock().trouble = 0.0;
        while !self.world.lock().late.is_empty() {
            self.world.lock().land_late_write();
        }
        self.rest();
        self.world.lock().evict_squatters();
        self.rest();
    }

    /// Does all that can be done without moving the clock.
    pub fn rest(&mut self) {
        for _ in 0..MOST_STEPS_TO_REST {
            let stream = self.world.below(self.host.streams.len());
            let others_ran = self.world.below(16) == 0 && self.world.lock().run_others();
            if !(others_ran | self.host.streams[stream].deliver() | self.host.work())
                && !self.host.streams.iter_mut().any(Stream::deliver)
                && !self.world.lock().run_others()
            {
                return;
            }
        }
        panic!("guarantees 3 and 6: the host never comes to rest");
    }

    pub fn pass(&mut self, time: Duration) {
        let end = self.world.lock().now + time;
        while let Some(due) = self.host.next_alarm().filter(|due| *due <= end) {
            assert!(due > self.world.lock().now, "the host is at rest, and its next alarm is not in the future");
            self.world.lock().now = due;
            self.rest();
        }
        self.world.lock().now = end;
        for (key, due) in &self.host.timers {
            assert!(*due > end, "guarantee 3: the timer of {key} did not fire at {due:?}");
        }
    }

    fn wait_for_retries(&mut self) {
        self.pass(2 * LONGEST_CHAOS);
        if !self.troubled().is_empty() {
            self.pass(Backoff::FAILURE.longest);
        }
        assert_eq!(self.troubled(), [], "keys still fail");
    }

    /// All but those of a lost namespace.
    fn troubled(&self) -> Vec<(Key, Waits)> {
        let mut troubled = self.host.controllers[0].troubled();
        troubled.retain(|(key, _)| self.world.lock().admit(0, &Target::new(&WIDGET, key)).is_ok());
        [troubled, self.host.controllers[1].troubled()].concat()
    }

    fn assert_quiet(&mut self) {
        let count = |what| self.world.lock().count(what);
        let (writes, reconciles) = (count("write"), count("reconcile"));
        {
            let mut world = self.world.lock();
            world.edit(&SETTING, &Key::parse("a/day"), json!({"spec": {"remark": "no policy needs this"}}));
            world.put(&SETTING, &Key::parse("a/unread"), json!({"tier": "tin"}), json!({}));
        }
        self.rest();
        assert_eq!(self.world.lock().count("reconcile"), reconciles, "guarantee 4: a key ran for what it did not read");

        for (controller, kind) in self.host.controllers.iter().zip([&WIDGET, &TALLY]) {
            let keys: Vec<_> = all(&self.world.lock().server, kind).map(|(key, _)| key.clone()).collect();
            keys.iter().for_each(|key| controller.enqueue(key));
        }
        self.rest();
        assert_eq!(self.world.lock().count("write"), writes, "guarantee 5: a converged cluster was written to");
    }
}
