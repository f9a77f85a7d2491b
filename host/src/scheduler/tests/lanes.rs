//! The order of work, on a clock of the test's own.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::scheduler::job::{Job, Share};
use crate::scheduler::lanes::{Lanes, Next, STUCK};

const TICK: Duration = Duration::from_millis(5);

/// Runs jobs that never end unless the test says so.
struct Machine {
    lanes: Lanes<()>,
    now: Instant,
    running: Vec<Job>,
    started: Vec<Job>,
    spent: BTreeMap<Share, Duration>,
}

impl Machine {
    fn new(cores: usize) -> Self {
        let (running, started, spent) = Default::default();
        Self { lanes: Lanes::new(cores), now: Instant::now(), running, started, spent }
    }

    fn dispatch(&mut self) {
        while let Some(next) = self.lanes.next(self.now) {
            if let Next::Start(job, ()) = next {
                self.started.push(job);
            }
            let (Next::Start(job, ()) | Next::Resume(job)) = next;
            self.running.push(job);
        }
    }

    fn submit(&mut self, share: Share) -> Job {
        let job = self.lanes.submit(share, (), self.now);
        self.dispatch();
        job
    }

    fn controller(&mut self, jobs: usize) -> Share {
        let share = Share::unique();
        for _ in 0..jobs {
            self.submit(share);
        }
        share
    }

    fn spin(&mut self, ticks: usize) {
        for _ in 0..ticks {
            self.now += TICK;
            for job in std::mem::take(&mut self.running) {
                *self.spent.entry(job.share).or_default() += TICK;
                self.lanes.spend(job.share, TICK);
                self.lanes.park(job, self.now);
            }
            self.dispatch();
        }
    }

    fn finish(&mut self, job: Job, spent: Duration) {
        self.running.retain(|other| *other != job);
        self.lanes.spend(job.share, spent);
        self.lanes.finish(job, self.now);
        self.dispatch();
    }
}

#[test]
fn a_light_controller_starts_at_once_beside_any_number_that_spin() {
    for spinners in [1, 8, 500] {
        let (mut machine, healthy) = (Machine::new(2), Share::unique());
        for _ in 0..spinners {
            machine.controller(8);
        }
        machine.spin(10 * spinners);
        for _ in 0..50 {
            let job = machine.submit(healthy);
            assert!(machine.running.contains(&job), "beside {spinners}");
            machine.finish(job, Duration::from_micros(100));
            machine.spin(10);
        }
        assert_eq!(machine.running.len(), 1, "a core stays free");
    }
}

#[test]
fn controllers_get_equal_time_however_many_jobs_they_have() {
    let mut machine = Machine::new(2);
    let shares = [1, 8, 1000].map(|jobs| machine.controller(jobs));
    machine.spin(1500);
    let spent = shares.map(|share| machine.spent[&share]);
    assert!(spent.iter().all(|time| time.abs_diff(500 * TICK) <= 8 * TICK), "{spent:?}");
}

#[test]
fn many_short_jobs_count_as_much_as_one_long_one() {
    let mut machine = Machine::new(2);
    let (spinner, busy) = (machine.controller(1), Share::unique());
    machine.spin(10);
    let mut served = 0;
    loop {
        let job = machine.submit(busy);
        if !machine.running.contains(&job) {
            break;
        }
        machine.finish(job, Duration::from_millis(1));
        served += 1;
        assert!(served <= 20, "it never has to wait for {spinner:?}");
    }
    assert!(served >= 5);
}

#[test]
fn a_controller_that_is_alone_has_every_core() {
    let mut machine = Machine::new(4);
    machine.controller(8);
    machine.spin(10);
    assert_eq!(machine.running.len(), 4);

    let visitor = machine.submit(Share::unique());
    machine.finish(visitor, Duration::ZERO);
    machine.spin(1);
    assert_eq!(machine.running.len(), 3);
    machine.spin(2001);
    assert_eq!(machine.running.len(), 4);
}

#[test]
fn a_new_key_takes_turns_with_the_spinning_keys_of_its_controller() {
    let mut machine = Machine::new(2);
    let share = machine.controller(7);
    machine.spin(100);
    let job = machine.submit(share);
    assert!(!machine.lanes.has_started(job));
    machine.spin(4);
    assert!(machine.lanes.has_started(job) && machine.started.contains(&job));
}

#[test]
fn threads_are_bounded_for_each_controller_and_none_goes_without() {
    let mut machine = Machine::new(2);
    let first = machine.controller(1000);
    machine.spin(100);
    assert_eq!(machine.started.len(), 16);

    let others = [(); 40].map(|()| machine.controller(1000));
    machine.spin(1000);
    for share in others {
        let threads = machine.started.iter().filter(|job| job.share == share).count();
        assert!((2..16).contains(&threads), "{threads} beside {first:?}");
    }
    assert!(machine.started.len() <= 32 + 2 * others.len());
}

