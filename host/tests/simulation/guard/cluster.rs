//! One set with its Pods and claims, what its users and the garbage collector do to them, and which claims may go.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use trimtab::model::{Key, Kind, Target};

use crate::world::State;

pub const ORDINALS: usize = 2;
const FINALIZER: &str = "trimtab.dev/pvc-retention";

pub fn set() -> Target {
    Target::new(&Kind::new("example.com/v1", "Cluster"), &Key::parse("a/db"))
}

fn pod(ordinal: usize) -> Target {
    Target::new(&Kind::pod(), &Key::parse(&format!("a/db-{ordinal}")))
}

fn claim(ordinal: usize) -> Target {
    Target::new(&Kind::new("v1", "PersistentVolumeClaim"), &Key::parse(&format!("a/data-db-{ordinal}")))
}

fn list<'a>(object: &'a Value, name: &str) -> &'a [Value] {
    object["metadata"][name].as_array().map_or(&[], Vec::as_slice)
}

fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap()
}

fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn is_held(object: &Value) -> bool {
    list(object, "finalizers").contains(&FINALIZER.into())
}

fn is_exempt(claim: &Value) -> bool {
    claim["metadata"]["annotations"]["trimtab.dev/retain"] == "true"
}

/// Which dependents the garbage collector has yet to hear of when it orphans.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Unheard {
    #[default]
    None,
    Pods,
    /// Only a host that gets the set's events can save the claims then.
    All,
}

/// Worked out from the server's states alone, with none of the policy's code.
#[derive(Default)]
pub struct Cluster {
    /// The set's spec, or the last one that it had.
    spec: Value,
    is_orphaned: bool,
    /// The garbage collector has stripped the references that it knew of, and will drop `orphan` next.
    has_stripped: bool,
    unheard: Unheard,
    /// The UIDs of the Pods that it should have orphaned, and deleted.
    missed: BTreeSet<String>,
    /// Each claim, by UID, with an owner that it may go with.
    may_go: BTreeSet<(String, String)>,
    /// Each claim, by UID, with an owner that it has named.
    named: BTreeSet<(String, String)>,
}

