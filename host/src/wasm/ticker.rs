//! Interrupts running policies now and then, so that they can be timed and take turns.
//!
//! The invariant: while a call runs, the alarm is set. Most calls end long before it rings, so a lone one clears it
//! again and wakes no thread. In a stream of calls it stays set, until it rings with none running.

mod alarm;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wasmtime::Engine;

use self::alarm::Alarm;

const TICK: Duration = Duration::from_millis(5);
/// To set and clear the alarm more often than this within one tick costs more than to let it ring.
const MOST_CLEARINGS: u32 = 8;

struct State {
    running: usize,
    is_set: bool,
    is_stopped: bool,
    /// How often the alarm was cleared within one tick from that moment.
    clearings: (u32, Instant),
}

struct Shared {
    /// Changed only under the lock.
    alarm: Alarm,
    state: Mutex<State>,
}

pub struct Ticker(Arc<Shared>);

/// Ticks go on for as long as one of these lives.
pub struct Running<'a>(&'a Shared);

impl Shared {
    fn set(&self, state: &mut State, is_set: bool) {
        if std::mem::replace(&mut state.is_set, is_set) != is_set {
            self.alarm.set(is_set.then_some(TICK));
        }
    }
}

impl Ticker {
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        Self::with(move || engine.increment_epoch())
    }

    fn with(tick: impl Fn() + Send + 'static) -> std::io::Result<Self> {
        let state = State { running: 0, is_set: false, is_stopped: false, clearings: (0, Instant::now()) };
        let shared = Arc::new(Shared { alarm: Alarm::new()?, state: Mutex::new(state) });
        let own = shared.clone();
        thread::Builder::new().name("ticker".into()).spawn(move || {
            loop {
                own.alarm.wait();
                tick();
                let mut state = own.state.lock();
                if state.is_stopped {
                    return;
                }
                if state.running == 0 {
                    own.set(&mut state, false);
                }
            }
        })?;
        Ok(Self(shared))
    }

    pub fn run(&self) -> Running<'_> {
        let mut state = self.0.state.lock();
        state.running += 1;
        self.0.set(&mut state, true);
        Running(&self.0)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.running -= 1;
        if state.running > 0 {
            return;
        }
        let now = Instant::now();
        if now >= state.clearings.1 + TICK {
            state.clearings = (0, now);
        }
        if state.clearings.0 < MOST_CLEARINGS {
            state.clearings.0 += 1;
            self.0.set(&mut state, false);
        }
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.is_stopped = true;
        self.0.set(&mut state, true);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(180);

    #[test]
    fn a_call_gets_its_ticks_whatever_other_calls_came_before_it_or_end_beside_it() {
        for others in [0, 1, 100] {
            let (tick, ticks) = mpsc::channel();
            let ticker = Ticker::with(move || _ = tick.send(())).unwrap();
            (0..others).for_each(|_| drop(ticker.run()));
            let running = ticker.run();
            (0..others).for_each(|_| drop(ticker.run()));
            ticks.try_iter().for_each(drop);
            for _ in 0..3 {
                ticks.recv_timeout(PATIENCE).expect("a tick");
            }
            drop(running);
            drop(ticker);
            while ticks.recv_timeout(PATIENCE) != Err(mpsc::RecvTimeoutError::Disconnected) {}
        }
    }

    #[test]
    fn a_lone_call_leaves_no_alarm_set() {
        let ticker = Ticker::with(|| ()).unwrap();
        drop(ticker.run());
        assert!(!ticker.0.state.lock().is_set);
    }
}
