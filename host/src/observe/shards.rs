//! Who holds the shards of a controller, as one replica sees it.

use std::collections::BTreeMap;

use crate::cluster::{Holders, Leader};
use crate::model::{Key, Shards, shard_of};

#[derive(Clone)]
pub struct ShardStatus {
    /// Empty while the keys are not split: before the leader has done so, and between two counts.
    pub holders: Holders,
    /// Those that this replica holds and has caught up for.
    pub working: Shards,
}

impl ShardStatus {
    pub fn works_on(&self, index: usize) -> bool {
        self.working.contains(self.holders.len(), index)
    }

    pub fn unheld(&self) -> usize {
        self.holders.iter().filter(|holder| holder.is_none()).count()
    }

    /// The key's shard and its holder.
    pub fn of_key(&self, key: &Key) -> Option<(usize, Option<&Leader>)> {
        let index = (!self.holders.is_empty()).then(|| shard_of(key, self.holders.len()))?;
        Some((index, self.holders[index].as_ref().map(|holder| &holder.replica)))
    }

    /// Each holder with its shards, by identity.
    pub fn shares(&self) -> Vec<(&Leader, Vec<usize>)> {
        let mut shares = BTreeMap::new();
        for (index, holder) in self.holders.iter().enumerate() {
            if let Some(replica) = holder.as_ref().map(|holder| &holder.replica) {
                shares.entry(&replica.identity).or_insert((replica, Vec::new())).1.push(index);
            }
        }
        shares.into_values().collect()
    }

    /// Why not every key is run by this generation of a resource.
    pub fn lack(&self, count: Option<usize>, generation: Option<i64>) -> Option<String> {
        if count != Some(self.holders.len()) {
            return Some("its keys are being split into shards".into());
        }
        let lacking = self.holders.iter().filter(|it| it.as_ref().is_none_or(|it| it.generation != generation)).count();
        (lacking > 0).then(|| format!("{lacking} of its shards wait for a replica that runs this generation"))
    }
}
