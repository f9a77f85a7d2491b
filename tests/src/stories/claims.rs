//! `pvc-retention`: claims follow a set's retention policy, and the real garbage collector removes them.

use std::ops::Range;

use super::{Say, shipped_manifest};
use crate::api::documents;
use crate::prelude::*;

/// By which the guard holds a set or a Pod.
pub const FINALIZER: &str = "trimtab.dev/pvc-retention";

/// The shipped manifest, turned to the custom kind.
pub fn manifest() -> String {
    let mut controller = documents(&shipped_manifest("pvc-retention")).remove(0);
    controller["metadata"]["name"] = "widget-claims".into();
    controller["spec"]["for"] = STATEFUL_WIDGET.with(controller["spec"]["for"].take());
    for write in controller["spec"]["writes"].as_array_mut().expect("a list of writes") {
        if write["kind"] == "StatefulSet" {
            *write = STATEFUL_WIDGET.with(write.take());
        }
    }
    controller.to_string()
}

/// A manifest without the guard and its grants.
pub fn unguarded(manifest: &str) -> String {
    let mut controller = documents(manifest).remove(0);
    controller["spec"]["policies"] = json!({});
    let writes = controller["spec"]["writes"].as_array_mut().expect("a list of writes");
    writes.retain(|write| write["kind"] == "PersistentVolumeClaim");
    controller.to_string()
}

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub delete_with_set: bool,
    pub delete_when_scaled: bool,
}

impl Retention {
    pub const DELETE: Self = Self { delete_with_set: true, delete_when_scaled: true };
    pub const RETAIN: Self = Self { delete_with_set: false, delete_when_scaled: false };
    pub const ALL: [Self; 4] = [
        Self::RETAIN,
        Self { delete_with_set: true, delete_when_scaled: false },
        Self { delete_with_set: false, delete_when_scaled: true },
        Self::DELETE,
    ];

    /// `whenDeleted` and `whenScaled`.
    fn words(self) -> [&'static str; 2] {
        [self.delete_with_set, self.delete_when_scaled].map(|delete| if delete { "Delete" } else { "Retain" })
    }

    /// Such as `delete-retain`.
    pub fn name(self) -> String {
        self.words().join("-").to_lowercase()
    }
}

/// A StatefulSet or a StatefulWidget, with one claim template. For the latter, this also makes the Pods and claims.
pub struct Set<'a> {
    ns: &'a Namespace,
    pub object: Value,
    pub retention: Retention,
}

