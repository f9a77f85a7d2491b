//! What a job sees of the scheduler, from anywhere on its thread.
//!
//! A function that returns `Abandoned` may park the thread, as may `give_way` and `attempt`. No lock may be held across
//! them. Most calls stay within what they were granted and end before their first checkpoint, and so take no lock here.

use std::cell::RefCell;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::budget::SMALL;
use super::clock::thread_time;
use super::job::{Job, Share};
use super::lanes::LONG;
use super::threads::{Evict, Idle, Kept, Scheduler};
use crate::model::{Failure, FailureKind};

/// The least time between two checkpoints that count.
const SLICE: Duration = Duration::from_millis(4);
/// A job that takes less processor time, and little memory, is brief. So is one of such steps that can end after any.
const BRIEF_JOB: Duration = Duration::from_millis(1);
/// A job that has taken this much leaves the runtime's thread at its next checkpoint.
const IN_PLACE: Duration = Duration::from_millis(2);
/// The least memory that is asked for at once.
const STEP: usize = 128 << 10;
/// A call that holds more returns what it has freed at each checkpoint.
const HUGE: usize = 64 << 20;

/// The call must end, to make room for another. `attempt` runs it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abandoned;

/// It only unwinds the call, and nobody is told of it.
impl From<Abandoned> for Failure {
    fn from(_: Abandoned) -> Self {
        Self::new(FailureKind::Unanswered, "the call made room for another")
    }
}

pub(super) type Work = Box<dyn FnOnce() + Send>;

/// Where a job runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    OwnThread,
    /// On the thread of a runtime, whose tasks wait meanwhile.
    Runtime,
    /// It began there, and the runtime has moved on.
    FormerRuntime,
}

struct Turn {
    scheduler: &'static Scheduler,
    job: Job,
    place: Place,
    /// The thread's processor time at the start.
    began: Duration,
    /// Whether a call has had more memory than a small one.
    was_large: bool,
    /// How often it has offered to end.
    steps: u32,
    /// The clock and the thread's processor time, at the last checkpoint.
    checked: (Instant, Duration),
    call: Call,
    /// Lasts over the attempts of one call.
    hands_over_much: bool,
}

#[derive(Default)]
struct Call {
    spent: Duration,
    used: usize,
    /// At least `used`.
    granted: usize,
    is_abandoned: bool,
}

thread_local! {
    static TURN: RefCell<Option<Turn>> = const { RefCell::new(None) };
}

fn with_turn<T>(work: impl FnOnce(&mut Turn) -> T) -> Option<T> {
    TURN.with_borrow_mut(|turn| turn.as_mut().map(work))
}

impl Scheduler {
    /// Runs the work on another thread, as that controller's. Returns once it has ended or panicked.
    pub async fn run(&'static self, share: Share, work: Work) {
        self.submit(share, Box::new(move |job| self.take_turn(job, Place::OwnThread, work).0)).await;
    }

    /// Returns the processor time that is not yet accounted for, and whether the job was brief.
    pub(super) fn take_turn(&'static self, job: Job, place: Place, work: Work) -> (Duration, bool) {
        struct End;
        impl Drop for End {
            fn drop(&mut self) {
                TURN.set(None);
            }
        }
        let (began, call) = (thread_time(), Call::default());
        let checked = (Instant::now(), began);
        let (was_large, steps, hands_over_much) = (false, 0, false);
        TURN.set(Some(Turn { scheduler: self, job, place, began, was_large, steps, checked, call, hands_over_much }));
        let _end = End;
        work();
        with_turn(Turn::end).expect("the turn lasts as long as its work")
    }
}

impl Turn {
    fn end(&mut self) -> (Duration, bool) {
        let time = thread_time();
        let spent = time.saturating_sub(self.began);
        if self.place == Place::Runtime {
            self.scheduler.held_runtime(spent, spent < IN_PLACE);
        }
        (time.saturating_sub(self.checked.1), spent < BRIEF_JOB * self.steps.max(1) && !self.was_large)
    }

