//! Takes turns between fresh work and the backlog, so that neither starves.

#[derive(Default)]
pub struct Fairness {
    fresh_in_a_row: u32,
}

impl Fairness {
    const FRESH_PER_BACKLOG: u32 = 8;

    pub fn prefers_fresh(&mut self, has_fresh: bool, has_backlog: bool) -> bool {
        let fresh = has_fresh && (!has_backlog || self.fresh_in_a_row < Self::FRESH_PER_BACKLOG);
        self.fresh_in_a_row = if fresh && has_backlog { self.fresh_in_a_row + 1 } else { 0 };
        fresh
    }
}
