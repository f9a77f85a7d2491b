use super::ms;
use crate::controller::queue::Burst;

/// Each step is a time and the events that wait then. Returns when each wait was to end.
fn waits<const N: usize>(steps: [(u64, usize); N]) -> [Option<u64>; N] {
    let mut burst = Burst::default();
    steps.map(|(now, events)| {
        burst.tick(events, ms(now));
        burst.wait_ends().map(|end| end.as_millis() as u64)
    })
}

#[test]
fn keys_wait_only_for_a_burst_and_only_until_it_is_routed() {
    assert_eq!(waits([(0, 255), (1, 256), (50, 1), (51, 0)]), [None, Some(251), Some(251), None]);
}

#[test]
fn a_stream_that_never_ends_delays_keys_once() {
    assert_eq!(waits([(0, 900), (249, 900), (250, 900), (9_000, 900)]), [Some(250), Some(250), None, None]);
}

#[test]
fn between_two_bursts_keys_run_for_as_long_as_they_waited() {
    assert_eq!(waits([(0, 900), (100, 0), (199, 900), (200, 900)]), [Some(250), None, None, Some(450)]);
}