    /// For a step that may wait, or after which the job goes on for long. No runtime is on this thread from then on.
    fn unhurried<T>(&mut self, step: impl FnOnce(&'static Scheduler, Job) -> T) -> T {
        let (scheduler, job) = (self.scheduler, self.job);
        match self.place {
            Place::OwnThread => return step(scheduler, job),
            Place::Runtime => scheduler.held_runtime(thread_time().saturating_sub(self.began), false),
            Place::FormerRuntime => {}
        }
        self.place = Place::FormerRuntime;
        // Afterwards Tokio takes the runtime back, unless another thread has it. A task that has run proves that one
        // does. That thread may be letting go of it just then, so each later step makes sure again.
        tokio::task::block_in_place(|| {
            let (ran, has_run) = mpsc::channel();
            tokio::spawn(async move { ran.send(()) });
            _ = has_run.recv();
            step(scheduler, job)
        })
    }

    /// Whether the job has kept a runtime's thread for so long.
    fn has_held_runtime(&self, time: Duration) -> bool {
        self.place == Place::Runtime && thread_time().saturating_sub(self.began) >= time
    }

    fn pause(&mut self, wants_slot: bool) -> Result<(), Abandoned> {
        let may_go_on = self.unhurried(|scheduler, job| scheduler.pause(job, SLICE, wants_slot));
        self.go_on_if(may_go_on)
    }

    fn note_grant(&mut self, bytes: usize) {
        self.call.granted += bytes;
        self.was_large |= self.call.granted > SMALL;
        if self.was_large && self.place == Place::Runtime {
            self.unhurried(|_, _| ());
        }
    }

    fn go_on_if(&mut self, may_go_on: bool) -> Result<(), Abandoned> {
        self.call.is_abandoned |= !may_go_on;
        if self.call.is_abandoned { Err(Abandoned) } else { Ok(()) }
    }

    fn checkpoint(&mut self) -> Result<(), Abandoned> {
        let is_due = match self.place {
            Place::Runtime => self.has_held_runtime(IN_PLACE),
            Place::OwnThread | Place::FormerRuntime => self.checked.0.elapsed() >= SLICE,
        };
        if self.call.is_abandoned || !is_due {
            return self.go_on_if(true);
        }
        let time = thread_time();
        let (spent, was_long) = (time.saturating_sub(self.checked.1), self.call.spent >= LONG);
        self.call.spent += spent;
        // The policy may grow beside what the host has freed of an answer.
        if self.call.granted > HUGE {
            self.give_back();
        }
        let has_become_long = !was_long && self.call.spent >= LONG;
        let may_go_on = self.unhurried(|scheduler, job| scheduler.checkpoint(job, spent, has_become_long));
        self.checked = (Instant::now(), time);
        self.go_on_if(may_go_on)
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Abandoned> {
        let lacking = (self.call.used + bytes).saturating_sub(self.call.granted);
        if lacking > 0 && !self.call.is_abandoned {
            let more = lacking.max(STEP);
            let is_granted = self.place != Place::OwnThread && self.scheduler.try_to_grow(self.job, more)
                || self.unhurried(|scheduler, job| scheduler.grow(job, more));
            self.go_on_if(is_granted)?;
            self.note_grant(more);
            self.checkpoint()?;
        }
        self.go_on_if(true)?;
        self.call.used += bytes;
        Ok(())
    }

    /// A small grant carries over, so that a batch of short calls asks only once.
    fn begin_call(&mut self) {
        let Call { spent, mut granted, is_abandoned, .. } = self.call;
        if granted > SMALL || spent >= LONG || is_abandoned {
            self.give_back();
            self.scheduler.end_call(self.job);
            granted = 0;
        }
        self.call = Call { granted, ..Call::default() };
        self.hands_over_much = false;
    }

    /// The allocator would keep what the call has freed, and the budget is about to give that to another.
    fn give_back(&self) {
        if self.call.granted > SMALL {
            mimalloc::collect(true);
        }
    }
}

/// Makes a call, and again as often as it is abandoned. Its result must own all that it has done.
pub fn attempt<T>(mut call: impl FnMut() -> T) -> T {
    with_turn(|turn| {
        // Between calls too, since a batch of short ones may never meet a tick.
        _ = turn.checkpoint();
        turn.begin_call();
    });
    loop {
        let result = call();
        if with_turn(|turn| turn.call.is_abandoned) != Some(true) {
            return result;
        }
        drop(result);
        with_turn(|turn| {
            // Whatever its size, since many threads may wait here for long, each with pages of its own.
            let granted = turn.unhurried(|scheduler, job| {
                mimalloc::collect(true);
                scheduler.run_again(job)
            });
            turn.call = Call::default();
            turn.note_grant(granted);
        });
    }
}

/// Lets other controllers have their turns. It costs a look at the clock where none is due.
pub fn checkpoint() -> Result<(), Abandoned> {
    with_turn(Turn::checkpoint).unwrap_or(Ok(()))
}

/// A checkpoint for work that cannot end early. An abandoned call learns so at its next one.
pub fn give_way() {
    _ = checkpoint();
}

/// Whether a job that can end early had better do so. Either it keeps a runtime's thread and is no longer brief, or it
/// is about to be parked, and would hold its thread and that one's heap meanwhile.
pub fn is_hurried() -> bool {
    let is_hurried = |turn: &mut Turn| {
        turn.steps += 1;
        turn.has_held_runtime(BRIEF_JOB)
            || turn.checked.0.elapsed() >= SLICE * 3 / 4 && turn.scheduler.do_others_wait(turn.job.share)
    };
    with_turn(is_hurried) == Some(true)
}

/// Counts memory that the call is about to take, until it is refunded or the call ends.
pub fn charge(bytes: usize) -> Result<(), Abandoned> {
    with_turn(|turn| turn.charge(bytes)).unwrap_or(Ok(()))
}

pub fn refund(bytes: usize) {
    with_turn(|turn| turn.call.used -= bytes);
}

/// Runs a policy, which may hand the host up to `most` bytes at once. `run` is told how many to allow.
///
/// Wasmtime copies them before the host learns their number, so they cannot be charged as they come. Few calls hand
/// over much, so the first attempt is allowed a little for nothing. If that is too little, the next pays for `most`.
pub fn with_room_to_hand_over<T>(most: usize, run: impl FnOnce(usize) -> Result<T, Failure>) -> Result<T, Failure> {
    if with_turn(|turn| turn.hands_over_much) == Some(false) {
        let result = run(SMALL);
        if result.as_ref().is_err_and(|failure| failure.kind == FailureKind::Oversized) {
            with_turn(|turn| (turn.hands_over_much, turn.call.is_abandoned) = (true, true));
        }
        return result;
    }
    charge(most)?;
    let result = run(most);
    refund(most);
    result
}

/// Ends the job's last call. What is still charged stays so for as long as the result lives, and the job must
/// charge no more.
pub fn keep_plan() -> Option<Kept> {
    with_turn(|turn| {
        turn.give_back();
        turn.scheduler.keep_plan(turn.job, std::mem::take(&mut turn.call).used)
    })
}

/// Moves an instance's charge from the call to the result. With `None` there is no room to keep the instance.
pub fn keep_idle(bytes: usize, place: &Arc<impl Evict + 'static>) -> Option<Idle> {
    let kept = with_turn(|turn| {
        let idle = turn.scheduler.keep_idle(turn.job, bytes, place)?;
        turn.call.used -= bytes;
        turn.call.granted -= bytes;
        Some(idle)
    });
    kept.unwrap_or_else(|| Some(Idle::default()))
}

/// Grants the call what an idle instance held, for it to charge.
pub fn take_over(idle: Idle) {
    with_turn(|turn| turn.note_grant(turn.scheduler.take_over(turn.job, idle)));
}

/// For a call that finds the pool of instances full, before it looks again.
pub fn wait_for_slot() -> Result<(), Abandoned> {
    with_turn(|turn| turn.pause(true)).unwrap_or_else(|| {
        std::thread::sleep(SLICE);
        Ok(())
    })
}

/// For a call that would rather wait for another's work. False if it is abandoned, or this thread has no job.
pub fn pause() -> bool {
    with_turn(|turn| turn.pause(false)) == Some(Ok(()))
}

/// For work on a plan that is being carried out. If that is large, the watches move to another thread meanwhile.
pub fn aside<T>(is_large: bool, work: impl FnOnce() -> T) -> T {
    if is_large { tokio::task::block_in_place(work) } else { work() }
}
