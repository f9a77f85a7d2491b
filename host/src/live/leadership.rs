//! This replica among the others: whether it leads, and what it tells them that it can run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::removals::Removals;
use crate::cluster::{Abilities, Elector, Term};
use crate::model::Key;
use crate::observe::Snapshot;

/// How long the first lists wait to learn who leads. One that starts before the term does not count for it.
const FIRST_ELECTION: Duration = Duration::from_secs(1);
/// How long a controller that was ready must fail before it counts as broken. A hiccup must neither move the Lease nor
/// let a rollout through.
pub(super) const GRACE: Duration = Duration::from_secs(30);
/// At most this long, the controllers' first loads and lists count as the start of the whole host.
const WARM_UP: Duration = Duration::from_secs(10);

pub(super) struct Leadership {
    role: Role,
    abilities: Abilities,
    /// The controllers that have been ready, with when they stopped being so.
    was_ready: BTreeMap<String, Option<Instant>>,
    removals: Removals,
    warm_up_ends: Option<Instant>,
}

enum Role {
    Unopposed(Term),
    Elected { elector: Arc<Elector>, renewing: AbortOnDropHandle<()> },
}

impl Leadership {
    pub fn unopposed() -> Self {
        Self {
            role: Role::Unopposed(Term::endless()),
            abilities: Abilities::default(),
            was_ready: BTreeMap::new(),
            removals: Removals::default(),
            warm_up_ends: Some(Instant::now() + WARM_UP),
        }
    }

    /// Before anything runs. The Lease is renewed on `runtime`.
    pub async fn stand(&mut self, elector: Arc<Elector>, first: Snapshot, runtime: &Handle, changed: &Notify) {
        elector.set_abilities(self.abilities_in(&first));
        let renewing = AbortOnDropHandle::new(runtime.spawn(elector.clone().run()));
        let first_try = async {
            while !elector.has_tried() {
                changed.notified().await;
            }
        };
        // If it takes longer, the lists are made again when the term begins.
        _ = timeout(FIRST_ELECTION, first_try).await;
        self.role = Role::Elected { elector, renewing };
    }

    fn elector(&self) -> Option<&Arc<Elector>> {
        match &self.role {
            Role::Unopposed(_) => None,
            Role::Elected { elector, .. } => Some(elector),
        }
    }

    pub fn term(&self) -> Option<Term> {
        match &self.role {
            Role::Unopposed(term) => Some(term.clone()),
            Role::Elected { elector, .. } => elector.term(),
        }
    }

    /// With its UID.
    pub fn lease(&self) -> Option<(Key, String)> {
        self.elector().map(|elector| elector.lease())
    }

    pub fn is_outbid(&self) -> bool {
        self.elector().is_some_and(|elector| elector.is_outbid())
    }

    /// Every write must have finished.
    pub fn step_down(&self) {
        if let Some(elector) = self.elector().filter(|elector| elector.term().is_some()) {
            elector.step_down();
        }
    }

    /// For good. Every write must have finished.
    pub async fn release(&self) {
        if let Role::Elected { elector, renewing } = &self.role {
            renewing.abort();
            elector.release().await;
        }
    }

    /// Whether time alone has changed what `complete` would say.
    pub fn has_news(&self, snapshot: &Snapshot) -> bool {
        self.warm_up_ends.is_some_and(|end| end <= Instant::now())
            || self.removals.has_expired()
            || self.abilities_in(snapshot) != self.abilities
    }

    /// Learns from the snapshot what this replica can run, and adds to it what concerns the others.
    pub fn complete(&mut self, snapshot: &mut Snapshot) {
        self.was_ready.retain(|name, _| snapshot.member(name).is_some());
        for member in snapshot.mounted() {
            if member.waiting_for.is_none() {
                self.was_ready.insert(member.name().to_owned(), None);
            } else if let Some(since) = self.was_ready.get_mut(member.name()) {
                since.get_or_insert_with(Instant::now);
            }
        }
        let elector = self.elector().cloned();
        if let Some(elector) = &elector {
            self.removals.inherit(elector.take_inherited());
        }
        snapshot.removals = self.removals.update(snapshot);
        self.abilities = self.abilities_in(snapshot);
        let is_starting = snapshot.mounted_names().iter().any(|name| snapshot.is_starting(name));
        self.warm_up_ends.take_if(|end| !is_starting || *end <= Instant::now());
        snapshot.is_warming_up = self.warm_up_ends.is_some();

        let Some(elector) = elector else {
            // With no Lease to ask, any other replica may be running anything.
            snapshot.shortfall = self.abilities.shortfall(None);
            return;
        };
        elector.set_abilities(self.abilities.clone());
        snapshot.shortfall = elector.shortfall();
        snapshot.leading = Some(elector.term().is_some());
        snapshot.leader = elector.leader();
        snapshot.identity = Some(elector.identity().to_owned());
        snapshot.problem = elector.problem().map(|problem| problem.to_string());
    }

    fn abilities_in(&self, snapshot: &Snapshot) -> Abilities {
        let finalizers = self.removals.grants().clone();
        let mut abilities = Abilities { has_unnamed: snapshot.has_unnamed, finalizers, ..Abilities::default() };
        for name in snapshot.mounted_names() {
            let member = snapshot.member(name);
            let is_in_grace = matches!(self.was_ready.get(name), Some(Some(since)) if since.elapsed() < GRACE);
            if member.is_some_and(|member| member.waiting_for.is_none()) {
                abilities.ready.insert(name.to_owned());
            } else if snapshot.is_starting(name) || is_in_grace {
                abilities.starting.insert(name.to_owned());
            } else {
                abilities.broken.insert(name.to_owned());
            }
            for unserved in member.into_iter().flat_map(|member| &member.unserved) {
                abilities.unserved.entry(name.to_owned()).or_default().insert(unserved.namespace.clone());
            }
        }
        abilities
    }
}