impl<'a> Set<'a> {
    /// With no replicas yet.
    pub fn create(ns: &'a Namespace, kind: Kind, name: &str, retention: Retention) -> Self {
        let [when_deleted, when_scaled] = retention.words();
        let spec = json!({
            "replicas": 0, "serviceName": name, "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": {"app": name}}, "template": pod_template(name),
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec()}],
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted, "whenScaled": when_scaled},
        });
        Self { ns, object: ns.create(kind.object(name, json!({"spec": spec}))), retention }
    }

    pub fn name(&self) -> &str {
        name_of(&self.object)
    }

    pub fn kind(&self) -> Kind<'_> {
        Kind::of(&self.object)
    }

    pub fn pod_name(&self, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.name())
    }

    pub fn claim_name(&self, ordinal: u32) -> String {
        format!("data-{}", self.pod_name(ordinal))
    }

    pub fn create_claim(&self, ordinal: u32, owners: Value) -> Value {
        let metadata = json!({"labels": {"app": self.name()}, "ownerReferences": owners});
        self.ns.create(CLAIM.object(&self.claim_name(ordinal), json!({"metadata": metadata, "spec": claim_spec()})))
    }

    pub fn set_owners(&self, ordinal: u32, owners: Value) {
        self.ns.merge(CLAIM, &self.claim_name(ordinal), json!({"metadata": {"ownerReferences": owners}}));
    }

    /// Changes the policy in the cluster, and not [`Self::retention`].
    pub fn set_retention(&self, retention: Retention) {
        let [when_deleted, when_scaled] = retention.words();
        let policy = json!({"whenDeleted": when_deleted, "whenScaled": when_scaled});
        self.ns.merge(self.kind(), self.name(), json!({"spec": {"persistentVolumeClaimRetentionPolicy": policy}}));
    }

    pub fn is_held(&self) -> bool {
        items(&self.ns.get(self.kind(), self.name())["metadata"]["finalizers"]).contains(&FINALIZER.into())
    }

    /// Whether the claim's reference is one that the guard has yet to confirm.
    pub fn is_pending(&self, ordinal: u32) -> bool {
        self.ns.get(CLAIM, &self.claim_name(ordinal))["metadata"]["annotations"]["trimtab.dev/pending-owner"]
            .is_string()
    }

    /// Sets `replicas`, and waits for that many Pods and claims. A StatefulWidget's surplus Pods stay.
    pub fn scale(&self, replicas: u32) {
        let set = self.ns.merge(self.kind(), self.name(), json!({"spec": {"replicas": replicas}}));
        for ordinal in 0..replicas {
            let pod = self.pod_name(ordinal);
            if self.kind() != STATEFUL_SET && !self.ns.exists(POD, &pod) {
                if !self.ns.exists(CLAIM, &self.claim_name(ordinal)) {
                    self.create_claim(ordinal, json!([]));
                }
                self.ns.create(owned_by(&set, POD.object(&pod, set["spec"]["template"].clone())));
            }
            self.ns.wait_for(POD, &pod);
        }
    }

    /// The claim's owners, in order: `set`, `pod` or another's name, then `?` if it is not the controller.
    /// `None` once the claim is deleted or being deleted.
    pub fn owners(&self, ordinal: u32) -> Option<String> {
        let claim = self.ns.get(CLAIM, &self.claim_name(ordinal));
        let describe = |owner: &Value| {
            let who = match owner["name"].as_str().unwrap_or_default() {
                _ if owner["uid"] == self.object["metadata"]["uid"] => "set",
                name if name == self.pod_name(ordinal) && owner["kind"] == "Pod" => "pod",
                name => name,
            };
            format!("{who}{}", if owner["controller"] == true { "" } else { "?" })
        };
        let owners: Vec<_> = items(&claim["metadata"]["ownerReferences"]).iter().map(describe).collect();
        (!claim.is_null() && claim["metadata"]["deletionTimestamp"].is_null()).then(|| owners.join(" "))
    }

    /// Waits until these claims have these [`Self::owners`], or with `None` until they are gone.
    #[track_caller]
    pub fn wait_for_claims(&self, ordinals: Range<u32>, owners: Option<&str>) {
        for ordinal in ordinals {
            let claim = self.claim_name(ordinal);
            match owners {
                Some(owners) => {
                    let state = || (self.owners(ordinal), self.is_pending(ordinal));
                    eventually_eq(&format!("{claim} has its owners"), (Some(owners.to_owned()), false), state)
                }
                None => self.ns.wait_until_gone(CLAIM, &claim),
            }
        }
    }

    /// The owner that a claim in range should have.
    pub fn kept_owner(&self) -> &'static str {
        if self.retention.delete_with_set { "set" } else { "" }
    }

    /// The owner that a claim out of range should have while its Pod exists.
    pub fn condemned_owner(&self) -> &'static str {
        if self.retention.delete_when_scaled { "pod" } else { self.kept_owner() }
    }
}

fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

/// The host runs both [`manifest`] and the shipped one.
pub fn play(ns: &Namespace, host: &Host, say: Say) {
    follow_the_four_policies(ns, host, say);
    repair_an_edit(ns, host, say);
}

