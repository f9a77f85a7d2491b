//! What the host is running, for probes, metrics and the status page.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::cache::Informer;
use crate::cluster::Watch;
use crate::controller::{Controller, Stats, Wiring};
use crate::manifest::Program;
use crate::model::Kind;

#[derive(Clone)]
pub struct Member {
    /// The version in use, or the first one while it waits.
    pub program: Arc<Program>,
    /// Its caches, once they are filled.
    pub wiring: Option<Arc<Wiring>>,
    /// `None` on a standby.
    pub controller: Option<Arc<Controller>>,
    /// Why it is not ready.
    pub waiting_for: Option<String>,
}

impl Member {
    pub fn name(&self) -> &str {
        &self.program.manifest.name
    }

    /// All zero on a standby.
    pub fn stats(&self) -> Stats {
        self.controller.as_ref().map_or(Stats::default(), |controller| controller.stats())
    }

    /// None until its caches are filled.
    pub fn informers_of(&self, kind: &Kind) -> &[Arc<Informer>] {
        self.wiring.as_ref().map_or(&[], |wiring| wiring.informers_of(kind))
    }
}

/// The supervisor publishes a whole snapshot whenever anything in it changes.
pub struct Roster(RwLock<Snapshot>);

#[derive(Clone, Default)]
pub struct Snapshot {
    pub members: Vec<Member>,
    /// Each with the service account that it impersonates, or "".
    pub watches: Vec<(String, Arc<Watch>)>,
    /// The controllers whose newest version is loaded, and waits for its caches.
    pub outdated: BTreeSet<String>,
    /// Kinds that the cluster does not have, so that their watches hear nothing.
    pub missing: BTreeSet<Kind>,
    /// `None` without leader election.
    pub leading: Option<bool>,
    /// What holds back the whole host.
    pub problem: Option<String>,
}

impl Default for Roster {
    fn default() -> Self {
        Self(RwLock::new(Snapshot { problem: Some("loading manifests and modules".into()), ..Snapshot::default() }))
    }
}

impl Roster {
    pub fn members(&self) -> Vec<Member> {
        self.0.read().members.clone()
    }

    /// One line for each thing that keeps the host from being ready.
    pub fn obstacles(&self) -> Vec<String> {
        let Snapshot { members, problem, .. } = &*self.0.read();
        let waiting = |member: &Member| Some(format!("controller {}: {}", member.name(), member.waiting_for.as_ref()?));
        problem.iter().cloned().chain(members.iter().filter_map(waiting)).collect()
    }

    pub fn snapshot(&self) -> Snapshot {
        self.0.read().clone()
    }

    pub fn publish(&self, snapshot: Snapshot) {
        *self.0.write() = snapshot;
    }

    pub fn hold(&self, problem: String) {
        self.0.write().problem = Some(problem);
    }
}
