//! Takes one controller's slot from loaded to wired to driven, as far as the supervisor's invariant allows.

use std::sync::Arc;

use tokio::time::Instant;

use super::{ControllerSlot, Supervisor};
use crate::cluster::{ConnectError, Term};
use crate::controller::{Controller, Wiring};
use crate::live::driver::Driver;
use crate::live::environment::ClusterEnvironment;
use crate::live::shards::{Sharding, Split};
use crate::live::watches::{Obstacle, WatchSet};
use crate::manifest::{Manifest, Program, tenant_of};
use crate::observe::Member;
use crate::scheduler::{Runner, SCHEDULER};

impl Supervisor {
    pub(super) fn advance(
        &mut self,
        slot: &mut ControllerSlot,
        program: &Arc<Program>,
        set: WatchSet,
        term: Option<&Term>,
        leads: bool,
    ) -> Member {
        let name = &program.manifest.name;
        slot.driver.take_if(|driver| !driver.term.holds());
        slot.split.take_if(|_| slot.driver.is_none());
        let held_by = self.upgrade(slot, program, set, term).err();
        if held_by != slot.held_by
            && let Some(obstacle) = held_by.as_ref().filter(|obstacle| !obstacle.is_routine())
        {
            tracing::warn!(controller = name, cause = obstacle.to_string(), "waiting");
        }
        slot.held_by = held_by;

        let in_use = slot.wired.as_ref().map_or(program, |(wiring, _)| &wiring.program);
        let is_split = self.sharding.as_ref().is_some_and(|sharding| sharding.splits(&in_use.manifest, leads));
        if let Some(driver) = slot.driver.take_if(|_| slot.split.is_some() != is_split) {
            self.retire(driver);
        }
        slot.split.take_if(|_| slot.driver.is_none());

        let mut waiting_for = slot.held_by.clone();
        if let Some((wiring, set)) = &slot.wired {
            waiting_for = self.watches.obstacle(set, self.must_see(slot, term));
            if let Some(sharding) = &self.sharding {
                waiting_for = waiting_for.or_else(|| sharding.obstacle_to_start(name, is_split, leads));
            }
            if waiting_for.is_none()
                && slot.driver.is_none()
                && !self.has_predecessor(program)
                && wiring.program.manifest.reconciler.is_some()
                && let Some(term) = match &self.sharding {
                    Some(sharding) if is_split => sharding.term_of(name),
                    _ => term.cloned(),
                }
            {
                match self.start(wiring, &term, is_split) {
                    Ok(driver) => (slot.driver, slot.split) = (Some(driver), is_split.then(Split::default)),
                    Err(error) => waiting_for = Some(error.into()),
                }
            }
            if let (Some(sharding), Some(driver), Some(split)) = (&self.sharding, &slot.driver, &mut slot.split) {
                sharding.steer(driver, split, |confirmed| {
                    let moment = confirmed.max(self.last_retired).max(slot.must_see.unwrap_or(confirmed));
                    self.watches.obstacle(set, Some(moment)).is_none().then_some(moment)
                });
            }
            waiting_for = waiting_for.or_else(|| self.webhooks.obstacle(&wiring.program.manifest).map(Obstacle::from));
        }
        let wiring = slot.wired.as_ref().map(|(wiring, _)| wiring.clone());
        let is_outdated = wiring.as_ref().is_some_and(|wiring| !Arc::ptr_eq(&wiring.program, program));
        let newer_held_by = slot.held_by.as_ref().filter(|_| is_outdated);
        Member {
            program: wiring.as_ref().map_or(program, |wiring| &wiring.program).clone(),
            wiring,
            controller: slot.driver.as_ref().map(|driver| driver.controller.clone()),
            is_broken: waiting_for.as_ref().is_some_and(|obstacle| !obstacle.is_routine()),
            waiting_for: waiting_for.map(|obstacle| obstacle.to_string()),
            is_newer_broken: newer_held_by.is_some_and(|obstacle| !obstacle.is_routine()),
            newer_waits_for: newer_held_by.map(ToString::to_string),
            shards: self.sharding.as_ref().filter(|_| is_split).map(|it| it.status(name, slot.split.as_ref())),
            unserved: slot.wired.as_ref().map_or_else(Vec::new, |(_, set)| self.watches.unserved(set)),
        }
    }

