//! Instances that wait for their policy's next call. All policies share the places for those that are rewound.

use std::collections::VecDeque;

use parking_lot::Mutex;

/// One from the Rust SDK holds about 150 KiB. Each counts against `--call-memory`.
pub const PLACES: usize = 16;

pub struct Spares<T>(Mutex<VecDeque<(u64, T)>>);

impl<T> Default for Spares<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Spares<T> {
    /// The one that was used last, whose memory is most likely still in the processor's cache.
    pub fn take(&self, policy: u64) -> Option<T> {
        let mut spares = self.0.lock();
        let place = spares.iter().position(|(of, _)| *of == policy)?;
        spares.remove(place).map(|(_, spare)| spare)
    }

    pub fn take_oldest(&self) -> Option<T> {
        self.0.lock().pop_back().map(|(_, spare)| spare)
    }

    /// For those that need no place, since their number has another bound.
    pub fn add(&self, policy: u64, spare: T) {
        self.0.lock().push_front((policy, spare));
    }

    /// Returns the one that had to make room. It is a random one: where too many policies take turns, the oldest is
    /// always the next to be wanted.
    pub fn put(&self, policy: u64, spare: T) -> Option<T> {
        let mut spares = self.0.lock();
        spares.push_front((policy, spare));
        if spares.len() <= PLACES {
            return None;
        }
        spares.remove(rand::random_range(1..=PLACES)).map(|(_, spare)| spare)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_gets_only_its_own_and_an_earlier_one_makes_room() {
        let spares = Spares::default();
        assert!((0..PLACES).all(|number| spares.put(number as u64 % 2, number).is_none()));
        assert_eq!(spares.take(0), Some(PLACES - 2));
        assert_eq!(spares.put(0, 0), None);
        assert!(spares.put(7, PLACES).is_some_and(|evicted| evicted < PLACES));
        assert_eq!([7, 7].map(|policy| spares.take(policy)), [Some(PLACES), None]);
    }
}
