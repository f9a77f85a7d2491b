//! Jobs that start on the runtime's thread, and what becomes of its other tasks.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use futures::future::{join, join_all};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::MIB;
use crate::scheduler::{
    Runner, Scheduler, attempt, charge, give_way, is_hurried, keep_plan, thread_time, wait_for_slot,
};

const PATIENCE: Duration = Duration::from_secs(180);

/// Runs the test as a task on a runtime with one thread, as the host has it.
fn on_one_thread<F: Future + Send + 'static>(test: impl FnOnce(&'static Scheduler) -> F) {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let scheduler = Box::leak(Box::new(Scheduler::new(2)));
    scheduler.set_call_memory(Some(32 * MIB));
    let (test, (end, ended)) = (test(scheduler), mpsc::channel());
    runtime.spawn(async move {
        test.await;
        end.send(())
    });
    let result = ended.recv_timeout(PATIENCE);
    runtime.shutdown_background();
    result.expect("the test ends, and without a panic");
}

/// Runs the work only if its job starts on the runtime's thread, and says whether it did.
async fn try_in_place(runner: &Runner, work: impl FnOnce() + Send + 'static) -> bool {
    let (ours, was_in_place) = (thread::current().id(), Arc::new(AtomicBool::new(false)));
    let noted = was_in_place.clone();
    let work = move || {
        if thread::current().id() == ours {
            noted.store(true, SeqCst);
            work();
        }
    };
    runner.run(Box::new(work)).await;
    was_in_place.load(SeqCst)
}

async fn in_place(runner: &Runner, work: impl FnOnce() + Clone + Send + 'static) {
    while !try_in_place(runner, work.clone()).await {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

fn spin(time: Duration) {
    let started = thread_time();
    while thread_time() < started + time {}
}

/// Repeats the step until a task that it has spawned has run.
fn until_a_task_has_run(step: impl Fn()) {
    let task = tokio::spawn(async {});
    while !task.is_finished() {
        step();
    }
}

#[test]
fn a_first_job_gets_a_thread_and_so_does_one_after_a_job_that_was_not_brief() {
    on_one_thread(async |scheduler| {
        let runner = Runner::new(scheduler);
        assert!(!try_in_place(&runner, || ()).await);
        in_place(&runner, || attempt(|| charge(5 * MIB)).unwrap()).await;
        assert!(!try_in_place(&runner, || ()).await);
    });
}

#[test]
fn a_long_job_of_brief_steps_counts_as_brief() {
    on_one_thread(async |scheduler| {
        let batch = || {
            let started = thread_time();
            while thread_time() < started + Duration::from_millis(2) {
                is_hurried();
            }
        };
        loop {
            let runner = Runner::new(scheduler);
            runner.run(Box::new(batch)).await;
            if try_in_place(&runner, || ()).await {
                break;
            }
        }
    });
}

#[test]
fn a_flood_of_jobs_in_place_leaves_other_tasks_their_turns() {
    on_one_thread(async |scheduler| {
        let (runner, timer) = (Runner::new(scheduler), tokio::spawn(tokio::time::sleep(Duration::from_millis(50))));
        let job = || spin(Duration::from_micros(300));
        // Beside another controller they would have moved to a thread after 2 ms.
        let mut in_a_row = 0;
        while in_a_row < 50 || !timer.is_finished() {
            in_a_row = if try_in_place(&runner, job).await { in_a_row + 1 } else { 0 };
        }
    });
}

#[test]
fn however_many_jobs_wait_only_a_few_run_between_two_turns_of_another_task() {
    on_one_thread(async |scheduler| {
        let (runner, done) = (Runner::new(scheduler), Arc::new(AtomicUsize::new(0)));
        let workers = Vec::from_iter((0..40).map(|_| {
            let (runner, done) = (runner.clone(), done.clone());
            AbortOnDropHandle::new(tokio::spawn(async move {
                loop {
                    let done = done.clone();
                    let job = move || {
                        spin(Duration::from_micros(600));
                        done.fetch_add(1, SeqCst);
                    };
                    try_in_place(&runner, job).await;
                }
            }))
        }));
        // On a busy machine the time for which the thread is off the processor passes for such a turn.
        let mut good_turns = 0;
        while good_turns < 10 {
            let before = done.load(SeqCst);
            tokio::task::yield_now().await;
            match done.load(SeqCst) - before {
                0 => {}
                1..=6 => good_turns += 1,
                _ => good_turns = 0,
            }
        }
        drop(workers);
    });
}

#[test]
fn a_job_in_place_that_spins_waits_or_takes_much_memory_holds_up_no_task() {
    on_one_thread(async |scheduler| {
        let runner = Runner::new(scheduler);
        in_place(&runner, || until_a_task_has_run(give_way)).await;
        in_place(&runner, || until_a_task_has_run(|| wait_for_slot().unwrap())).await;
        let large = || {
            attempt(|| charge(5 * MIB)).unwrap();
            until_a_task_has_run(thread::yield_now);
        };
        in_place(&runner, large).await;
    });
}

#[test]
fn a_job_in_place_can_wait_for_memory_that_only_a_task_gives_back() {
    on_one_thread(async |scheduler| {
        let (keep, kept) = oneshot::channel();
        let plan = move || _ = attempt(|| charge(27 * MIB)).map(|()| keep.send(keep_plan()));
        Runner::new(scheduler).run(Box::new(plan)).await;
        let plan = kept.await.unwrap();
        let carry_out = async {
            while scheduler.usage().waiting == 0 {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            drop(plan);
        };
        join(in_place(&Runner::new(scheduler), || attempt(|| charge(20 * MIB)).unwrap()), carry_out).await;
        assert_eq!(scheduler.usage().used_bytes, 0);
    });
}

#[test]
fn a_job_in_place_that_panics_gives_back_its_memory_and_its_lane() {
    on_one_thread(async |scheduler| {
        let runner = Runner::new(scheduler);
        for _ in 0..20 {
            in_place(&runner, || attempt(|| assert!(charge(MIB).is_err(), "on purpose"))).await;
            assert_eq!(scheduler.usage().used_bytes, 0);
        }
    });
}

#[test]
fn a_long_job_is_told_to_end_only_while_another_controller_waits() {
    on_one_thread(async |scheduler| {
        let is_done = Arc::new(AtomicBool::new(false));
        let alone = || {
            let started = thread_time();
            while thread_time() - started < Duration::from_millis(20) {
                assert!(!is_hurried());
                give_way();
            }
        };
        let (end, ended) = oneshot::channel();
        Runner::new(scheduler)
            .run(Box::new(move || {
                alone();
                _ = end.send(());
            }))
            .await;
        ended.await.expect("a job that is alone is not hurried");

        let crowd = (0..3).map(|_| {
            let is_done = is_done.clone();
            let work = move || {
                while !is_done.fetch_or(is_hurried(), SeqCst) {
                    give_way();
                }
            };
            async move { Runner::new(scheduler).run(Box::new(work)).await }
        });
        join_all(crowd).await;
    });
}
