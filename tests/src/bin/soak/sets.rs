//! StatefulWidgets for `pvc-retention` and its guard. This plays their users and their controller, and keeps its own
//! book of every claim. Policies change, and sets and Pods are deleted, at any moment and whatever the hosts are doing.

use std::collections::BTreeMap;

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use trimtab_testbed::namespace::unique;
use trimtab_testbed::prelude::*;
use trimtab_testbed::stories::claims::{Retention, Set};

const MOST_REPLICAS: u32 = 3;

pub struct Sets<'a> {
    ns: &'a Namespace,
    live: Vec<Book<'a>>,
    deleted: Vec<Book<'a>>,
    /// The UIDs of claims that the garbage collector must remove.
    doomed: Vec<Value>,
    /// Those of claims that go if a host has seen their set's delete, and otherwise stay.
    doomed_if_seen: Vec<Value>,
}

struct Book<'a> {
    set: Set<'a>,
    replicas: u32,
    /// What became of the set, for a failure's message.
    fate: String,
    /// The UID of each claim that must exist, by ordinal.
    claims: BTreeMap<u32, Value>,
    /// The name of a claim that no host manages, and that named the set just before an orphaning delete.
    control: Option<String>,
}

/// What became of the claims.
pub struct Tally {
    pub kept: usize,
    pub collected: usize,
    /// Of the claims that go only if a host has seen the delete: how many there were, and how many stayed.
    pub doomed_if_seen: usize,
    pub kept_in_doubt: usize,
    /// Lost in an orphaning delete together with its control claim, and so by the garbage collector alone.
    pub lost_by_collector: usize,
}

fn is_there(claim: &Value) -> bool {
    !claim.is_null() && claim["metadata"]["deletionTimestamp"].is_null()
}

impl<'a> Book<'a> {
    fn new(ns: &'a Namespace, retention: Retention) -> Self {
        let set = Set::create(ns, STATEFUL_WIDGET, &unique("set"), retention);
        Self { set, replicas: 0, fate: "the set exists".into(), claims: BTreeMap::new(), control: None }
    }

    /// Fails for any lost claim but those that it returns the number of.
    fn count_lost_by_collector(&self, ns: &Namespace) -> usize {
        let mut lost = 0;
        for (ordinal, uid) in &self.claims {
            let name = self.set.claim_name(*ordinal);
            let claim = ns.get(CLAIM, &name);
            if !is_there(&claim) || claim["metadata"]["uid"] != *uid {
                let is_control_lost = self.control.as_ref().is_some_and(|control| !is_there(&ns.get(CLAIM, control)));
                let (policy, pod) = (self.set.retention.name(), ns.get(POD, &self.set.pod_name(*ordinal)));
                assert!(
                    is_control_lost,
                    "claim {name} is lost, under {policy} with {} replicas; {}; its Pod: {}",
                    self.replicas, self.fate, pod["metadata"]
                );
                lost += 1;
            }
        }
        lost
    }

    fn check_owner(&self, ns: &Namespace, ordinal: u32) -> Result<(), String> {
        let wanted = if ordinal < self.replicas { self.set.kept_owner() } else { self.set.condemned_owner() };
        // A leftover claim gains no owner, but may keep the set.
        let is_leftover = ordinal >= self.replicas && !ns.exists(POD, &self.set.pod_name(ordinal));
        match self.set.owners(ordinal) {
            Some(owners) if is_leftover && (owners.is_empty() || owners == self.set.kept_owner()) => Ok(()),
            Some(owners) if owners == wanted && !self.set.is_pending(ordinal) => Ok(()),
            seen => Err(format!("claim {} is owned by {seen:?}, not {wanted:?}", self.set.claim_name(ordinal))),
        }
    }

    fn is_confirmed(&self, ordinal: u32, owner: &str) -> bool {
        self.set.owners(ordinal).as_deref() == Some(owner) && !self.set.is_pending(ordinal)
    }

    /// A terminating Pod's claim goes if it is surplus at any time before the Pod is released.
    fn write_off_surplus(&mut self, ns: &Namespace) {
        let is_going = |ordinal: &u32| {
            let pod = ns.get(POD, &self.set.pod_name(*ordinal));
            pod["metadata"]["deletionTimestamp"].is_string() || pod.is_null() && self.is_confirmed(*ordinal, "pod")
        };
        if self.set.retention.delete_when_scaled {
            for ordinal in Vec::from_iter((self.replicas..MOST_REPLICAS).filter(is_going)) {
                self.claims.remove(&ordinal);
            }
        }
    }

    /// Returns false while a claim or a Pod of the new range is on its way out.
    fn scale(&mut self, ns: &Namespace, replicas: u32) -> bool {
        let is_unsure = |ordinal| {
            !self.claims.contains_key(&ordinal)
                && ns.exists(CLAIM, &self.set.claim_name(ordinal))
                && (ns.exists(POD, &self.set.pod_name(ordinal))
                    || !matches!(self.set.owners(ordinal).as_deref(), Some("" | "set")))
        };
        if (0..replicas).any(is_unsure) {
            return false;
        }
        ns.merge(STATEFUL_WIDGET, self.set.name(), json!({"spec": {"replicas": replicas}}));
        self.replicas = replicas;
        for ordinal in 0..replicas {
            let (claim, pod) = (ns.get(CLAIM, &self.set.claim_name(ordinal)), self.set.pod_name(ordinal));
            let claim = if claim.is_null() { self.set.create_claim(ordinal, json!([])) } else { claim };
            self.claims.entry(ordinal).or_insert_with(|| claim["metadata"]["uid"].clone());
            if !ns.exists(POD, &pod) {
                ns.create(owned_by(&self.set.object, POD.object(&pod, self.set.object["spec"]["template"].clone())));
            }
        }
        true
    }

