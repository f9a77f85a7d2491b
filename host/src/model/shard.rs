//! Which shard a key is in.
//!
//! Replicas of different releases work side by side, so the function must never change.

use std::collections::BTreeSet;

use super::kind::Key;

/// FNV-1a of `NAMESPACE/NAME`, then MurmurHash3's finalizer, since FNV alone leaves similar names close together.
pub fn shard_of(key: &Key, count: usize) -> usize {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    for byte in key.namespace().unwrap_or_default().bytes().chain([b'/']).chain(key.name().bytes()) {
        hash = (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    }
    for factor in [0xff51_afd7_ed55_8ccd, 0xc4ce_b9fe_1a85_ec53] {
        hash = (hash ^ (hash >> 33)).wrapping_mul(factor);
    }
    ((hash ^ (hash >> 33)) % count as u64) as usize
}

/// Some of a controller's shards. The default is none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shards {
    count: usize,
    indexes: BTreeSet<usize>,
}

impl Shards {
    pub fn new(count: usize, indexes: impl IntoIterator<Item = usize>) -> Self {
        let indexes = BTreeSet::from_iter(indexes);
        Self { count: if indexes.is_empty() { 0 } else { count }, indexes }
    }

    pub fn is_empty(&self) -> bool {
        self.indexes.is_empty()
    }

    pub fn indexes(&self) -> &BTreeSet<usize> {
        &self.indexes
    }

    pub fn has_key(&self, key: &Key) -> bool {
        !self.is_empty() && self.indexes.contains(&shard_of(key, self.count))
    }

    /// Shards of different counts have nothing in common.
    pub fn contains(&self, count: usize, index: usize) -> bool {
        self.count == count && self.indexes.contains(&index)
    }

    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        Self::new(self.count, self.indexes.iter().copied().filter(|index| !other.contains(self.count, *index)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_stays_in_its_shard_from_release_to_release() {
        let shards =
            ["shop/web", "team-0", "a/b"].map(|key| [4, 12, 256].map(|count| shard_of(&Key::parse(key), count)));
        assert_eq!(shards, [[1, 5, 237], [3, 11, 255], [0, 8, 236]]);
    }

    #[test]
    fn similar_names_spread_as_if_by_chance() {
        for pattern in ["team-#", "default/team-#", "team-#/app", "shop/web-#-db"] {
            for (keys, count) in [(100, 2), (100, 3), (100, 4), (100, 8), (10_000, 12), (10_000, 64)] {
                let mut sizes = vec![0.0; count];
                for number in 0..keys {
                    sizes[shard_of(&Key::parse(&pattern.replace('#', &number.to_string())), count)] += 1.0;
                }
                let mean = f64::from(keys) / count as f64;
                let is_near = |size: &f64| (size - mean).abs() <= 3.5 * mean.sqrt();
                assert!(sizes.iter().all(is_near), "{pattern}: {sizes:?}");
            }
        }
    }
}
