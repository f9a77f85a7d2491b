//! Runs policies on the runtime's blocking threads, on no more of them than keep the cores busy.
//!
//! Each thread that has run a policy holds a heap, a stack and a warm instance. Most calls take microseconds, so
//! more threads than cores only add memory and context switches. A slow call must still hold up no other.

use std::time::Duration;

use tokio::sync::Semaphore;

/// Work that takes longer runs on, but no longer counts against the cores.
const SLOW: Duration = Duration::from_millis(10);

pub struct Threads {
    cores: Semaphore,
}

impl Default for Threads {
    fn default() -> Self {
        Self::for_cores(std::thread::available_parallelism().map_or(2, usize::from).max(2))
    }
}

impl Threads {
    fn for_cores(cores: usize) -> Self {
        Self { cores: Semaphore::new(cores) }
    }

    /// Returns once the work has ended or panicked. Work starts in the order of its arrival.
    pub async fn run(&self, work: impl FnOnce() + Send + 'static) {
        let core = self.cores.acquire().await;
        let mut running = tokio::task::spawn_blocking(work);
        if tokio::time::timeout(SLOW, &mut running).await.is_err() {
            drop(core);
            _ = running.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};

    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn work_that_blocks_or_panics_holds_up_no_other() {
        let (threads, all_started) = (Threads::for_cores(1), Arc::new(Barrier::new(4)));
        threads.run(|| panic!("on purpose")).await;
        let waits = [(); 4].map(|()| all_started.clone()).map(|barrier| threads.run(move || _ = barrier.wait()));
        tokio::time::timeout(Duration::from_secs(180), join_all(waits)).await.expect("all four run at once");
        assert_eq!(threads.cores.available_permits(), 1);
    }
}
