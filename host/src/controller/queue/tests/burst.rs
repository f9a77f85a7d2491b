use super::ms;
use crate::controller::queue::{Burst, Inflow};

/// A controller whose routing job takes a millisecond, with its pause, and routes all that has arrived by its end.
#[derive(Default)]
struct Stream {
    burst: Burst,
    now: u64,
    arrived: usize,
    routed: usize,
    pauses: usize,
}

impl Stream {
    /// So many events come in each millisecond. Returns for how many milliseconds keys waited.
    fn flow(&mut self, milliseconds: u64, events: usize) -> usize {
        (0..milliseconds).filter(|_| self.step(events)).count()
    }

    fn step(&mut self, events: usize) -> bool {
        self.arrived += events;
        let inflow = Inflow { arrived: self.arrived, waiting: self.arrived - self.routed };
        self.burst.tick(inflow, false, ms(self.now));
        let waits = self.burst.wait_ends().is_some();
        if waits || inflow.waiting > 0 {
            self.pauses += usize::from(self.burst.begin_routing(inflow));
        }
        (self.routed, self.now) = (self.arrived, self.now + 1);
        waits
    }
}

#[test]
fn lone_events_meet_no_pause_and_no_wait_however_many_they_are() {
    let mut stream = Stream::default();
    for _ in 0..1000 {
        assert_eq!(stream.flow(1, 3) + stream.flow(6, 0), 0);
    }
    assert_eq!(stream.pauses, 0);
}

#[test]
fn keys_wait_only_for_a_burst_and_only_until_it_is_routed() {
    let mut stream = Stream::default();
    assert_eq!([stream.flow(127, 1), stream.flow(50, 1), stream.flow(2, 0), stream.flow(9, 1)], [0, 50, 2, 9]);
    assert_eq!(stream.flow(100, 0), 3);
}

#[test]
fn a_stream_that_never_ends_delays_keys_once() {
    let mut stream = Stream::default();
    assert_eq!([stream.flow(500, 200), stream.flow(9_000, 200)], [500, 0]);
    assert_eq!([stream.flow(10, 0), stream.flow(600, 200)], [0, 500]);
}

#[test]
fn between_two_bursts_keys_run_for_as_long_as_they_waited() {
    let mut stream = Stream::default();
    assert_eq!(stream.flow(97, 200) + stream.flow(13, 0), 100);
    assert_eq!([stream.flow(90, 200), stream.flow(1, 200)], [0, 1]);
}

#[test]
fn routing_pauses_only_while_events_keep_coming_and_the_inbox_has_room() {
    let mut burst = Burst::default();
    let pauses = [(50, 50), (50, 20), (93, 63), (200, 64)];
    let pauses = pauses.map(|(arrived, waiting)| burst.begin_routing(Inflow { arrived, waiting }));
    assert_eq!(pauses, [true, false, true, false]);
}

#[test]
fn a_wait_ends_although_the_clock_stands_still() {
    let (mut burst, routed) = (Burst::default(), Inflow { arrived: 900, waiting: 0 });
    burst.tick(Inflow { waiting: 900, ..routed }, false, ms(0));
    let jobs = (0..10).take_while(|_| {
        burst.tick(routed, false, ms(0));
        burst.wait_ends().is_some() && burst.begin_routing(routed)
    });
    assert_eq!(jobs.count(), 3);
}
