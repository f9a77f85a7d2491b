//! What the host is running, for probes, metrics and the status page.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::RwLock;

use super::fault::{Fault, FaultReason};
use super::shards::ShardStatus;
use crate::cache::Informer;
use crate::cluster::{Leader, Watch};
use crate::controller::{Controller, Stats, Wiring};
use crate::manifest::load::Problem;
use crate::manifest::{Program, tenant_of};
use crate::model::Kind;

#[derive(Clone)]
pub struct Member {
    /// The version in use, or the first one while it waits.
    pub program: Arc<Program>,
    /// Its caches, once they are filled.
    pub wiring: Option<Arc<Wiring>>,
    /// `None` on a standby, unless it has shards.
    pub controller: Option<Arc<Controller>>,
    /// Why it is not ready.
    pub waiting_for: Option<String>,
    /// Whether that is a fault, such as a missing kind, and not a wait that every start has.
    pub is_broken: bool,
    /// Why a newer version that is loaded is not in use.
    pub newer_waits_for: Option<String>,
    /// Whether that is a fault.
    pub is_newer_broken: bool,
    pub unserved: Vec<Unserved>,
    /// `None` if one host has all its keys.
    pub shards: Option<ShardStatus>,
}

/// One of a controller's namespaces that it cannot serve, while it serves the others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unserved {
    pub namespace: String,
    pub cause: String,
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
    /// Those of the last load. A controller that has one, and is a member, runs its last good version.
    pub problems: Vec<Problem>,
    /// Whether a broken file or directory may hold controllers whose names are not known.
    pub has_unnamed: bool,
    /// The controllers whose modules are still being compiled or configured.
    pub loading: BTreeSet<String>,
    /// Each with the service account that it impersonates, or "".
    pub watches: Vec<(String, Arc<Watch>)>,
    /// Kinds that the cluster does not have, so that their watches hear nothing.
    pub missing: BTreeSet<Kind>,
    /// `None` without leader election.
    pub leading: Option<bool>,
    /// This replica's, in an election.
    pub identity: Option<String>,
    /// Who held the Lease when it was last read.
    pub leader: Option<Leader>,
    /// What another replica may be running, and this one cannot run, or not yet. `None` is what has no known name.
    pub shortfall: Vec<Option<String>>,
    /// Of controllers that were removed lately.
    pub removals: Vec<Fault>,
    /// Whether the host has just started, and some controllers are still loading or listing.
    pub is_warming_up: bool,
    /// What holds back the whole host.
    pub problem: Option<String>,
}

