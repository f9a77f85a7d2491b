//! Waiting on conditions.

use std::fmt::Debug;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long a wait may take: `TRIMTAB_TEST_PATIENCE` seconds, or enough for a badly overloaded machine.
pub fn patience() -> Duration {
    static SECONDS: LazyLock<u64> = LazyLock::new(|| match std::env::var("TRIMTAB_TEST_PATIENCE") {
        Ok(text) => text.parse().expect("TRIMTAB_TEST_PATIENCE is a whole number of seconds"),
        Err(_) => 180,
    });
    Duration::from_secs(*SECONDS)
}

/// Asks until `probe` answers `Ok`. If patience runs out, the last `Err` is part of the panic.
#[track_caller]
pub fn eventually_ok<T>(what: &str, mut probe: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    let mut pause = Duration::from_millis(10);
    loop {
        match probe() {
            Ok(value) => return value,
            Err(last) if start.elapsed() > patience() => panic!("waited {:?} until {what}: {last}", patience()),
            Err(_) => sleep(pause),
        }
        pause = (pause * 3 / 2).min(Duration::from_millis(250));
    }
}

#[track_caller]
pub fn eventually_some<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    eventually_ok(what, || probe().ok_or_else(|| "it never happened".to_owned()))
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    eventually_some(what, || holds().then_some(()));
}

/// Prefer this to [`eventually`]: its failure shows the last value.
#[track_caller]
pub fn eventually_eq<W: Debug, T: Debug + PartialEq<W>>(what: &str, wanted: W, mut probe: impl FnMut() -> T) {
    eventually_ok(what, || {
        let seen = probe();
        if seen == wanted { Ok(()) } else { Err(format!("wanted {wanted:?}, last saw {seen:?}")) }
    });
}

/// For what must not happen: `holds` is true throughout `period`.
#[track_caller]
pub fn consistently(what: &str, period: Duration, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        assert!(holds(), "after {elapsed:?} it was no longer true that {what}");
        if elapsed >= period {
            return;
        }
        sleep(Duration::from_millis(100));
    }
}
