//! A thread's processor time, at the price of a look at the wall clock.
//!
//! Only a system call tells it, and that costs a tenth of a short policy call. So soon after one, the thread is taken
//! to have run all the while. The invariant: a reading never goes back, and is never more than `FRESH` too high.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

const FRESH: Duration = Duration::from_micros(250);

#[derive(Clone, Copy)]
struct Reading {
    /// When the kernel was last asked, and what it said.
    asked: Instant,
    exact: Duration,
    told: Duration,
}

thread_local! {
    static LAST: Cell<Option<Reading>> = const { Cell::new(None) };
}

pub fn thread_time() -> Duration {
    let reading = next(LAST.get(), Instant::now(), || {
        Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).expect("a thread's processor time is not negative")
    });
    LAST.set(Some(reading));
    reading.told
}

fn next(last: Option<Reading>, now: Instant, ask: impl FnOnce() -> Duration) -> Reading {
    let (asked, exact) = match last {
        Some(last) if now < last.asked + FRESH => (last.asked, last.exact),
        _ => (now, ask()),
    };
    let estimate = exact + now.saturating_duration_since(asked);
    Reading { asked, exact, told: last.map_or(estimate, |last| last.told.max(estimate)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_mostly_sleeps_is_never_told_much_more_than_it_has_spent() {
        let (start, mut last, mut questions) = (Instant::now(), None::<Reading>, 0);
        for step in 0..1000 {
            let spent = Duration::from_micros(step);
            let reading = next(last, start + Duration::from_micros(50 * step), || {
                questions += 1;
                spent
            });
            assert!(
                (spent..spent + FRESH).contains(&reading.told) && last.is_none_or(|last| last.told <= reading.told)
            );
            last = Some(reading);
        }
        assert_eq!(questions, 200);
    }
}
