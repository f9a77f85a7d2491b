//! Looking into a plan from a test.

use serde_json::Value;

use crate::{Action, Call, Condition, Key, Kind, Notice, Object, PatchFormat, Plan, Target};

/// For native tests. Those that look for one action panic, and show the plan, if it has none.
impl Plan {
    fn pick<'a, T>(&'a self, pick: impl Fn(&'a Action) -> Option<T>) -> Vec<T> {
        self.actions.iter().filter_map(pick).collect()
    }

    /// The object applied at this address.
    #[track_caller]
    pub fn applied(&self, kind: Kind, key: impl Into<Key>) -> &Object {
        let target = Target::new(kind, key);
        let mut found = self.pick(|action| match action {
            Action::Apply(apply) if Target::from(&apply.object) == target => Some(&apply.object),
            _ => None,
        });
        let Some(object) = found.pop() else { panic!("{target} is not applied by {self:#?}") };
        object
    }

    /// The condition of this type that is set on the object.
    #[track_caller]
    pub fn condition(&self, object: &Object, name: &str) -> &Condition {
        let mut found = self.pick(|action| match action {
            Action::SetCondition(target, condition) if *target == object.into() && condition.name == name => {
                Some(condition)
            }
            _ => None,
        });
        let Some(condition) = found.pop() else { panic!("{name} is not set on {object} by {self:#?}") };
        condition
    }

    /// The object after the plan's merge patches, conditions and finalizers, to look at or to reconcile again.
    ///
    /// # Panics
    /// If the plan patches it in another format.
    #[track_caller]
    pub fn patched(&self, object: &Object) -> Object {
        let (ours, mut object) = (Target::from(object), object.clone());
        for action in &self.actions {
            match action {
                Action::Patch(patch) if patch.target == ours => {
                    assert_eq!(patch.format, PatchFormat::Merge, "only a merge patch can be previewed");
                    object = Object::from_tree(merged(object.as_value(), &patch.body));
                }
                Action::SetCondition(target, condition) if *target == ours => {
                    object = object.with_condition(condition.clone());
                }
                Action::AddFinalizer(target, name) | Action::RemoveFinalizer(target, name) if *target == ours => {
                    let mut names = object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
                    names.retain(|other| other != name);
                    names.extend(matches!(action, Action::AddFinalizer(..)).then(|| name.as_str().into()));
                    object = object.with("metadata.finalizers", Some(names).filter(|names| !names.is_empty()));
                }
                _ => {}
            }
        }
        object
    }

    /// The objects of this kind that are created.
    pub fn created(&self, kind: Kind) -> Vec<&Object> {
        self.pick(|action| match action {
            Action::Create(object) if object.kind() == kind => Some(object),
            _ => None,
        })
    }

    /// The keys of this kind that are deleted or evicted.
    pub fn deleted(&self, kind: Kind) -> Vec<Key> {
        self.pick(|action| match action {
            Action::Delete(crate::Delete { target, .. }) | Action::Evict(target) if target.kind == kind => {
                Some(target.key.clone())
            }
            _ => None,
        })
    }

    /// The Kubernetes Events.
    pub fn notices(&self) -> Vec<&Notice> {
        self.pick(|action| if let Action::Notify(notice) = action { Some(notice) } else { None })
    }

    /// The calls that are sent.
    pub fn calls(&self) -> Vec<&Call> {
        self.pick(|action| if let Action::Call(call) = action { Some(call) } else { None })
    }

    /// The ids of the calls that are cancelled or forgotten.
    pub fn forgotten(&self) -> Vec<&str> {
        self.pick(|action| if let Action::Forget(id) = action { Some(id.as_str()) } else { None })
    }
}

fn merged(current: &Value, patch: &Value) -> Value {
    let Value::Object(changes) = patch else { return patch.clone() };
    let mut members = current.as_object().cloned().unwrap_or_default();
    for (name, change) in changes {
        match change {
            Value::Null => members.remove(name),
            _ => members.insert(name.clone(), merged(&current[name], change)),
        };
    }
    members.into()
}
