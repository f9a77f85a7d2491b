//! Starts, parks and wakes threads as `lanes` and `budget` decide.
//!
//! Each thread that has run a policy holds a heap and a stack. Most calls take microseconds, so more running threads
//! than cores only add memory and context switches.
//!
//! One lock covers all state, and the thread of the watches takes it too. So nothing is started, dropped or waited for
//! under it. A job that waits for memory has left its lane, and a parked job that is abandoned is woken without a turn.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::budget::{Amount, Answer, Budget, RESERVE};
use super::job::{Job, Share};
use super::lanes::{BRIEF, LONG, Lanes, Next, STUCK};

const DEFAULT_MEMORY: usize = 128 << 20;
/// To free this much takes long enough to delay the watches, and is worth handing back to the system at once.
const LARGE: usize = 2 << 20;

pub static SCHEDULER: LazyLock<Scheduler> =
    LazyLock::new(|| Scheduler::new(thread::available_parallelism().map_or(2, usize::from).max(2)));

/// Returns the processor time that it has not yet accounted for.
pub type Task = Box<dyn FnOnce(Job) -> Duration + Send>;
type Work = (Task, oneshot::Sender<()>);
type Locked<'a> = MutexGuard<'a, State>;

/// Where idle instances are kept.
pub trait Evict: Send + Sync {
    /// Discards one, if there is one.
    fn evict(&self);
}

pub struct Scheduler(Mutex<State>);

struct State {
    lanes: Lanes<Work>,
    budget: Budget,
    sleepers: Vec<(Job, Thread)>,
    instances: Option<Weak<dyn Evict>>,
    /// `--call-memory`.
    chosen_size: Option<usize>,
    /// The `limits.memory` of each loaded policy.
    limits: Vec<usize>,
    reruns: u64,
}

/// For metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub budget_bytes: usize,
    pub used_bytes: usize,
    pub waiting: usize,
    pub reruns: u64,
}

impl State {
    fn wake(&mut self, job: Job) {
        if let Some((_, thread)) = self.sleepers.iter().find(|(sleeper, _)| *sleeper == job) {
            thread.unpark();
        }
    }

    fn change_budget<T>(&mut self, change: impl FnOnce(&mut Budget) -> T) -> T {
        let result = change(&mut self.budget);
        while let Some(job) = self.budget.woken.pop() {
            self.wake(job);
        }
        result
    }

    fn finish(&mut self, job: Job, spent: Duration) {
        self.lanes.spend(job.share, spent);
        self.lanes.finish(job, Instant::now());
        self.change_budget(|budget| budget.end(job));
    }

    fn call_memory(&self) -> usize {
        self.chosen_size.unwrap_or_else(|| self.limits.iter().copied().fold(DEFAULT_MEMORY, usize::max))
    }

    fn resize(&mut self) {
        let size = less_reserve(self.call_memory());
        self.change_budget(|budget| budget.resize(size));
    }
}

/// The reserve for small calls is a part of `--call-memory`. A small budget cannot spare all of it.
fn less_reserve(call_memory: usize) -> usize {
    call_memory - RESERVE.min(call_memory / 8)
}

impl Scheduler {
    pub fn new(cores: usize) -> Self {
        Self(Mutex::new(State {
            lanes: Lanes::new(cores),
            budget: Budget::new(less_reserve(DEFAULT_MEMORY)),
            sleepers: Vec::new(),
            instances: None,
            chosen_size: None,
            limits: Vec::new(),
            reruns: 0,
        }))
    }

    /// `None` follows the loaded policies' limits.
    pub fn set_call_memory(&self, bytes: Option<usize>) {
        let mut state = self.0.lock();
        state.chosen_size = bytes;
        state.resize();
    }

    /// Notes a policy's `limits.memory`, for as long as the result lives.
    pub fn note_limit(&'static self, bytes: usize) -> Limit {
        let mut state = self.0.lock();
        state.limits.push(bytes);
        state.resize();
        Limit { scheduler: self, bytes }
    }

    pub fn usage(&self) -> Usage {
        let state = self.0.lock();
        let State { budget, reruns, .. } = &*state;
        Usage {
            budget_bytes: state.call_memory(),
            used_bytes: budget.used(),
            waiting: budget.waiting(),
            reruns: *reruns,
        }
    }

