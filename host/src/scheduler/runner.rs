//! Runs a controller's brief jobs on the runtime's own thread, since to wake another costs more than they do.
//!
//! The invariant: the runtime's other tasks never wait long for that. A job starts in place only if its controller is
//! light, its last job was brief, and such jobs have had no more than half of the recent time. One that turns out long
//! or large, or has to wait, keeps the thread, and the runtime moves to another: see `Turn::unhurried`.
//!
//! A controller that has the host to itself need not be light, and where the runtime is owed time, its brief jobs wait
//! for one turn of the other tasks. So a flood of events stays on one core, and is read no faster than it is routed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::job::{Job, Share};
use super::threads::Scheduler;
use super::turn::{Place, Work};

/// One controller's way to the processor.
#[derive(Clone)]
pub struct Runner {
    scheduler: &'static Scheduler,
    share: Share,
    was_brief: Arc<AtomicBool>,
    /// Only the first in line yields, or one turn would pay for all that wait. `None` if no job may wait.
    line: Option<Arc<Mutex<()>>>,
}

impl Runner {
    pub fn new(scheduler: &'static Scheduler) -> Self {
        Self { scheduler, share: Share::unique(), was_brief: Arc::default(), line: Some(Arc::default()) }
    }

    /// For jobs that a client waits for. They take another thread rather than wait for this one.
    pub fn urgent(scheduler: &'static Scheduler) -> Self {
        Self { line: None, ..Self::new(scheduler) }
    }

    /// Returns once the work has ended or panicked.
    pub async fn run(&self, mut work: Work) {
        // Only such a runtime can move to another thread.
        if self.was_brief.load(Ordering::Relaxed) && Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread {
            // In a task of its own, or it would hold up whatever else its caller waits for, such as a deadline.
            let runner = self.clone();
            match AbortOnDropHandle::new(tokio::spawn(async move { runner.try_in_place(work).await })).await {
                Ok(Some(untouched)) => work = untouched,
                Ok(None) | Err(_) => return,
            }
        }
        let runner = self.clone();
        self.scheduler.submit(self.share, Box::new(move |job| runner.take_turn(job, Place::OwnThread, work))).await;
    }

    /// Hands the work back if it must go to another thread.
    async fn try_in_place(&self, work: Work) -> Option<Work> {
        if let Some(line) = &self.line {
            let _first = line.lock().await;
            self.scheduler.yield_for_place(self.share).await;
        }
        let Some(job) = self.scheduler.start_in_place(self.share) else { return Some(work) };
        self.scheduler.run_in_place(job, || self.take_turn(job, Place::Runtime, work));
        None
    }

    fn take_turn(&self, job: Job, place: Place, work: Work) -> Duration {
        let (spent, was_brief) = self.scheduler.take_turn(job, place, work);
        self.was_brief.store(was_brief, Ordering::Relaxed);
        spent
    }
}
