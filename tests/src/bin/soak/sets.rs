//! StatefulWidgets for `pvc-retention`. This plays their controller, and keeps its own book of every claim.

use std::collections::BTreeMap;
use std::thread::sleep;

use rand::Rng;
use rand::rngs::StdRng;
use trimtab_testbed::namespace::unique;
use trimtab_testbed::prelude::*;
use trimtab_testbed::stories::claims::{Retention, Set};

pub struct Sets<'a> {
    ns: &'a Namespace,
    live: Vec<Book<'a>>,
    deleted: Vec<Book<'a>>,
    /// The UIDs of claims that the garbage collector must remove.
    doomed: Vec<Value>,
}

struct Book<'a> {
    set: Set<'a>,
    replicas: u32,
    /// What became of the set, for a failure's message.
    fate: String,
    /// The UID of each claim that must exist, by ordinal.
    claims: BTreeMap<u32, Value>,
}

impl<'a> Book<'a> {
    fn new(ns: &'a Namespace, retention: Retention) -> Self {
        let set = Set::create(ns, STATEFUL_WIDGET, &unique("set"), retention);
        Self { set, replicas: 0, fate: "the set exists".into(), claims: BTreeMap::new() }
    }

    fn assert_none_lost(&self, ns: &Namespace) {
        for (ordinal, uid) in &self.claims {
            let name = self.set.claim_name(*ordinal);
            let metadata = &ns.get(CLAIM, &name)["metadata"];
            let is_there = metadata["uid"] == *uid && metadata["deletionTimestamp"].is_null();
            assert!(is_there, "claim {name} is lost, under {}; {}: {metadata:#}", self.set.retention.name(), self.fate);
        }
    }

    fn check_owner(&self, ordinal: u32) -> Result<(), String> {
        let wanted = if ordinal < self.replicas { self.set.kept_owner() } else { self.set.condemned_owner() };
        match self.set.owners(ordinal) {
            Some(owners) if owners == wanted => Ok(()),
            seen => Err(format!("claim {} is owned by {seen:?}, not {wanted:?}", self.set.claim_name(ordinal))),
        }
    }

    fn check_owners(&self) -> Result<(), String> {
        self.claims.keys().try_for_each(|ordinal| self.check_owner(*ordinal))
    }
}

impl<'a> Sets<'a> {
    pub fn new(ns: &'a Namespace) -> Self {
        let live = Retention::ALL.repeat(3).into_iter().map(|retention| Book::new(ns, retention)).collect();
        Self { ns, live, deleted: Vec::new(), doomed: Vec::new() }
    }

    /// Returns whether it found something to change. Like the built-in controller, it deletes a Pod, or a set
    /// with its claims, only once those have the right owners.
    pub fn change(&mut self, random: &mut StdRng) -> bool {
        let (ns, index) = (self.ns, random.random_range(0..self.live.len()));
        let book = &mut self.live[index];
        book.assert_none_lost(ns);
        match random.random_range(0..40) {
            0 if book.check_owners().is_ok() && collector_is_current(ns) => self.delete(index, Propagation::Orphan),
            1 if book.check_owners().is_ok() => self.delete(index, Propagation::Background),
            2..22 => {
                let replicas = random.random_range(0..4);
                let is_going =
                    |ordinal| !book.claims.contains_key(&ordinal) && ns.exists(CLAIM, &book.set.claim_name(ordinal));
                if replicas == book.replicas || (0..replicas).any(is_going) {
                    return false;
                }
                book.set.scale(replicas);
                book.replicas = replicas;
                for ordinal in 0..replicas {
                    let uid = || ns.get(CLAIM, &book.set.claim_name(ordinal))["metadata"]["uid"].take();
                    book.claims.entry(ordinal).or_insert_with(uid);
                }
            }
            _ => {
                let may_go =
                    |ordinal: &u32| ns.exists(POD, &book.set.pod_name(*ordinal)) && book.check_owner(*ordinal).is_ok();
                let Some(ordinal) = (book.replicas..4).rfind(may_go) else { return false };
                ns.delete(POD, &book.set.pod_name(ordinal));
                if book.set.retention.delete_when_scaled {
                    self.doomed.extend(book.claims.remove(&ordinal));
                }
            }
        }
        true
    }

    fn delete(&mut self, index: usize, propagation: Propagation) {
        let retention = self.live[index].set.retention;
        let mut book = std::mem::replace(&mut self.live[index], Book::new(self.ns, retention));
        self.ns.delete_with(STATEFUL_WIDGET, book.set.name(), propagation);
        book.fate = format!("{propagation:?} deletion of the set at {}", jiff::Timestamp::now());
        if matches!(propagation, Propagation::Background) {
            let goes = |ordinal: &u32, _: &mut Value| {
                retention.delete_with_set || retention.delete_when_scaled && *ordinal >= book.replicas
            };
            self.doomed.extend(book.claims.extract_if(.., goes).map(|(_, uid)| uid));
        }
        self.deleted.push(book);
    }

    /// Returns how many claims have rightly stayed, and how many have rightly gone.
    pub fn check(&self) -> Result<(usize, usize), String> {
        let books = || self.live.iter().chain(&self.deleted);
        books().for_each(|book| book.assert_none_lost(self.ns));
        self.live.iter().try_for_each(Book::check_owners)?;
        if let Some(book) = self.deleted.iter().find(|book| self.ns.exists(STATEFUL_WIDGET, book.set.name())) {
            return Err(format!("{} is still being deleted", book.set.name()));
        }
        match self.ns.list(CLAIM).iter().find(|claim| self.doomed.contains(&claim["metadata"]["uid"])) {
            Some(claim) => Err(format!("a claim should be gone: {}", claim["metadata"])),
            None => Ok((books().map(|book| book.claims.len()).sum(), self.doomed.len())),
        }
    }
}

/// Whether the garbage collector has seen every change to a claim so far. It orphans only the dependents that it
/// knows of and later deletes the others, whoever wrote their references; and it lags after an API server's restart.
fn collector_is_current(ns: &Namespace) -> bool {
    let name = unique("canary");
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "absent", "uid": name});
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    ns.create(CLAIM.object(&name, json!({"metadata": {"ownerReferences": [owner]}, "spec": spec})));
    (0..20).any(|_| {
        sleep(Duration::from_millis(50));
        let canary = ns.get(CLAIM, &name);
        canary.is_null() || canary["metadata"]["deletionTimestamp"].is_string()
    })
}
