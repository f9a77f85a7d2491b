mod breaker;
mod burst;
mod inbox;
mod keys;

use std::time::Duration;

use crate::model::Backoff;

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

#[test]
fn a_delay_doubles_up_to_its_limit_and_never_overflows() {
    let delays = [0, 1, 2, 17, 18, 64, u32::MAX].map(|earlier| Backoff::FAILURE.after(earlier));
    assert_eq!(delays, [5, 10, 20, 655_360, 1_000_000, 1_000_000, 1_000_000].map(ms));
}
