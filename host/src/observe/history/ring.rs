//! The newest entries that fit in a number of bytes.
//!
//! Entries go into an open block, each after its length. A block that is full never changes again, and the oldest is
//! dropped whole. The full blocks and the open one's capacity together stay within the budget.

use std::collections::VecDeque;
use std::sync::Arc;

const LARGEST_BLOCK: usize = 32 << 10;

pub struct Ring {
    budget: usize,
    /// Shared, so that a reader holds the lock only to copy pointers.
    full: VecDeque<Arc<[u8]>>,
    full_bytes: usize,
    open: Vec<u8>,
    pub has_forgotten: bool,
}

impl Ring {
    pub fn new(budget: usize) -> Self {
        Self { budget, full: VecDeque::new(), full_bytes: 0, open: Vec::new(), has_forgotten: false }
    }

    pub fn push(&mut self, entry: &[u8]) {
        let block = (self.budget / 8).min(LARGEST_BLOCK);
        let length = (entry.len() as u32).to_le_bytes();
        if self.open.len() + length.len() + entry.len() > block {
            self.seal(self.open.as_slice().into(), block);
            self.open.clear();
        }
        if length.len() + entry.len() > block {
            return self.seal([&length, entry].concat().into(), block);
        }
        self.open.reserve_exact(block - self.open.len());
        self.open.extend_from_slice(&length);
        self.open.extend_from_slice(entry);
    }

    fn seal(&mut self, entries: Arc<[u8]>, block: usize) {
        self.full_bytes += entries.len();
        if !entries.is_empty() {
            self.full.push_back(entries);
        }
        while self.full_bytes + block > self.budget {
            self.full_bytes -= self.full.pop_front().map_or(self.full_bytes, |oldest| oldest.len());
            self.has_forgotten = true;
        }
    }

    /// Oldest first. `entries` reads them.
    pub fn blocks(&self) -> impl Iterator<Item = Arc<[u8]>> {
        self.full.iter().cloned().chain([self.open.as_slice().into()])
    }
}

pub fn entries(mut block: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = block.split_first_chunk()?;
        let entry;
        (entry, block) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some(entry)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_newest_in_order_within_its_budget() {
        let budget = 64 << 10;
        let mut ring = Ring::new(budget);
        let all: Vec<_> = (0..2000_usize).map(|n| vec![n as u8; if n % 97 == 0 { 9000 } else { n % 200 }]).collect();
        for entry in &all {
            ring.push(entry);
            assert!(ring.full.iter().map(|block| block.len()).sum::<usize>() + ring.open.capacity() <= budget);
        }
        let blocks: Vec<_> = ring.blocks().collect();
        let kept: Vec<_> = blocks.iter().flat_map(|block| entries(block)).collect();
        assert!(ring.has_forgotten && kept.iter().map(|entry| entry.len()).sum::<usize>() > budget / 2);
        assert_eq!(kept, all[all.len() - kept.len()..]);
    }
}