    fn change_policy(&mut self, random: &mut StdRng) {
        self.set.retention = *Retention::ALL.choose(random).expect("there are four");
        self.set.set_retention(self.set.retention);
    }
}

impl<'a> Sets<'a> {
    pub fn new(ns: &'a Namespace) -> Self {
        let live = Retention::ALL.repeat(3).into_iter().map(|retention| Book::new(ns, retention)).collect();
        Self { ns, live, deleted: Vec::new(), doomed: Vec::new(), doomed_if_seen: Vec::new() }
    }

    /// Returns whether it found something to change.
    pub fn change(&mut self, random: &mut StdRng) -> bool {
        let (ns, index) = (self.ns, random.random_range(0..self.live.len()));
        let book = &mut self.live[index];
        book.count_lost_by_collector(ns);
        match random.random_range(0..40) {
            0..4 => {
                if random.random_bool(0.5) {
                    book.change_policy(random);
                }
                let propagation = if random.random_bool(0.5) { Propagation::Orphan } else { Propagation::Background };
                self.delete(index, propagation);
                return true;
            }
            4..8 => book.change_policy(random),
            8..26 => {
                if !book.scale(ns, random.random_range(0..=MOST_REPLICAS)) {
                    return false;
                }
            }
            _ => {
                let ordinal = random.random_range(0..MOST_REPLICAS);
                if !is_there(&ns.get(POD, &book.set.pod_name(ordinal))) {
                    return false;
                }
                let goes = ordinal >= book.replicas && book.set.retention.delete_when_scaled;
                ns.delete(POD, &book.set.pod_name(ordinal));
                if goes {
                    book.claims.remove(&ordinal);
                }
            }
        }
        book.write_off_surplus(ns);
        true
    }

    fn delete(&mut self, index: usize, propagation: Propagation) {
        let (ns, retention) = (self.ns, self.live[index].set.retention);
        let mut book = std::mem::replace(&mut self.live[index], Book::new(ns, retention));
        book.write_off_surplus(ns);
        if matches!(propagation, Propagation::Orphan) {
            // The collector orphans only the dependents that it knows of, and it lags after an API server's restart.
            let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
            let control = owned_by(&book.set.object, CLAIM.object(&unique("control"), json!({"spec": spec})));
            book.control = Some(name_of(&ns.create(control)).to_owned());
        } else {
            // With no such claim, a host that misses the delete cannot tell it from an orphaning one.
            let has_witness =
                retention.delete_with_set && (0..book.replicas).any(|ordinal| book.is_confirmed(ordinal, "set"));
            for (ordinal, uid) in std::mem::take(&mut book.claims) {
                let is_surplus = retention.delete_when_scaled && ordinal >= book.replicas;
                let owner = if is_surplus { "pod" } else { "set" };
                if !is_surplus && !retention.delete_with_set {
                    book.claims.insert(ordinal, uid);
                } else if book.is_confirmed(ordinal, owner) && book.set.is_held() {
                    // One with no confirmed owner is in doubt, and may stay.
                    if is_surplus && !has_witness { self.doomed_if_seen.push(uid) } else { self.doomed.push(uid) }
                }
            }
        }
        ns.delete_with(STATEFUL_WIDGET, book.set.name(), propagation);
        book.fate = format!("{propagation:?} deletion of the set at {}", jiff::Timestamp::now());
        self.deleted.push(book);
    }

    pub fn check(&self) -> Result<Tally, String> {
        let (ns, books) = (self.ns, || self.live.iter().chain(&self.deleted));
        for book in &self.live {
            book.claims.keys().try_for_each(|ordinal| book.check_owner(ns, *ordinal))?;
        }
        if let Some(book) = self.deleted.iter().find(|book| ns.exists(STATEFUL_WIDGET, book.set.name())) {
            return Err(format!("{} is still being deleted", book.set.name()));
        }
        if let Some(pod) = ns.list(POD).iter().find(|pod| !is_there(pod) && pod["metadata"]["finalizers"].is_array()) {
            return Err(format!("Pod {} is still held", name_of(pod)));
        }
        let mut kept_in_doubt = 0;
        for claim in ns.list(CLAIM) {
            let metadata = &claim["metadata"];
            let is_in_doubt = self.doomed_if_seen.contains(&metadata["uid"]);
            if self.doomed.contains(&metadata["uid"]) || is_in_doubt && metadata["ownerReferences"].is_array() {
                return Err(format!("a claim should be gone: {metadata}"));
            }
            kept_in_doubt += usize::from(is_in_doubt);
        }
        let lost_by_collector = books().map(|book| book.count_lost_by_collector(ns)).sum();
        let kept = books().map(|book| book.claims.len()).sum::<usize>() - lost_by_collector;
        let (collected, doomed_if_seen) = (self.doomed.len(), self.doomed_if_seen.len());
        Ok(Tally { kept, collected, doomed_if_seen, kept_in_doubt, lost_by_collector })
    }
}
