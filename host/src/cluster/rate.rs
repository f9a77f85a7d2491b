//! Spreading requests over time: jitter, and a token bucket.

use std::time::Duration;

use tokio::time::Instant;

/// Up to a quarter less, so that clients that failed together do not return together.
pub(super) fn jittered(delay: Duration) -> Duration {
    delay.mul_f64(rand::random_range(0.75..=1.0))
}

pub(super) struct TokenBucket {
    interval: Duration,
    /// How far `full_at` may lie ahead while a token is still free.
    slack: Duration,
    full_at: Instant,
}

impl TokenBucket {
    pub fn new(interval: Duration, burst: u32) -> Self {
        Self { interval, slack: interval.saturating_mul(burst.saturating_sub(1)), full_at: Instant::now() }
    }

    /// Takes a token, and says how long to wait before using it.
    pub fn reserve(&mut self) -> Duration {
        let wait = self.wait();
        self.full_at = self.full_at.max(Instant::now()) + self.interval;
        wait
    }

    /// Takes a token only if one is free now.
    pub fn take(&mut self) -> bool {
        self.wait().is_zero() && self.reserve().is_zero()
    }

    pub fn is_full(&self) -> bool {
        self.full_at <= Instant::now()
    }

    fn wait(&self) -> Duration {
        self.full_at.saturating_duration_since(Instant::now()).saturating_sub(self.slack)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_free_and_the_rest_is_spaced() {
        let mut bucket = TokenBucket::new(Duration::from_millis(100), 3);
        assert_eq!([(); 5].map(|()| bucket.reserve().as_millis()), [0, 0, 0, 100, 200]);
        assert!(!bucket.take());
        tokio::time::advance(Duration::from_secs(60)).await;
        assert_eq!([(); 4].map(|()| bucket.take()), [true, true, true, false]);
    }
}
