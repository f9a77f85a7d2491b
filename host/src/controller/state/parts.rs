//! The parts of a controller's memory, joined to the version of the controller that runs.

use std::sync::Arc;

use super::calls::Calls;
use super::fights::Fights;
use super::journal::ChangeJournal;
use super::late::LateWrites;
use super::ledger::Ledger;
use super::mappers::WaitingMappers;
use super::own_writes::OwnWrites;
use super::records::KeyRecords;
use super::runaways::Runaways;
use super::schedule::Schedule;
use super::series::PolicySeries;
use super::troubles::Troubles;
use crate::cache::Overlay;
use crate::controller::wiring::Wiring;
use crate::manifest::Verb;
use crate::model::{Key, Kind, KindInfo, Object, Time};

pub struct State {
    pub(super) wiring: Arc<Wiring>,
    /// Of the `for` kind.
    pub primary_info: KindInfo,
    pub own_writes: OwnWrites,
    pub records: KeyRecords,
    pub mappers: WaitingMappers,
    pub schedule: Schedule,
    pub journal: ChangeJournal,
    pub calls: Calls,
    pub series: PolicySeries,
    pub(in crate::controller) troubles: Troubles,
    pub runaways: Runaways,
    pub fights: Fights,
    pub late_writes: LateWrites,
}

impl State {
    pub fn new(wiring: Arc<Wiring>, ledger: Arc<Ledger>) -> Self {
        Self {
            schedule: Schedule::new(wiring.program.manifest.name.clone(), ledger),
            wiring,
            primary_info: KindInfo::default(),
            own_writes: OwnWrites::default(),
            records: KeyRecords::default(),
            mappers: WaitingMappers::default(),
            journal: ChangeJournal::default(),
            calls: Calls::default(),
            series: PolicySeries::default(),
            troubles: Troubles::default(),
            runaways: Runaways::default(),
            fights: Fights::default(),
            late_writes: LateWrites::default(),
        }
    }

    pub fn wiring(&self) -> &Arc<Wiring> {
        &self.wiring
    }

    /// The object as all sources of its kind have it, with the controller's own writes.
    pub fn get(&self, kind: &Kind, key: &Key) -> Option<Object> {
        self.own_writes.overlay().get(self.wiring.informers_of(kind), kind, key)
    }

    /// The key's object as the `for` source alone has it.
    pub fn subject(&self, key: &Key) -> Option<Object> {
        let kind = &self.wiring.program.manifest.primary()?.kind;
        self.own_writes.overlay().get(&self.wiring.informers[0], kind, key)
    }

    /// From now on a finalizer may land on the object, even after it has left the selector.
    pub fn subject_for_reconciler(&mut self, key: &Key) -> Option<Object> {
        let (object, manifest) = (self.subject(key)?, &self.wiring.program.manifest);
        if manifest.primary().is_some_and(|primary| manifest.allows(&primary.kind, Verb::Finalizers)) {
            self.records.mark_releasable(key);
        }
        Some(object)
    }

    /// How often the kind has been listed. Noted before a request, it tells whether a list may have skipped the reply.
    pub fn lists(&self, kind: &Kind) -> u64 {
        Overlay::lists(self.wiring.informers_of(kind))
    }

    pub fn has_work(&self) -> bool {
        self.schedule.has_work(self.wiring.program.manifest.workers)
    }

    pub fn next_due(&self) -> Option<Time> {
        if self.schedule.is_stopped() {
            return None;
        }
        [self.schedule.next_due(), self.mappers.next_due(), self.late_writes.next_due()].into_iter().flatten().min()
    }

    pub fn stop(&mut self) {
        self.schedule.stop();
        self.calls = Calls::default();
        self.series = PolicySeries::default();
    }
}
