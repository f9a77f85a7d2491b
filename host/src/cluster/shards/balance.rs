//! Who should hold which shard. Replicas are numbers here.
//!
//! Among those that can run a controller, its shares differ by at most one. Its remainder goes where the total is
//! least. Nothing moves if both are so already.

/// One controller's shards.
pub struct Split {
    pub holders: Vec<Option<usize>>,
    /// The replicas that may hold them, in order.
    pub eligible: Vec<usize>,
}

impl Split {
    fn base(&self) -> usize {
        self.holders.len().checked_div(self.eligible.len()).unwrap_or(0)
    }

    fn remainder(&self) -> usize {
        self.holders.len().checked_rem(self.eligible.len()).unwrap_or(0)
    }

    fn held_by(&self, replica: usize) -> usize {
        self.holders.iter().filter(|holder| **holder == Some(replica)).count()
    }

    /// The least loaded of those that have no more than the base.
    fn lightest(&self, extras: &[usize], loads: &[usize]) -> Option<usize> {
        self.eligible.iter().copied().filter(|replica| !extras.contains(replica)).min_by_key(|replica| loads[*replica])
    }

    fn deal(&self, extras: &[usize], replicas: usize) -> Vec<Option<usize>> {
        let mut room = vec![0; replicas];
        for replica in &self.eligible {
            room[*replica] = self.base() + usize::from(extras.contains(replica));
        }
        let mut take = |replica: &usize| room[*replica].checked_sub(1).map(|left| room[*replica] = left).is_some();
        let mut targets = Vec::from_iter(self.holders.iter().map(|holder| holder.filter(&mut take)));
        for target in targets.iter_mut().filter(|target| target.is_none()) {
            *target = self.eligible.iter().copied().find(&mut take);
        }
        targets
    }
}

/// For each split, the holders that it should have.
pub fn balance(splits: &[Split], replicas: usize) -> Vec<Vec<Option<usize>>> {
    // For each split, who has one shard more than the base.
    let (mut extras, mut loads) = (Vec::new(), vec![0; replicas]);
    for split in splits {
        let above = split.eligible.iter().copied().filter(|replica| split.held_by(*replica) > split.base());
        let kept = Vec::from_iter(above.take(split.remainder()));
        for replica in &split.eligible {
            loads[*replica] += split.base() + usize::from(kept.contains(replica));
        }
        extras.push(kept);
    }
    for (split, extras) in splits.iter().zip(&mut extras) {
        while extras.len() < split.remainder()
            && let Some(replica) = split.lightest(extras, &loads)
        {
            extras.push(replica);
            loads[replica] += 1;
        }
    }
    // Each move lowers the sum of the squares of the loads, so this ends.
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) {
        for (split, extras) in splits.iter().zip(&mut extras) {
            if let Some(to) = split.lightest(extras, &loads)
                && let Some(from) = extras.iter_mut().max_by_key(|replica| loads[**replica])
                && loads[*from] > loads[to] + 1
            {
                loads[*from] -= 1;
                loads[to] += 1;
                (*from, has_moved) = (to, true);
            }
        }
    }
    splits.iter().zip(&extras).map(|(split, extras)| split.deal(extras, replicas)).collect()
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn spread<'a>(holders: impl Iterator<Item = &'a Option<usize>> + Clone, eligible: &[usize]) -> usize {
        let shares = eligible.iter().map(|replica| holders.clone().filter(|it| **it == Some(*replica)).count());
        shares.clone().max().unwrap() - shares.min().unwrap()
    }

    #[test]
    fn from_any_start_the_shares_become_even_and_then_stay() {
        for seed in 0..500 {
            let mut dice = StdRng::seed_from_u64(seed);
            let (replicas, all_can) = (dice.random_range(1..7), dice.random_bool(0.5));
            let mut splits = Vec::new();
            for _ in 0..dice.random_range(1..12) {
                let eligible = Vec::from_iter((0..replicas).filter(|it| all_can || *it == 0 || dice.random_bool(0.6)));
                let count = dice.random_range(1..14);
                let holders = (0..count).map(|_| Some(dice.random_range(0..=replicas)).filter(|it| *it < replicas));
                splits.push(Split { holders: holders.collect(), eligible });
            }
            let targets = balance(&splits, replicas);
            for (split, targets) in splits.iter_mut().zip(&targets) {
                assert!(targets.iter().all(|it| it.is_some_and(|it| split.eligible.contains(&it))), "seed {seed}");
                assert!(spread(targets.iter(), &split.eligible) <= 1, "seed {seed}");
                split.holders.clone_from(targets);
            }
            assert!(!all_can || spread(targets.iter().flatten(), &splits[0].eligible) <= 1, "seed {seed}");
            assert_eq!(balance(&splits, replicas), targets, "seed {seed}");
        }
    }

    #[test]
    fn a_newcomer_takes_only_its_share_and_shards_that_nobody_can_run_go_to_nobody() {
        let holders = [0, 1, 0, 1, 0, 1].map(Some).to_vec();
        let splits = [Split { holders: holders.clone(), eligible: vec![0, 1, 2] }, Split { holders, eligible: vec![] }];
        assert_eq!(balance(&splits, 3), [[0, 1, 0, 1, 2, 2].map(Some), [None; 6]]);
    }
}
