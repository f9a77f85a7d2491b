//! Whether one process's memory stays flat.

use trimtab_testbed::prelude::*;

/// Room for the allocator's own swings.
const MOST_GROWTH: f64 = 1.1;

/// Resident MiB, in order of time.
#[derive(Default)]
pub struct Memory(Vec<f64>);

impl Memory {
    pub fn sample(&mut self, host: &Host) {
        self.0.push(host.metrics().sum("process_resident_memory_bytes", &[]) / f64::from(1 << 20));
    }

    /// The first quarter is the warm-up.
    pub fn assert_flat(&self) {
        let count = self.0.len();
        assert!(count >= 4 && self.0[0] > 0.0, "too few readings of memory: {:?}", self.0);
        let quarters = [0, 1, 2, 3].map(|index| median(&self.0[index * count / 4..(index + 1) * count / 4]));
        println!("Resident MiB, the median of each quarter of the run: {quarters:.1?}");
        assert!(quarters[3] <= quarters[1] * MOST_GROWTH, "memory grew");
    }
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}
