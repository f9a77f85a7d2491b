//! Runs policies on the runtime's blocking threads, on no more of them than keep the cores busy.
//!
//! Each thread that has run a policy holds a heap, a stack and a warm instance. Most calls take microseconds, so
//! more threads than cores only add memory and context switches. A slow call must still hold up no other.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

/// Task that takes longer runs on, but no longer counts against the cores.
const SLOW: Duration = Duration::from_millis(10);

/// A thread that took its work no longer ago than this will be free sooner than another would wake.
const BRIEF: Duration = Duration::from_micros(300);

type Task = Box<dyn FnOnce() + Send>;

pub struct Threads {
    cores: usize,
    line: Arc<Mutex<Line>>,
}

#[derive(Default)]
struct Line {
    waiting: VecDeque<(Task, oneshot::Sender<()>)>,
    /// Each thread at work, with when it last took some.
    threads: Vec<(u64, Instant)>,
    serial: u64,
}

impl Default for Threads {
    fn default() -> Self {
        Self::for_cores(std::thread::available_parallelism().map_or(2, usize::from).max(2))
    }
}

impl Threads {
    /// Past this many at once, calls wait their turn.
    pub const MOST: usize = 64;

    fn for_cores(cores: usize) -> Self {
        Self { cores, line: Arc::default() }
    }

    /// Returns once the work has ended or panicked. Task starts in the order of its arrival.
    pub async fn run(&self, work: Task) {
        let (done, mut ended) = oneshot::channel();
        self.line.lock().waiting.push_back((work, done));
        let mut patience = BRIEF;
        while self.staff() {
            if tokio::time::timeout(patience, &mut ended).await.is_ok() {
                return;
            }
            patience = SLOW;
        }
        _ = ended.await;
    }

    /// Starts a thread if one is called for, and says whether any work waits.
    fn staff(&self) -> bool {
        let (mut line, now) = (self.line.lock(), Instant::now());
        let busy_for_under = |time| line.threads.iter().filter(|(_, since)| now < *since + time).count();
        let waiting = line.waiting.len();
        if busy_for_under(BRIEF) < waiting && busy_for_under(SLOW) < self.cores && line.threads.len() < Self::MOST {
            line.serial += 1;
            let (shared, serial) = (self.line.clone(), line.serial);
            line.threads.push((serial, now));
            drop(line);
            tokio::task::spawn_blocking(move || work_off(&shared, serial));
        }
        waiting > 0
    }
}

/// A thread goes from one piece of work to the next, since waking it for each would cost as much as the work.
fn work_off(line: &Mutex<Line>, serial: u64) {
    loop {
        let mut line = line.lock();
        line.threads.retain(|(other, _)| *other != serial);
        let Some((work, done)) = line.waiting.pop_front() else { return };
        line.threads.push((serial, Instant::now()));
        drop(line);
        if !done.is_closed() {
            _ = catch_unwind(AssertUnwindSafe(work));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use futures::future::join_all;
    use tokio::sync::RwLock;

    use super::*;

    #[tokio::test]
    async fn work_that_blocks_or_panics_holds_up_no_other() {
        let (threads, all_started) = (Threads::for_cores(1), Arc::new(Barrier::new(4)));
        threads.run(Box::new(|| panic!("on purpose"))).await;
        let waits =
            [(); 4].map(|()| all_started.clone()).map(|barrier| threads.run(Box::new(move || _ = barrier.wait())));
        tokio::time::timeout(Duration::from_secs(180), join_all(waits)).await.expect("all four run at once");
        assert!(threads.line.lock().waiting.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn work_past_the_most_threads_waits_its_turn() {
        let (threads, gate) = (Threads::for_cores(4), Arc::new(RwLock::new(())));
        let blocked = |gate: Arc<RwLock<()>>| threads.run(Box::new(move || drop(gate.blocking_read())));
        let closed = gate.write().await;
        let mut all = join_all((0..2 * Threads::MOST).map(|_| blocked(gate.clone())));
        for _ in 0..2 * Threads::MOST {
            assert!(futures::poll!(&mut all).is_pending());
            tokio::time::advance(SLOW).await;
        }
        assert_eq!(threads.line.lock().threads.len(), Threads::MOST);
        drop(closed);
        all.await;
    }
}