/// For a host with the guard.
pub fn play_guarded(ns: &Namespace, host: &Host, say: Say) {
    play(ns, host, say);

    let [saved, exempt] = ["saved", "exempt"].map(|name| Set::create(ns, STATEFUL_WIDGET, name, Retention::DELETE));
    for set in [&saved, &exempt] {
        set.scale(3);
        set.wait_for_claims(0..3, Some("set"));
    }
    host.process.signal(Signal::STOP);
    saved.set_retention(Retention::RETAIN);
    ns.merge(CLAIM, &exempt.claim_name(0), json!({"metadata": {"annotations": {"trimtab.dev/retain": "true"}}}));
    for set in [&saved, &exempt] {
        ns.delete(STATEFUL_WIDGET, set.name());
        assert!(set.is_held());
    }
    say("While the host is frozen, one set is changed to Retain and deleted at once. The guard holds it.");
    say("Another is deleted just after one of its claims was annotated with trimtab.dev/retain.");
    host.process.signal(Signal::CONT);
    ns.wait_until_gone(STATEFUL_WIDGET, saved.name());
    exempt.wait_for_claims(1..3, None);
    saved.wait_for_claims(0..3, Some(""));
    exempt.wait_for_claims(0..1, Some(""));
    say("The host wakes, and both sets go. The first keeps all 3 claims, and the second the annotated one.");
}

fn repair_an_edit(ns: &Namespace, host: &Host, say: Say) {
    let set = Set::create(ns, STATEFUL_SET, "db", Retention::DELETE);
    set.scale(1);
    set.wait_for_claims(0..1, Some("set"));
    let repairs =
        || host.requests(Match::writes().named("data-db-0")).iter().filter(|one| one.code == Some(200)).count();
    host.settles();
    let before = repairs();

    set.set_owners(0, Value::Null);
    set.wait_for_claims(0..1, Some("set"));
    // The guard marks a claim before the write, and takes the mark off after it.
    eventually_eq("it was the host that repaired the claim", before + if set.is_held() { 3 } else { 1 }, repairs);
    say("Someone strips the owner from a real StatefulSet's claim: the host puts it back.");
}

fn follow_the_four_policies(ns: &Namespace, host: &Host, say: Say) {
    let sets = Retention::ALL.map(|retention| Set::create(ns, STATEFUL_WIDGET, &retention.name(), retention));
    let claims_left = |set: &Set| (0..3).filter(|ordinal| set.owners(*ordinal).is_some()).count();
    let tally = |event: &str, wanted: [usize; 4]| {
        host.settles();
        assert_eq!(sets.each_ref().map(claims_left), wanted, "the claims left when {event}");
        let counts: Vec<_> = sets.iter().zip(wanted).map(|(set, count)| format!("{} {count}", set.name())).collect();
        say(&format!("Claims when {event:<18} {}", counts.join(", ")));
    };
    say("Four sets of a custom kind, named after their policy: whenDeleted-whenScaled.");

    for set in &sets {
        set.scale(3);
        set.wait_for_claims(0..3, Some(set.kept_owner()));
    }
    tally("scaled to 3:", [3, 3, 3, 3]);

    for set in &sets {
        set.scale(1);
        set.wait_for_claims(1..3, Some(set.condemned_owner()));
        (1..3).for_each(|ordinal| ns.delete(POD, &set.pod_name(ordinal)));
        set.wait_for_claims(1..3, (!set.retention.delete_when_scaled).then_some(set.kept_owner()));
    }
    tally("scaled down to 1:", [3, 3, 1, 1]);

    for set in &sets {
        set.scale(2);
        set.wait_for_claims(0..2, Some(set.kept_owner()));
    }
    tally("scaled up to 2:", [3, 3, 2, 2]);

    for set in &sets {
        ns.delete(STATEFUL_WIDGET, set.name());
        (0..2).for_each(|ordinal| ns.wait_until_gone(POD, &set.pod_name(ordinal)));
        if set.retention.delete_with_set {
            set.wait_for_claims(0..3, None);
        }
    }
    tally("deleted:", [3, 0, 2, 0]);
    assert_eq!(host.requests(Match::verbs(&["delete"])).len(), 0);
    say("The host deleted nothing. Kubernetes' garbage collector did the deleting.");
}