impl Snapshot {
    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name() == name)
    }

    pub fn has_shards(&self) -> bool {
        self.members.iter().any(|member| member.shards.is_some())
    }

    /// Of all controllers, whether or not they have loaded.
    pub fn names(&self) -> BTreeSet<&str> {
        let broken = self.problems.iter().filter_map(|problem| problem.controller.as_deref());
        self.members.iter().map(Member::name).chain(self.loading.iter().map(String::as_str)).chain(broken).collect()
    }

    /// Without the resources, which are tenants' and so must not count for the host's readiness, Lease or Events.
    pub fn mounted(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| tenant_of(member.name()).is_none())
    }

    pub fn mounted_names(&self) -> BTreeSet<&str> {
        self.names().into_iter().filter(|name| tenant_of(name).is_none()).collect()
    }

    fn mounted_problems(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| problem.controller.as_deref().and_then(tenant_of).is_none())
    }

    /// Why that controller is not ready, a line for each cause. `None` if there is no such controller.
    pub fn obstacles_of(&self, name: &str) -> Option<Vec<String>> {
        if let Some(member) = self.member(name) {
            return Some(member.waiting_for.iter().map(|cause| format!("controller {name}: {cause}")).collect());
        }
        let own = self.problems.iter().filter(|problem| problem.controller.as_deref() == Some(name));
        let mut causes = Vec::from_iter(own.map(ToString::to_string));
        if self.loading.contains(name) {
            causes.push(format!("controller {name}: its modules are being loaded"));
        }
        if causes.is_empty() && self.has_unnamed {
            causes.extend(self.mounted_problems().map(|problem| format!("controller {name} may be in {problem}")));
        }
        if causes.is_empty() { None } else { Some(causes) }
    }

    /// Why this replica must not replace another yet, a line for each cause.
    pub fn rollout_obstacles(&self) -> Vec<String> {
        self.shortfall.iter().flat_map(|name| self.causes_of_shortfall(name.as_deref())).collect()
    }

    fn causes_of_shortfall(&self, name: Option<&str>) -> Vec<String> {
        let Some(name) = name else { return self.mounted_problems().map(ToString::to_string).collect() };
        let mut causes = self.obstacles_of(name).unwrap_or_else(|| vec![format!("controller {name} is not here")]);
        for Unserved { namespace, cause } in self.member(name).into_iter().flat_map(|member| &member.unserved) {
            causes.push(format!("controller {name}: namespace {namespace} is not served: {cause}"));
        }
        causes
    }

    /// Whether it only waits for what every start waits for.
    pub fn is_starting(&self, name: &str) -> bool {
        match self.member(name) {
            Some(member) => member.waiting_for.is_some() && !member.is_broken,
            None => self.loading.contains(name),
        }
    }

    /// All that is wrong with single controllers and files.
    pub fn faults(&self) -> Vec<Fault> {
        let mut faults = Vec::new();
        for problem in &self.problems {
            let (controller, cause) = (problem.controller.clone(), problem.to_string());
            faults.push(Fault { controller, reason: FaultReason::LoadFailed, cause });
        }
        for member in &self.members {
            let mut add = |reason, cause: &str| {
                let cause = format!("controller {}: {cause}", member.name());
                faults.push(Fault { controller: Some(member.name().to_owned()), reason, cause });
            };
            if let Some(cause) = member.waiting_for.as_ref().filter(|_| member.is_broken) {
                add(FaultReason::NotReady, cause);
            }
            if let Some(cause) = member.newer_waits_for.as_ref().filter(|_| member.is_newer_broken) {
                add(FaultReason::Outdated, &format!("its new version waits: {cause}"));
            }
            for Unserved { namespace, cause } in &member.unserved {
                add(FaultReason::NamespaceNotServed, &format!("namespace {namespace} is not served: {cause}"));
            }
            for cause in member.controller.iter().flat_map(|controller| controller.stranded.lock().clone()) {
                add(FaultReason::Removed, &cause);
            }
        }
        // Without a leader there is no other replica to speak of.
        for name in self.shortfall.iter().filter(|_| self.leader.is_some()) {
            if !name.as_ref().is_some_and(|name| self.is_starting(name)) {
                let what = name.as_ref().map_or("all its files".to_owned(), |name| format!("controller {name}"));
                let causes = self.causes_of_shortfall(name.as_deref()).join("; ");
                let cause = format!("this replica must not replace the leader, since it cannot run {what}: {causes}");
                faults.push(Fault { controller: name.clone(), reason: FaultReason::RolloutHeld, cause });
            }
        }
        faults.extend(self.removals.iter().cloned());
        faults
    }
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

    /// One line for each thing that keeps the host or a controller from being ready.
    pub fn obstacles(&self) -> Vec<String> {
        let snapshot = self.0.read();
        let waiting = |member: &Member| Some(format!("controller {}: {}", member.name(), member.waiting_for.as_ref()?));
        snapshot.problem.iter().cloned().chain(snapshot.mounted().filter_map(waiting)).collect()
    }

    /// With no copy, for what is quickly done.
    pub fn read<T>(&self, look: impl FnOnce(&Snapshot) -> T) -> T {
        look(&self.0.read())
    }

    pub fn snapshot(&self) -> Snapshot {
        self.0.read().clone()
    }

    pub fn publish(&self, snapshot: Snapshot) {
        // The old one may hold the last reference to a large cache, which must not be freed under the lock.
        let old = std::mem::replace(&mut *self.0.write(), snapshot);
        drop(old);
    }

    pub fn hold(&self, problem: String) {
        self.0.write().problem = Some(problem);
    }
}