impl Cluster {
    pub fn new(world: &mut State) -> Self {
        let spec = json!({"replicas": ORDINALS, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
        insert(world, &set(), json!({"spec": spec}));
        let mut cluster = Self::default();
        cluster.change_policy(world);
        cluster.make_pods(world);
        cluster
    }

    /// A namesake of a set that has gone, without the Pods that it left.
    pub fn start_afresh(&mut self, world: &mut State) {
        if !self.is_live(world) {
            (0..ORDINALS).for_each(|ordinal| self.delete(world, &pod(ordinal)));
            *self = Self::new(world);
        }
    }

    fn deletes(&self, when: &str) -> bool {
        self.spec["persistentVolumeClaimRetentionPolicy"][when] == "Delete"
    }

    fn is_surplus(&self, ordinal: usize) -> bool {
        ordinal as u64 >= self.spec["replicas"].as_u64().unwrap()
    }

    pub fn is_live(&self, world: &State) -> bool {
        world.server.value(&set()).is_some_and(|set| !is_terminating(set))
    }

    fn edit_spec(&mut self, world: &mut State, spec: &Value) {
        if self.is_live(world) {
            world.note("edit", format_args!("{spec}"));
            self.spec = world.server.edit(&set(), &json!({"spec": spec})).unwrap().to_value()["spec"].take();
            self.audit(world);
        }
    }

    pub fn change_policy(&mut self, world: &mut State) {
        let [deleted, scaled] = [(); 2].map(|()| world.pick(&["Delete", "Delete", "Retain"]));
        let policy = json!({"whenDeleted": deleted, "whenScaled": scaled});
        self.edit_spec(world, &json!({"persistentVolumeClaimRetentionPolicy": policy}));
    }

    pub fn scale(&mut self, world: &mut State) {
        let replicas = world.below(ORDINALS + 1);
        self.edit_spec(world, &json!({"replicas": replicas}));
    }

    pub fn scale_down(&mut self, world: &mut State) {
        let (replicas, policy) = (world.below(ORDINALS), json!({"whenScaled": "Delete"}));
        self.edit_spec(world, &json!({"replicas": replicas, "persistentVolumeClaimRetentionPolicy": policy}));
    }

    /// The set's own controller. It leaves surplus Pods for `delete_pod`.
    pub fn make_pods(&mut self, world: &mut State) {
        for ordinal in 0..ORDINALS {
            if self.is_live(world) && !self.is_surplus(ordinal) {
                insert(world, &claim(ordinal), json!({}));
                let owner =
                    json!({"apiVersion": "example.com/v1", "kind": "Cluster", "name": "db", "controller": true});
                insert(world, &pod(ordinal), json!({"metadata": {"ownerReferences": [owner]}}));
            }
        }
    }

    pub fn exempt(&mut self, world: &mut State) {
        let claim = claim(world.below(ORDINALS));
        if self.is_live(world) && world.server.get(&claim).is_some() {
            let value = world.pick(&[json!("true"), Value::Null]);
            world.note("exemption", format_args!("{claim} {value}"));
            world.server.edit(&claim, &json!({"metadata": {"annotations": {"trimtab.dev/retain": value}}})).unwrap();
            self.audit(world);
        }
    }

    pub fn delete_pod(&mut self, world: &mut State) {
        let ordinal = world.below(ORDINALS);
        self.delete(world, &pod(ordinal));
    }

    pub fn delete_set(&mut self, world: &mut State, unheard: &[Unheard]) {
        if !self.is_live(world) {
            return;
        }
        (self.is_orphaned, self.unheard) = (world.below(2) == 0, world.pick(unheard));
        if self.is_orphaned {
            let finalizers = [list(world.server.value(&set()).unwrap(), "finalizers"), &["orphan".into()]].concat();
            world.server.edit(&set(), &json!({"metadata": {"finalizers": finalizers}})).unwrap();
            world.note("orphaning", format_args!(""));
        }
        self.delete(world, &set());
    }

    /// The claims that a delete which has just been made is to take along.
    pub fn doomed(&self, world: &State) -> Vec<Target> {
        let has_owner =
            |claim: &Target| world.server.value(claim).is_some_and(|it| !list(it, "ownerReferences").is_empty());
        (0..ORDINALS).map(claim).filter(|claim| !self.is_orphaned && has_owner(claim)).collect()
    }

    fn delete(&mut self, world: &mut State, target: &Target) {
        let Some(object) = world.server.value(target).cloned() else { return };
        world.note("deletion", format_args!("{target}"));
        self.permit(world, &object);
        world.server.delete(target).unwrap();
    }

    /// Notes the claims that the policy, as it stands, lets go with this owner.
    fn permit(&mut self, world: &State, owner: &Value) {
        for ordinal in 0..ORDINALS {
            let Some(claim) = world.server.value(&claim(ordinal)).filter(|claim| !is_exempt(claim)) else { continue };
            let goes = if owner["kind"] == "Pod" {
                owner["metadata"]["name"] == pod(ordinal).key.name()
                    && self.deletes("whenScaled")
                    && self.is_surplus(ordinal)
                    && !self.missed.contains(uid(owner))
            } else {
                self.deletes("whenDeleted") && !self.is_orphaned
            };
            if goes {
                self.may_go.insert((uid(claim).to_owned(), uid(owner).to_owned()));
            }
        }
    }

    /// For each state of the server.
    pub fn audit(&mut self, world: &State) {
        let objects = || world.server.values().map(|(_, value)| value);
        for owner in objects().filter(|owner| is_terminating(owner)) {
            self.permit(world, owner);
        }
        for claim in objects().filter(|object| object["kind"] == "PersistentVolumeClaim") {
            for reference in list(claim, "ownerReferences") {
                let owner = reference["uid"].as_str().unwrap();
                if self.named.insert((uid(claim).to_owned(), owner.to_owned())) {
                    let is_held = objects().any(|object| uid(object) == owner && is_held(object));
                    assert!(is_held, "the guard: {} names an owner that is not held", claim["metadata"]["name"]);
                }
            }
            let names = |owner: &str| list(claim, "ownerReferences").iter().any(|reference| reference["uid"] == owner);
            self.named.retain(|(of, owner)| of != uid(claim) || names(owner));
        }
    }

    /// One step of the garbage collector. Returns whether there was one to take.
    pub fn collect(&mut self, world: &mut State) -> bool {
        let objects: Vec<_> = world.server.values().map(|(target, value)| (target.clone(), value.clone())).collect();
        if let Some((_, owner)) =
            objects.iter().find(|(_, object)| list(object, "finalizers").contains(&"orphan".into()))
        {
            if std::mem::replace(&mut self.has_stripped, true) {
                world.server.edit(&set(), &removing(owner, "finalizers", |name| name == "orphan")).unwrap();
            } else {
                for (target, object) in &objects {
                    if self.unheard == Unheard::All || self.unheard == Unheard::Pods && target.kind == Kind::pod() {
                        continue;
                    }
                    let patch = removing(object, "ownerReferences", |reference| reference["uid"] == uid(owner));
                    world.server.edit(target, &patch).unwrap();
                }
            }
            world.note("collector", format_args!("orphans"));
            self.audit(world);
            return true;
        }
        let exists = |reference: &Value| objects.iter().any(|(_, object)| reference["uid"] == uid(object));
        for (target, object) in &objects {
            let references = list(object, "ownerReferences");
            if references.is_empty() || references.iter().any(exists) || is_terminating(object) {
                continue;
            }
            if target.kind != Kind::pod() {
                let is_permitted = |reference: &Value| {
                    self.may_go.contains(&(uid(object).to_owned(), reference["uid"].as_str().unwrap().to_owned()))
                };
                assert!(references.iter().any(is_permitted), "the guard: {target} is lost");
                world.note("collected claim", format_args!("{target}"));
            } else if self.is_orphaned {
                self.missed.insert(uid(object).to_owned());
                world.note("missed Pod", format_args!("{target}"));
            }
            self.delete(world, target);
            return true;
        }
        false
    }

    /// Once everything has come to rest.
    pub fn assert_right(&self, world: &State) {
        let get = |target: &Target| world.server.value(target);
        assert!(!world.server.values().any(|(_, object)| is_terminating(object)), "the guard holds on to something");
        let Some(set) = get(&set()) else {
            for (target, object) in world.server.values() {
                assert!(!is_held(object), "the guard has stranded {target}");
                assert!(list(object, "ownerReferences").is_empty(), "{target} has an owner that nothing holds");
            }
            return;
        };
        let mut is_needed = self.deletes("whenDeleted");
        for ordinal in 0..ORDINALS {
            let (pod, Some(claim)) = (get(&pod(ordinal)), get(&claim(ordinal))) else { continue };
            let owners: Vec<_> = list(claim, "ownerReferences").iter().map(|reference| &reference["uid"]).collect();
            let wanted = match pod {
                _ if is_exempt(claim) => None,
                Some(pod) if self.is_surplus(ordinal) && self.deletes("whenScaled") => Some(pod),
                // A leftover claim gains no owner, but may keep the set.
                None if self.is_surplus(ordinal) && owners.is_empty() => None,
                _ => Some(set).filter(|_| self.deletes("whenDeleted")),
            };
            assert_eq!(owners, Vec::from_iter(wanted.map(uid)), "the owners of claim {ordinal}");
            // An earlier namesake's mark can land once that set has gone. No reference follows it.
            let annotations = &claim["metadata"]["annotations"];
            let is_a_namesakes = annotations["trimtab.dev/pending-for"].as_str().is_some_and(|of| of != uid(set));
            assert!(annotations["trimtab.dev/pending-owner"].is_null() || is_a_namesakes, "{ordinal} stays marked");
            assert_eq!(pod.is_some_and(is_held), pod.is_some() && wanted == pod, "whether Pod {ordinal} is held");
            is_needed |= wanted.is_some();
        }
        assert_eq!(is_held(set), is_needed, "whether the set is held");
    }
}

/// A patch that takes entries out of a list in the metadata.
fn removing(object: &Value, name: &str, goes: impl Fn(&Value) -> bool) -> Value {
    json!({"metadata": {name: Vec::from_iter(list(object, name).iter().filter(|entry| !goes(entry)))}})
}

/// Unless it is there already.
fn insert(world: &mut State, target: &Target, mut object: Value) {
    if world.server.get(target).is_none() {
        let address = json!({"namespace": target.key.namespace(), "name": target.key.name()});
        let identity = json!({"apiVersion": target.kind.api_version, "kind": target.kind.kind, "metadata": address});
        json_patch::merge(&mut object, &identity);
        world.server.insert(object).unwrap();
    }
}
