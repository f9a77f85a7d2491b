//! A repeating timer that one thread waits for, and that others set and clear.

#[cfg(not(target_os = "linux"))]
pub(super) use self::portable::Alarm;
#[cfg(target_os = "linux")]
pub(super) use self::timerfd::Alarm;

/// The kernel keeps the time, so the thread that waits is woken only when it rings.
#[cfg(target_os = "linux")]
mod timerfd {
    use std::os::fd::OwnedFd;
    use std::time::Duration;

    use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};

    pub struct Alarm(OwnedFd);

    impl Alarm {
        pub fn new() -> std::io::Result<Self> {
            Ok(Self(timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?))
        }

        pub fn set(&self, period: Option<Duration>) {
            // Zero clears it.
            let time = period.unwrap_or_default().try_into().expect("a period is short");
            let times = Itimerspec { it_interval: time, it_value: time };
            timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &times).expect("the timer and its period are valid");
        }

        /// A signal may end the wait early.
        pub fn wait(&self) {
            _ = rustix::io::read(&self.0, &mut [0_u8; 8]);
        }
    }
}

#[cfg(any(test, not(target_os = "linux")))]
mod portable {
    use std::time::Duration;

    use parking_lot::{Condvar, Mutex};

    pub struct Alarm {
        period: Mutex<Option<Duration>>,
        changed: Condvar,
    }

    impl Alarm {
        pub fn new() -> std::io::Result<Self> {
            Ok(Self { period: Mutex::new(None), changed: Condvar::new() })
        }

        pub fn set(&self, period: Option<Duration>) {
            *self.period.lock() = period;
            self.changed.notify_one();
        }

        /// It may ring once more after it is cleared.
        pub fn wait(&self) {
            let mut period = self.period.lock();
            self.changed.wait_while(&mut period, |period| period.is_none());
            let pause = period.unwrap_or_default();
            drop(period);
            std::thread::sleep(pause);
        }
    }

    #[test]
    fn it_rings_again_and_again_once_it_is_set() {
        let alarm = Alarm::new().unwrap();
        std::thread::scope(|threads| {
            let waiter = threads.spawn(|| (0..3).for_each(|_| alarm.wait()));
            assert!(!waiter.is_finished());
            alarm.set(Some(Duration::from_millis(1)));
        });
    }
}
