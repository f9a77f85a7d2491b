//! The shards that this replica holds, and until when.
//!
//! Each controller has one term for all its shards. The invariant: that term ends no later than the renew deadline of
//! this replica's Lease. While it has a confirmed shard, it is extended only by a reading of the leader's Lease that
//! shows the shard's layout as open, and only within that Lease's reservation.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::leases::ShardId;
use crate::cluster::lease::reservation_in;
use crate::cluster::term::{RenewDeadline, Term};
use crate::model::{Shards, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Claim {
    /// The Lease was written before this moment, and the layout has not been read since.
    Made(Instant),
    Confirmed(Instant),
    /// Plans may still be under way.
    Recalled,
}

struct Holding {
    term: Term,
    /// By count and index.
    claims: BTreeMap<(usize, usize), Claim>,
}

impl Holding {
    fn may_be_working(&self) -> bool {
        self.claims.values().any(|claim| !matches!(claim, Claim::Made(_)))
    }

    /// Returns whether there is news for whoever works on them.
    fn recall_unless(&mut self, is_kept: impl Fn(usize, usize) -> bool) -> bool {
        let mut has_news = false;
        self.claims.retain(|(count, index), claim| {
            let is_kept = is_kept(*count, *index);
            if !is_kept && matches!(claim, Claim::Confirmed(_)) {
                (*claim, has_news) = (Claim::Recalled, true);
            }
            is_kept || *claim == Claim::Recalled
        });
        has_news
    }
}

/// What one controller may do.
#[derive(Debug, Default)]
pub struct Grants {
    /// It may work on these, once it has caught up with `since`.
    pub shards: Shards,
    pub since: Option<Instant>,
    /// It must stop working on these, by count and index, and give them back.
    pub recalled: Vec<(usize, usize)>,
}

#[derive(Default)]
pub struct Tenure {
    /// Of this replica's own Lease.
    deadline: Option<RenewDeadline>,
    holdings: BTreeMap<String, Holding>,
    /// Controllers whose term lapsed, with the time that their last writes get to arrive.
    resting: BTreeMap<String, Instant>,
    /// The count of each open layout.
    pub open: BTreeMap<String, usize>,
    /// The spec of the leader's Lease, and when it was last asked for.
    reading: Option<(Value, RenewDeadline)>,
    /// A moment before that spec was written.
    written_after: Option<RenewDeadline>,
}

impl Tenure {
    /// `None` while this replica's Lease is not renewed, or until `retire_lapsed` has seen the last term end.
    pub fn term_of(&mut self, controller: &str) -> Option<Term> {
        if !self.holdings.contains_key(controller) {
            let term = Some(Term::until(self.deadline?)).filter(Term::holds)?;
            self.holdings.insert(controller.to_owned(), Holding { term, claims: BTreeMap::new() });
        }
        self.current_term(controller)
    }

    pub fn current_term(&self, controller: &str) -> Option<Term> {
        self.holdings.get(controller).map(|holding| holding.term.clone()).filter(Term::holds)
    }

    /// Returns the controllers that lost shards so. `margin` is the lease duration less the renew deadline.
    pub fn retire_lapsed(&mut self, margin: Duration) -> Vec<String> {
        self.resting.retain(|_, until| Instant::now() < *until);
        let lapsed = self.holdings.extract_if(.., |_, holding| !holding.term.holds());
        let lost = Vec::from_iter(lapsed.filter(|(_, holding)| holding.may_be_working()).map(|(name, _)| name));
        self.resting.extend(lost.iter().map(|name| (name.clone(), Instant::now() + margin)));
        lost
    }

    /// Takes in the leader's Lease, or null if there is none. Returns until when no host can run anything whole.
    pub fn read(&mut self, lease: &Value, asked: RenewDeadline) -> Option<RenewDeadline> {
        if let Some((spec, earlier)) = self.reading.replace((lease["spec"].clone(), asked))
            && spec != lease["spec"]
        {
            self.written_after = Some(earlier);
        }
        let (reservation, counts) = reservation_in(lease).unzip();
        self.open = counts.unwrap_or_default();
        self.open.retain(|_, count| (1..=limits::SHARDS).contains(count));
        // The rest is for the last writes to arrive.
        Some(self.written_after?.later_by(reservation? * 8 / 9))
    }

    /// The replica's Lease has been renewed. `reserved` is what `read` made of a request at `asked`, if it could be
    /// made. Returns whether there is news for the controllers.
    pub fn renew(
        &mut self,
        until: RenewDeadline,
        (asked, reserved): (Instant, Option<RenewDeadline>),
        is_running: impl Fn(&str) -> bool,
    ) -> bool {
        let mut has_news = self.deadline.replace(until).is_none_or(RenewDeadline::has_passed);
        let (allowed, now) =
            (reserved.map(|reserved| until.min(reserved)).filter(|it| !it.has_passed()), Instant::now());
        for (name, holding) in &mut self.holdings {
            let open = self.open.get(name);
            has_news |= holding.recall_unless(|count, _| open == Some(&count));
            let is_open = !holding.claims.is_empty() && holding.claims.keys().all(|(count, _)| open == Some(count));
            let Some(allowed) = allowed.filter(|_| is_open) else {
                if is_running(name) && !holding.may_be_working() {
                    holding.term.extend(until);
                }
                continue;
            };
            holding.term.extend(allowed);
            for claim in holding.claims.values_mut() {
                if matches!(*claim, Claim::Made(made) if made <= asked) {
                    (*claim, has_news) = (Claim::Confirmed(now), true);
                }
            }
        }
        has_news
    }

    /// `term` is the one under which the request was sent. A later one must not inherit the claim.
    pub fn note_claim(&mut self, id: &ShardId, term: &Term) {
        if let Some(holding) = self.holdings.get_mut(&id.controller).filter(|_| term.holds()) {
            holding.claims.insert((id.count, id.index), Claim::Made(Instant::now()));
        }
    }

    pub fn claims(&self) -> impl Iterator<Item = ShardId> {
        self.holdings.iter().flat_map(|(name, holding)| {
            holding.claims.keys().map(|&(count, index)| ShardId { controller: name.clone(), count, index })
        })
    }

    pub fn has_claim(&self, id: &ShardId) -> bool {
        self.holdings.get(&id.controller).is_some_and(|holding| holding.claims.contains_key(&(id.count, id.index)))
    }

    /// Whether nothing of this replica's can be under way for the shard.
    pub fn is_done_with(&self, id: &ShardId) -> bool {
        !self.has_claim(id) && !self.resting.contains_key(&id.controller)
    }

    /// Returns whether there is news for the controllers.
    pub fn recall_all_but(&mut self, share: &BTreeSet<ShardId>) -> bool {
        let mut has_news = false;
        for (name, holding) in &mut self.holdings {
            has_news |= holding
                .recall_unless(|count, index| share.contains(&ShardId { controller: name.clone(), count, index }));
        }
        has_news
    }

    pub fn grants(&self, controller: &str) -> Grants {
        let (mut grants, mut confirmed) = (Grants::default(), Vec::new());
        for (shard, claim) in self.holdings.get(controller).into_iter().flat_map(|holding| &holding.claims) {
            match claim {
                Claim::Made(_) => {}
                Claim::Confirmed(since) => {
                    confirmed.push(*shard);
                    grants.since = grants.since.max(Some(*since));
                }
                Claim::Recalled => grants.recalled.push(*shard),
            }
        }
        // Only those of the open layout stay confirmed, so they have one count.
        let count = confirmed.first().map_or(0, |(count, _)| *count);
        Grants { shards: Shards::new(count, confirmed.into_iter().map(|(_, index)| index)), ..grants }
    }

    pub fn controllers(&self) -> Vec<String> {
        self.holdings.keys().cloned().collect()
    }

    pub fn give_back(&mut self, controller: &str, shards: &[(usize, usize)]) {
        if let Some(holding) = self.holdings.get_mut(controller) {
            holding.claims.retain(|shard, claim| *claim != Claim::Recalled || !shards.contains(shard));
        }
    }

    pub fn end(&self, controller: &str) {
        if let Some(holding) = self.holdings.get(controller) {
            holding.term.end();
        }
    }

    pub fn end_all(&mut self) {
        self.holdings.values().for_each(|holding| holding.term.end());
        *self = Self::default();
    }
}