    /// Returns once the task has ended or panicked.
    pub(super) async fn submit(&'static self, share: Share, task: Task) {
        let (done, mut ended) = oneshot::channel();
        let (job, is_served_soon) = {
            let (mut state, now) = (self.0.lock(), Instant::now());
            (state.lanes.submit(share, (task, done), now), state.lanes.is_served_soon(share, now))
        };
        // Whoever ends or parks passes the turn on. This only makes up for those who do neither in time.
        let mut patience = BRIEF;
        let mut has_started = !is_served_soon && self.try_to_start(job);
        while !has_started {
            if tokio::time::timeout(patience, &mut ended).await.is_ok() {
                return;
            }
            patience = (4 * patience).clamp(LONG, 4 * STUCK);
            has_started = self.try_to_start(job);
        }
        _ = ended.await;
    }

    /// The caller must pass the job to `run_in_place`.
    pub(super) fn start_in_place(&self, share: Share) -> Option<Job> {
        self.0.lock().lanes.start_in_place(share, Instant::now())
    }

    /// Lets the runtime's other tasks have a turn, if that spares the next job a thread.
    pub(super) async fn yield_for_place(&self, share: Share) {
        if self.0.lock().lanes.may_yield(share, Instant::now()) {
            tokio::task::yield_now().await;
            self.0.lock().lanes.yielded();
        }
    }

    pub(super) fn run_in_place(&'static self, job: Job, task: impl FnOnce() -> Duration) {
        let spent = catch_unwind(AssertUnwindSafe(task)).unwrap_or(Duration::ZERO);
        let mut state = self.0.lock();
        state.finish(job, spent);
        self.dispatch(&mut state);
    }

    pub(super) fn do_others_wait(&self, share: Share) -> bool {
        self.0.lock().lanes.do_others_wait(share)
    }

    pub(super) fn held_runtime(&self, time: Duration, was_brief: bool) {
        self.0.lock().lanes.held_runtime(time, was_brief, Instant::now());
    }

    fn try_to_start(&'static self, job: Job) -> bool {
        let mut state = self.0.lock();
        self.dispatch(&mut state);
        state.lanes.has_started(job)
    }

    /// Fills the lanes. It lets go of the lock meanwhile.
    fn dispatch(&'static self, state: &mut Locked<'_>) {
        while let Some((job, work)) = Self::next_start(state) {
            MutexGuard::unlocked(state, || drop(tokio::task::spawn_blocking(move || self.work_off(job, work))));
        }
    }

    /// Resumes parked jobs until a new one is next.
    fn next_start(state: &mut State) -> Option<(Job, Work)> {
        loop {
            match state.lanes.next(Instant::now())? {
                Next::Start(job, work) => return Some((job, work)),
                Next::Resume(job) => state.wake(job),
            }
        }
    }

    /// A thread goes from one job to the next, since waking it for each would cost as much as the job.
    fn work_off(&'static self, job: Job, work: Work) {
        let mut next = Some((job, work));
        while let Some((job, (task, done))) = next {
            let run = AssertUnwindSafe(|| if done.is_closed() { Duration::ZERO } else { task(job) });
            let spent = catch_unwind(run).unwrap_or(Duration::ZERO);
            let mut state = self.0.lock();
            state.finish(job, spent);
            next = Self::next_start(&mut state);
            self.dispatch(&mut state);
            drop(state);
            drop(done);
        }
    }

    fn sleep_while(&'static self, state: &mut Locked<'_>, job: Job, holds: impl Fn(&State) -> bool) {
        loop {
            self.dispatch(state);
            if !holds(state) {
                return;
            }
            state.sleepers.push((job, thread::current()));
            MutexGuard::unlocked(state, || thread::park_timeout(STUCK));
            state.sleepers.retain(|(sleeper, _)| *sleeper != job);
        }
    }

    /// False if the call is abandoned. It then goes on at once, to give its memory back.
    fn wait_for_turn(&'static self, state: &mut Locked<'_>, job: Job) -> bool {
        state.lanes.park(job, Instant::now());
        self.sleep_while(state, job, |state| !state.lanes.is_running(job) && !state.budget.is_abandoned(job));
        if !state.lanes.is_running(job) {
            state.lanes.leave(job, Instant::now());
        }
        !state.budget.is_abandoned(job)
    }

    fn wait_for_memory(&'static self, state: &mut Locked<'_>, job: Job) {
        state.lanes.leave(job, Instant::now());
        self.sleep_while(state, job, |state| state.budget.is_waiting(job));
    }

    /// Accounts for processor time, and lets others have their turns. False if the call is abandoned.
    pub(super) fn checkpoint(&'static self, job: Job, spent: Duration, has_become_long: bool) -> bool {
        let mut state = self.0.lock();
        state.lanes.spend(job.share, spent);
        if has_become_long {
            state.change_budget(|budget| budget.age(job));
        } else if state.lanes.may_stay_fast(job) {
            return !state.budget.is_abandoned(job);
        }
        self.wait_for_turn(&mut state, job)
    }