#[test]
fn a_job_that_blocks_holds_up_the_slow_lane_only_for_a_while() {
    let mut machine = Machine::new(2);
    machine.controller(1);
    machine.controller(1);
    machine.spin(20);
    assert_eq!(machine.running.len(), 1);
    machine.now += STUCK;
    machine.dispatch();
    assert_eq!(machine.running.len(), 2);
}

#[test]
fn a_controller_is_light_again_after_a_rest() {
    let (mut machine, share) = (Machine::new(2), Share::unique());
    let job = machine.submit(share);
    machine.spin(100);
    machine.finish(job, Duration::ZERO);
    assert!(!machine.lanes.is_light(share));
    machine.now += Duration::from_millis(100);
    let job = machine.submit(share);
    assert!(machine.lanes.may_stay_fast(job));
}

/// How long the runtime waits in all, and in a row, if many light controllers always have a job that takes `time`.
fn waits_of_the_runtime(time: Duration, is_brief: bool) -> (Duration, Duration) {
    let Machine { mut lanes, mut now, .. } = Machine::new(2);
    let (end, mut in_all, mut in_a_row, mut longest) =
        (now + Duration::from_secs(1), Duration::ZERO, Duration::ZERO, Duration::ZERO);
    while now < end {
        if let Some(job) = lanes.start_in_place(Share::unique(), now) {
            (now, in_all, in_a_row) = (now + time, in_all + time, in_a_row + time);
            lanes.held_runtime(time, is_brief, now);
            lanes.spend(job.share, time);
            lanes.finish(job, now);
            longest = longest.max(in_a_row);
        } else {
            (now, in_a_row) = (now + Duration::from_micros(100), Duration::ZERO);
        }
    }
    (in_all, longest)
}

#[test]
fn jobs_in_place_leave_the_runtime_half_of_its_time_and_far_more_if_they_are_not_brief() {
    let (in_all, in_a_row) = waits_of_the_runtime(Duration::from_micros(500), true);
    assert!((490..=505).contains(&in_all.as_millis()) && in_a_row.as_millis() <= 3, "{in_all:?}, {in_a_row:?}");
    let (in_all, in_a_row) = waits_of_the_runtime(TICK, false);
    assert!(in_all.as_millis() <= 50 && in_a_row == TICK, "{in_all:?}, {in_a_row:?}");
}

#[test]
fn no_job_starts_in_place_for_a_controller_that_is_not_light_or_whose_jobs_wait() {
    let mut machine = Machine::new(2);
    let (heavy, waiting) = (Share::unique(), Share::unique());
    machine.lanes.spend(heavy, Duration::from_secs(1));
    machine.lanes.submit(waiting, (), machine.now);
    let starts = [heavy, waiting, Share::unique()].map(|share| machine.lanes.start_in_place(share, machine.now));
    assert_eq!(starts.map(|job| job.is_some()), [false, false, true]);
}

/// Runs a job of that length in place, if it may.
fn run_in_place(Machine { lanes, now, .. }: &mut Machine, share: Share, time: Duration, is_brief: bool) -> bool {
    let Some(job) = lanes.start_in_place(share, *now) else { return false };
    *now += time;
    lanes.held_runtime(time, is_brief, *now);
    lanes.spend(share, time);
    lanes.finish(job, *now);
    true
}

#[test]
fn a_controller_that_is_alone_stays_in_place_and_owes_the_runtime_a_turn_every_few_milliseconds() {
    let (mut machine, share, time) = (Machine::new(2), Share::unique(), Duration::from_micros(500));
    for _ in 0..200 {
        let in_a_row = (0..).take_while(|_| run_in_place(&mut machine, share, time, true)).count();
        assert!((1..=6).contains(&in_a_row), "{in_a_row}");
        assert!(machine.lanes.may_yield(share, machine.now));
        machine.lanes.yielded();
    }
    assert!(!machine.lanes.is_light(share));
}

#[test]
fn a_turn_of_the_runtime_is_not_enough_after_a_long_job_or_beside_another_controller() {
    let (mut machine, share, time) = (Machine::new(2), Share::unique(), Duration::from_micros(500));
    assert!(run_in_place(&mut machine, share, TICK, false) && !machine.lanes.may_yield(share, machine.now));

    machine.now += Duration::from_secs(1);
    assert!(run_in_place(&mut machine, Share::unique(), time, true));
    for (rest, may_yield) in [(1, false), (10, true)] {
        machine.now += Duration::from_secs(rest);
        while run_in_place(&mut machine, share, time, true) {}
        assert_eq!(machine.lanes.may_yield(share, machine.now), may_yield, "after {rest} s");
    }
}
