//! Whose work runs next: start-time fair queuing by controller, on processor time.
//!
//! A controller that uses less than its share is *light*. Its jobs start at once, in the fast lane. All other work
//! takes turns in the slow lane, where the controller that has spent the least goes first. That lane leaves a core
//! free, for light controllers and for the thread of the watches.
//!
//! The invariant: a job that waits is passed only by controllers that have spent less than its own, and by earlier
//! jobs of its own. Nobody saves up more than `LEAD`, so every wait ends.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::job::{Job, Share};

/// A parked job keeps its thread, so threads grow with the controllers that are slow at one time.
pub const MOST_THREADS: usize = 1024;
/// Up to this many in all, each controller may have a second thread, for the keys beside a slow one.
const CROWD: usize = 256;
/// A call that has used this much is long. It leaves the fast lane, however light its controller is.
pub const LONG: Duration = Duration::from_millis(10);
/// What a controller at rest saves up. It is light while it has more than half of that.
const LEAD: Duration = Duration::from_millis(20);
/// A job in the slow lane that passes no checkpoint for this long is taken for blocked, and holds up no other.
pub const STUCK: Duration = Duration::from_millis(250);
/// A thread that took its job no longer ago than this will be free sooner than another would wake.
pub const BRIEF: Duration = Duration::from_micros(300);
/// A controller that has met no other for this long may use every core.
const ALONE: Duration = Duration::from_secs(10);
/// The most that jobs in place may run in a row. A job that has started is not stopped for it.
const IN_A_ROW: Duration = Duration::from_millis(2);
/// The runtime gets this many times as long to itself as it has waited for a job that was not brief.
const AMENDS: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lane {
    Fast,
    Slow,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Next<W> {
    Start(Job, W),
    Resume(Job),
}

pub struct Lanes<W> {
    cores: usize,
    accounts: BTreeMap<Share, Account<W>>,
    running: Vec<Running>,
    threads: usize,
    /// What a controller has spent that always has work. It also moves while nothing runs.
    clock: Duration,
    idle_since: Option<Instant>,
    last_met: Option<Instant>,
    /// No job starts in place until then.
    runtime_owed_until: Option<Instant>,
    /// The part of that which is for a job that was not brief.
    amends_until: Option<Instant>,
    /// The controller of the latest job, and when one of another last arrived.
    latest: Option<(Share, Option<Instant>)>,
    serial: u64,
}

struct Account<W> {
    spent: Duration,
    fresh: VecDeque<(u64, W)>,
    /// Each with its place among the fresh ones.
    parked: VecDeque<(u64, Job)>,
    threads: usize,
}

struct Running {
    job: Job,
    lane: Lane,
    since: Instant,
}

impl<W> Account<W> {
    fn is_busy(&self) -> bool {
        self.threads > 0 || !self.fresh.is_empty()
    }

    fn is_light(&self, clock: Duration) -> bool {
        self.spent + LEAD / 2 < clock
    }
}

impl<W> Lanes<W> {
    pub fn new(cores: usize) -> Self {
        Self {
            cores,
            accounts: BTreeMap::new(),
            running: Vec::new(),
            threads: 0,
            clock: LEAD,
            idle_since: None,
            last_met: None,
            runtime_owed_until: None,
            amends_until: None,
            latest: None,
            serial: 0,
        }
    }

    pub fn submit(&mut self, share: Share, work: W, now: Instant) -> Job {
        let job = self.arrive(share, now);
        self.account(share).fresh.push_back((job.serial, work));
        job
    }

    /// A job that runs from now on, on the runtime's thread. `None` unless the fast lane would start it at once, or
    /// the controller has the host to itself.
    pub fn start_in_place(&mut self, share: Share, now: Instant) -> Option<Job> {
        if self.runtime_owed_until.is_some_and(|until| now < until) {
            return None;
        }
        let job = self.arrive(share, now);
        self.account(share);
        let account = &self.accounts[&share];
        let is_first = account.is_light(self.clock) || self.is_alone(share, now);
        let is_next = is_first && account.fresh.is_empty() && self.has_thread_for(account);
        if !is_next || self.taken(Lane::Fast, LONG, now) >= self.cores {
            return None;
        }
        self.account(share).threads += 1;
        self.threads += 1;
        self.running.push(Running { job, lane: Lane::Fast, since: now });
        self.idle_since = None;
        Some(job)
    }

    /// A job has kept the runtime's thread for so long, until now. The runtime gets at least as long to itself.
    pub fn held_runtime(&mut self, time: Duration, was_brief: bool, now: Instant) {
        let saved_since = now.checked_sub(time + IN_A_ROW).unwrap_or(now);
        let from = self.runtime_owed_until.map_or(saved_since, |until| until.max(saved_since));
        self.runtime_owed_until = Some(from + time + if was_brief { time } else { AMENDS * time });
        if !was_brief {
            self.amends_until = self.runtime_owed_until;
        }
    }

    /// Whether the controller's next brief job could start in place after one turn of the runtime's other tasks.
    pub fn may_yield(&self, share: Share, now: Instant) -> bool {
        let is_owed = |until: Option<Instant>| until.is_some_and(|until| now < until);
        is_owed(self.runtime_owed_until) && !is_owed(self.amends_until) && self.is_alone(share, now)
    }

    /// The runtime's other tasks have had that turn.
    pub fn yielded(&mut self) {
        self.runtime_owed_until = self.amends_until;
    }

    fn is_alone(&self, share: Share, now: Instant) -> bool {
        self.latest.is_some_and(|(latest, other)| latest == share && other.is_none_or(|other| other + ALONE <= now))
            && self.accounts.iter().all(|(other, account)| *other == share || !account.is_busy())
    }

    fn taken(&self, lane: Lane, patience: Duration, now: Instant) -> usize {
        self.running.iter().filter(|running| running.lane == lane && now < running.since + patience).count()
    }

    fn arrive(&mut self, share: Share, now: Instant) -> Job {
        if let Some(since) = &mut self.idle_since {
            self.clock += now.saturating_duration_since(std::mem::replace(since, now));
        }
        let clock = self.clock;
        self.accounts.retain(|other, account| *other == share || account.is_busy() || account.spent + LEAD > clock);
        if self.accounts.iter().any(|(other, account)| *other != share && account.is_busy()) {
            self.last_met = Some(now);
        }
        let other = self.latest.and_then(|(latest, other)| if latest == share { other } else { Some(now) });
        self.latest = Some((share, other));
        self.serial += 1;
        Job { share, serial: self.serial }
    }

    /// Whether the controller's one waiting job is better left to a thread that is about to be free.
    pub fn is_served_soon(&self, share: Share, now: Instant) -> bool {
        let is_brief = |running: &&Running| running.job.share == share && now < running.since + BRIEF;
        self.accounts.get(&share).is_some_and(|own| own.fresh.len() <= self.running.iter().filter(is_brief).count())
    }

    pub fn do_others_wait(&self, share: Share) -> bool {
        let waits = |account: &Account<W>| !account.fresh.is_empty() || !account.parked.is_empty();
        self.accounts.iter().any(|(other, account)| *other != share && waits(account))
    }

    pub fn has_started(&self, job: Job) -> bool {
        let first = self.accounts.get(&job.share).and_then(|account| account.fresh.front());
        first.is_none_or(|(serial, _)| *serial > job.serial)
    }

    pub fn is_running(&self, job: Job) -> bool {
        self.running.iter().any(|running| running.job == job)
    }

    pub fn is_light(&self, share: Share) -> bool {
        self.accounts.get(&share).is_none_or(|account| account.is_light(self.clock))
    }

    pub fn may_stay_fast(&self, job: Job) -> bool {
        self.is_light(job.share) && self.running.iter().any(|running| running.job == job && running.lane == Lane::Fast)
    }

    pub fn spend(&mut self, share: Share, time: Duration) {
        self.account(share).spent += time;
    }

    /// The job neither runs nor waits for a turn, until it is parked.
    pub fn leave(&mut self, job: Job, now: Instant) {
        self.running.retain(|running| running.job != job);
        self.account(job.share).parked.retain(|(_, parked)| *parked != job);
        if self.running.is_empty() {
            self.idle_since.get_or_insert(now);
        }
    }

    /// The job waits for its next turn in the slow lane.
    pub fn park(&mut self, job: Job, now: Instant) {
        self.leave(job, now);
        self.serial += 1;
        let place = self.serial;
        self.account(job.share).parked.push_back((place, job));
    }

    pub fn finish(&mut self, job: Job, now: Instant) {
        self.leave(job, now);
        self.threads -= 1;
        self.account(job.share).threads -= 1;
    }

    /// A job that may run now, and from here on counts as running.
    pub fn next(&mut self, now: Instant) -> Option<Next<W>> {
        let has_met = self.last_met.is_some_and(|met| now < met + ALONE);
        let is_slow_free = self.taken(Lane::Slow, STUCK, now) < (self.cores - usize::from(has_met)).max(1);
        let is_fast_free = self.taken(Lane::Fast, LONG, now) < self.cores;

        let choices = self.accounts.iter().filter_map(|(share, account)| {
            let fresh = account.fresh.front().filter(|_| self.has_thread_for(account)).map(|(place, _)| *place);
            let parked = account.parked.front().map(|(place, _)| *place);
            let (lane, starts) = match (fresh, parked) {
                (Some(_), _) if is_fast_free && account.is_light(self.clock) => (Lane::Fast, true),
                (Some(fresh), _) if is_slow_free => (Lane::Slow, parked.is_none_or(|parked| fresh < parked)),
                (None, Some(_)) if is_slow_free => (Lane::Slow, false),
                _ => return None,
            };
            Some((account.spent, *share, lane, starts))
        });
        let (spent, share, lane, starts) = choices.min_by_key(|(spent, ..)| *spent)?;

        let account = self.accounts.get_mut(&share)?;
        let next = if starts {
            let (serial, work) = account.fresh.pop_front()?;
            account.threads += 1;
            self.threads += 1;
            Next::Start(Job { share, serial }, work)
        } else {
            Next::Resume(account.parked.pop_front()?.1)
        };
        let (Next::Start(job, _) | Next::Resume(job)) = next;
        self.running.push(Running { job, lane, since: now });
        self.idle_since = None;
        if lane == Lane::Slow {
            self.clock = self.clock.max(spent);
        }
        Some(next)
    }

    /// Beyond two each, controllers draw on common threads, and none on more than half of them.
    fn has_thread_for(&self, account: &Account<W>) -> bool {
        let common = (2 * self.cores).clamp(32, 64);
        match account.threads {
            0 => self.threads < MOST_THREADS,
            1 => self.threads < CROWD,
            own => own < common / 2 && self.threads < common,
        }
    }

    fn account(&mut self, share: Share) -> &mut Account<W> {
        let least = self.clock - LEAD;
        let new = || Account { spent: least, fresh: VecDeque::new(), parked: VecDeque::new(), threads: 0 };
        let account = self.accounts.entry(share).or_insert_with(new);
        account.spent = account.spent.max(least);
        account
    }
}