    /// False unless the memory is granted at once. `grow` must then ask again.
    pub(super) fn try_to_grow(&self, job: Job, bytes: usize) -> bool {
        let mut state = self.0.lock();
        let is_light = state.lanes.is_light(job.share);
        state.change_budget(|budget| budget.ask(job, bytes, is_light)) == Answer::Granted
    }

    /// False if the call is abandoned.
    pub(super) fn grow(&'static self, job: Job, bytes: usize) -> bool {
        let (mut state, mut has_waited) = (self.0.lock(), false);
        loop {
            let is_light = state.lanes.is_light(job.share);
            match state.change_budget(|budget| budget.ask(job, bytes, is_light)) {
                Answer::Granted => return !has_waited || self.wait_for_turn(&mut state, job),
                Answer::Abandon => return false,
                Answer::Wait => {
                    has_waited = true;
                    self.wait_for_memory(&mut state, job);
                }
                Answer::Evict => {
                    let instances = state.instances.clone();
                    MutexGuard::unlocked(&mut state, || {
                        if let Some(instances) = instances.as_ref().and_then(Weak::upgrade) {
                            instances.evict();
                        }
                        // The only one may be on its way between a call and its place.
                        thread::yield_now();
                    });
                }
            }
        }
    }

    /// Waits until an abandoned call may run again, and returns the memory that it starts with.
    pub(super) fn run_again(&'static self, job: Job) -> usize {
        let mut state = self.0.lock();
        state.reruns += 1;
        loop {
            let is_light = state.lanes.is_light(job.share);
            state.change_budget(|budget| budget.run_again(job, is_light));
            self.wait_for_memory(&mut state, job);
            if self.wait_for_turn(&mut state, job) {
                return state.budget.held_by(job);
            }
        }
    }

    /// Steps out of the lane for `pause`. False if the call is abandoned.
    pub(super) fn pause(&'static self, job: Job, pause: Duration, wants_slot: bool) -> bool {
        let mut state = self.0.lock();
        if wants_slot && state.lanes.is_light(job.share) {
            state.change_budget(Budget::displace);
        }
        state.lanes.leave(job, Instant::now());
        self.dispatch(&mut state);
        MutexGuard::unlocked(&mut state, || thread::sleep(pause));
        self.wait_for_turn(&mut state, job)
    }

    pub(super) fn end_call(&self, job: Job) {
        self.0.lock().change_budget(|budget| budget.end(job));
    }

    pub(super) fn keep_plan(&'static self, job: Job, bytes: usize) -> Kept {
        let amount = self.0.lock().change_budget(|budget| budget.keep_plan(job, bytes));
        Kept { scheduler: self, share: job.share, amount }
    }

    pub(super) fn keep_idle(&'static self, job: Job, bytes: usize, place: &Arc<impl Evict + 'static>) -> Option<Idle> {
        let mut state = self.0.lock();
        state.instances.get_or_insert_with(|| Arc::downgrade(place) as _);
        state.budget.keep_idle(job, bytes).then(|| Idle(Some((self, bytes))))
    }

    /// Returns how much the job has gained.
    pub(super) fn take_over(&self, job: Job, mut idle: Idle) -> usize {
        let Some((_, bytes)) = idle.0.take() else { return 0 };
        self.0.lock().budget.take_over(job, bytes);
        bytes
    }
}

/// The memory of a plan that is being carried out, and of the reads that it came from.
pub struct Kept {
    scheduler: &'static Scheduler,
    share: Share,
    amount: Amount,
}

impl Kept {
    pub fn is_large(&self) -> bool {
        self.amount.total() > LARGE
    }
}

impl fmt::Debug for Kept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.amount.fmt(f)
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        if self.is_large() {
            mimalloc::collect(true);
        }
        self.scheduler.0.lock().change_budget(|budget| budget.drop_plan(self.share, self.amount));
    }
}

/// The memory of an instance between two calls.
#[derive(Default)]
pub struct Idle(Option<(&'static Scheduler, usize)>);

impl Drop for Idle {
    fn drop(&mut self) {
        if let Some((scheduler, bytes)) = self.0 {
            scheduler.0.lock().change_budget(|budget| budget.drop_idle(bytes));
        }
    }
}

pub struct Limit {
    scheduler: &'static Scheduler,
    bytes: usize,
}

impl Drop for Limit {
    fn drop(&mut self) {
        let mut state = self.scheduler.0.lock();
        if let Some(index) = state.limits.iter().position(|bytes| *bytes == self.bytes) {
            state.limits.swap_remove(index);
        }
        state.resize();
    }
}