    /// Whether plans may be under way for the same keys. A controller that was renamed has those of its old name.
    fn has_predecessor(&self, program: &Program) -> bool {
        let name = &program.manifest.name;
        let kind = |program: &Program| program.manifest.primary().map(|source| source.kind.clone());
        let retiring = self.retiring.iter().map(|(name, retiring)| (name, &retiring.program));
        retiring.chain(self.sharding.iter().flat_map(Sharding::departed)).any(|(other, earlier)| {
            let is_near = tenant_of(other).is_none_or(|tenant| Some(tenant) == tenant_of(name));
            other == name || is_near && kind(earlier) == kind(program)
        })
    }

    /// The moment with which the slot's caches must have caught up. A standby's need not.
    fn must_see(&self, slot: &ControllerSlot, term: Option<&Term>) -> Option<Instant> {
        if let Some(split) = &slot.split {
            return split.caught_up;
        }
        // One with only webhooks answers alike on every replica, and has no writes to find.
        let has_keys = slot.wired.as_ref().is_none_or(|(wiring, _)| wiring.program.manifest.reconciler.is_some());
        let began = term.filter(|_| has_keys)?.began;
        let fresh = began.max(self.last_retired).max(slot.must_see.unwrap_or(began));
        Some(if slot.driver.is_some() { began } else { fresh })
    }

    /// Moves the slot to this version, unless its caches are not ready.
    fn upgrade(
        &mut self,
        slot: &mut ControllerSlot,
        program: &Arc<Program>,
        set: WatchSet,
        term: Option<&Term>,
    ) -> Result<(), Obstacle> {
        let moment = self.must_see(slot, term).filter(|_| program.manifest.reconciler.is_some());
        let obstacle = match &mut slot.wired {
            Some(wired) if slot.driver.is_some() => self.watches.obstacle_to_switch(wired, &set, moment),
            _ => self.watches.obstacle(&set, moment),
        };
        if let Some(obstacle) = obstacle {
            return Err(obstacle);
        }
        let is_reload = slot.wired.as_ref().is_some_and(|(wiring, _)| !Arc::ptr_eq(&wiring.program, program));
        // Like a missing right to list, this leaves the version before running.
        if is_reload
            && program.manifest.shards.is_some()
            && slot.wired.as_ref().is_some_and(|(wiring, _)| wiring.program.manifest.shards.is_none())
            && let Some(error) = self.sharding.as_ref().and_then(Sharding::obstacle)
        {
            return Err(error.into());
        }
        let is_current = |(wiring, old): &(Arc<Wiring>, WatchSet)| {
            old.watches.keys().eq(set.watches.keys()) && !wiring.lacks_candidate()
        };
        if !is_reload && slot.wired.as_ref().is_some_and(is_current) {
            return Ok(());
        }
        let wiring = self.watches.wire(program, &set)?;
        // Its keys and its client mean something else under another `for` kind or account.
        let identity = |program: &Program| {
            let Manifest { reconciler, service_account, .. } = &program.manifest;
            (
                program.manifest.primary().map(|source| source.kind.clone()),
                reconciler.is_some(),
                service_account.clone(),
            )
        };
        let is_other = |driver: &mut Driver| identity(&driver.controller.wiring().program) != identity(program);
        if let Some(driver) = slot.driver.take_if(is_other) {
            self.retire(driver);
        }
        if let Some(driver) = &slot.driver {
            driver.controller.rewire(wiring.clone());
        }
        slot.wired = Some((wiring, set));
        if is_reload {
            tracing::info!(controller = program.manifest.name, "reloaded");
            self.observability.metrics.count_switch(&program.manifest.name);
        }
        Ok(())
    }

    fn start(&mut self, wiring: &Arc<Wiring>, term: &Term, is_split: bool) -> Result<Driver, ConnectError> {
        let manifest = &wiring.program.manifest;
        let (api, discovery) = (self.watches.api(&manifest.service_account)?, self.watches.discovery.clone());
        let (environment, events) =
            ClusterEnvironment::new(&manifest.name, &api, discovery, term, self.permissions, Runner::new(&SCHEDULER));
        tracing::info!(controller = manifest.name, "started");
        let observers = self.observability.observers(&manifest.name);
        let start = if is_split { Controller::start_sharded } else { Controller::start };
        let controller = start(wiring.clone(), environment.clone(), self.ledger.clone(), observers);
        if term.follows_a_lapse {
            controller.expect_late_writes();
        }
        Ok(Driver::start(controller, environment, events))
    }
}
