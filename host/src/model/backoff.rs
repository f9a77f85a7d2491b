//! Delays that double.

use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// For a key or a mapper that failed; controller-runtime's figures.
    pub const FAILURE: Self = Self { first: Duration::from_millis(5), longest: Duration::from_secs(1000) };
    pub const HOT_LOOP: Self = Self { first: Duration::from_secs(1), longest: Duration::from_secs(300) };
    /// For an HTTP call that is sent again after it failed.
    pub const CALL: Self = Self { first: Duration::from_millis(100), longest: Duration::from_secs(60) };
    /// For a list or a watch that failed.
    pub const WATCH: Self = Self { first: Duration::from_millis(500), longest: Duration::from_secs(30) };

    /// The delay after `earlier` delays in a row.
    pub fn after(self, earlier: u32) -> Duration {
        self.first.saturating_mul(2_u32.saturating_pow(earlier)).min(self.longest)
    }
}
