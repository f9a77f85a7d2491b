//! Owner references, and the walks along them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Context, Error, Kind, Object, Plan, Query, Result, json};

/// No real chain is half as long.
const LONGEST_CHAIN: usize = 16;

/// One entry of `metadata.ownerReferences`.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let db = Object::new(STATEFUL_SET, "shop/db");
/// let claim = Object::new(PERSISTENT_VOLUME_CLAIM, "shop/data").with_owner(OwnerReference::to(&db));
///
/// assert!(claim.owners()[0].is_to(&db));
/// assert!(!claim.is_controlled_by(&db));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct OwnerReference {
    /// The owner's `apiVersion`, which may be any that is served.
    pub api_version: String,
    /// The owner's `kind`.
    pub kind: String,
    /// The owner's name, in the dependent's namespace or cluster-scoped.
    pub name: String,
    /// What tells the owner from a namesake.
    pub uid: String,
    /// True on at most one reference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    /// Whether a foreground deletion of the owner waits for the dependent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl OwnerReference {
    /// A reference that does not control.
    ///
    /// # Panics
    /// If `owner` was not read from the cluster: the garbage collector would delete the dependent.
    #[track_caller]
    pub fn to(owner: &Object) -> Self {
        assert!(!owner.uid().is_empty(), "{owner} has no UID, so it cannot be an owner");
        let (api_version, kind) = (owner.kind().api_version().into(), owner.kind().name().into());
        Self { api_version, kind, name: owner.name().into(), uid: owner.uid().into(), ..Self::default() }
    }

    /// A reference with `controller` and `blockOwnerDeletion`. It panics as [`to`](Self::to) does.
    #[track_caller]
    pub fn controlling(owner: &Object) -> Self {
        Self { controller: Some(true), block_owner_deletion: Some(true), ..Self::to(owner) }
    }

    /// Whether it controls.
    pub fn is_controller(&self) -> bool {
        self.controller == Some(true)
    }

    /// Whether it names this kind, in any version.
    pub fn is_of(&self, kind: Kind) -> bool {
        kind.is_named_by(&self.api_version, &self.kind)
    }

    /// Whether it names this very object.
    pub fn is_to(&self, owner: &Object) -> bool {
        self.uid == owner.uid() && self.name == owner.name() && self.is_of(owner.kind())
    }

    pub(crate) fn read(entry: &str) -> Self {
        let mut reference = Self::default();
        for (name, value) in json::members(entry) {
            let text = || json::string(value).unwrap_or_default().into_owned();
            match &*name {
                "apiVersion" => reference.api_version = text(),
                "kind" => reference.kind = text(),
                "name" => reference.name = text(),
                "uid" => reference.uid = text(),
                "controller" => reference.controller = Some(value == "true"),
                "blockOwnerDeletion" => reference.block_owner_deletion = Some(value == "true"),
                _ => {}
            }
        }
        reference
    }
}

/// Which owner references a walk follows. As a setting it is `controller` or `all`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Follow {
    /// Only the one with `controller: true`.
    #[default]
    Controller,
    /// Every one.
    All,
}

impl Follow {
    pub(crate) fn from(self, object: &Object) -> impl Iterator<Item = &OwnerReference> {
        object.owners().iter().filter(move |reference| self == Self::All || reference.is_controller())
    }
}

impl Object {
    /// Makes `owner` its controller, and gives it the owner's namespace if it has none.
    ///
    /// If the owner is terminating, `Plan::apply` and `Plan::create` leave the object out, or a foreground deletion
    /// would never end. [`with_owner`](Self::with_owner) has no such rule.
    ///
    /// ```
    /// # use trimtab_sdk::prelude::*;
    /// let app = Object::new(DEPLOYMENT, "shop/web");
    /// assert_eq!(Object::new(SERVICE, "web").owned_by(&app).key(), "shop/web");
    ///
    /// let app = app.with("metadata.deletionTimestamp", "2026-01-01T00:00:00Z");
    /// assert!(Plan::new().apply(Object::new(SERVICE, "web").owned_by(&app)).is_empty());
    /// ```
    #[must_use]
    #[track_caller]
    pub fn owned_by(self, owner: &Object) -> Self {
        let namespace = self.namespace().or(owner.namespace()).map(str::to_owned);
        let mut child = self.with("metadata.namespace", namespace).with_owner(OwnerReference::controlling(owner));
        child.owner_is_terminating = owner.is_terminating();
        child
    }

    /// Appends an owner reference, in place of any with the same UID.
    #[must_use]
    pub fn with_owner(self, reference: OwnerReference) -> Self {
        let others = self.owners().iter().filter(|other| other.uid != reference.uid);
        let owners: Vec<_> = others.chain([&reference]).cloned().collect();
        self.with("metadata.ownerReferences", owners)
    }

    /// The owner reference that controls.
    pub fn controller(&self) -> Option<&OwnerReference> {
        Follow::Controller.from(self).next()
    }

    /// Whether `owner` is its controller.
    pub fn is_controlled_by(&self, owner: &Object) -> bool {
        self.controller().is_some_and(|reference| reference.is_to(owner))
    }
}

/// Owner walks. They pass through the kinds that the manifest lists for that namespace, in whichever version, and
/// check each UID. A policy that names its fields asks for [`Needs::owner_chains`](crate::Needs::owner_chains).
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let web = Object::new(DEPLOYMENT, "shop/web");
/// let replicas = Object::new(REPLICA_SET, "web-1").owned_by(&web);
/// let pod = Object::new(POD, "web-1-a").owned_by(&replicas);
/// let cx = Context::fake([&web, &replicas, &pod]);
///
/// assert_eq!(cx.ancestor(&pod, DEPLOYMENT)?.unwrap().name(), "web");
/// assert_eq!(cx.descendants(&web, POD, Follow::Controller)?[0].name(), "web-1-a");
/// assert!(cx.children(&web, POD)?.is_empty());
/// # Ok::<(), Error>(())
/// ```
impl Context {
    /// The nearest object of `kind` up the chain of controllers.
    pub fn ancestor(&self, object: &Object, kind: Kind) -> Result<Option<Object>> {
        Ok(self.ancestors(object, kind, Follow::Controller)?.into_iter().next())
    }

    /// Every object of `kind` above this one, nearest first.
    pub fn ancestors(&self, object: &Object, kind: Kind, follow: Follow) -> Result<Vec<Object>> {
        walk(object, kind, &|dependent| {
            let mut owners = Vec::new();
            for reference in follow.from(dependent) {
                let mut kinds = [kind].into_iter().chain(self.setup.readable_beside(dependent));
                if let Some(kind) = kinds.find(|kind| reference.is_of(*kind)) {
                    let owner = self.get(kind, dependent.key().sibling(&reference.name))?;
                    owners.extend(owner.filter(|owner| reference.is_to(owner)));
                }
            }
            Ok(owners)
        })
    }

    /// The objects of `kind` that `owner` controls.
    pub fn children(&self, owner: &Object, kind: Kind) -> Result<Vec<Object>> {
        self.dependents(owner, kind, Follow::Controller)
    }

    /// Every object of `kind` below `owner`, nearest first. It does not look below those. It searches every
    /// cached kind, and so passes through none with `cache: false`; [`children`](Self::children) searches one.
    /// [`Search::below`](crate::Search::below) walks on below them, and in the host.
    pub fn descendants(&self, owner: &Object, kind: Kind, follow: Follow) -> Result<Vec<Object>> {
        let is_link = |other: &Kind| *other != kind && !self.setup.uncached.contains(other);
        walk(owner, kind, &|above| {
            let mut below = Vec::new();
            if above.kind() != kind || above.uid() == owner.uid() {
                for kind in [kind].into_iter().chain(self.setup.readable_beside(above).filter(is_link)) {
                    below.extend(self.dependents(above, kind, follow)?);
                }
            }
            Ok(below)
        })
    }

    fn dependents(&self, owner: &Object, kind: Kind, follow: Follow) -> Result<Vec<Object>> {
        let mut found = self.find(kind, Query::owned_by(owner))?;
        found.retain(|object| follow.from(object).any(|reference| reference.is_to(owner)));
        Ok(found)
    }
}

/// The objects of `kind` that repeated steps reach, breadth first and each once.
fn walk(start: &Object, kind: Kind, step: &dyn Fn(&Object) -> Result<Vec<Object>>) -> Result<Vec<Object>> {
    let mut seen = BTreeSet::new();
    seen.insert(start.uid().to_owned());
    let (mut found, mut level) = (Vec::new(), step(start)?);
    for _ in 0..LONGEST_CHAIN {
        for object in std::mem::take(&mut level) {
            if seen.insert(object.uid().to_owned()) {
                level.extend(step(&object)?);
                found.extend((object.kind() == kind).then_some(object));
            }
        }
    }
    Ok(found)
}

impl Plan {
    /// Makes `wanted` the children of `owner`: applies each, then deletes its other children of `kinds`.
    ///
    /// It plans nothing for an owner that is terminating or released. It never adopts: where a wanted name belongs to
    /// an object that `owner` does not control, it returns an error.
    ///
    /// An apply repairs drift only if the change wakes the key. So leave the children's kinds whole in
    /// [`Needs`](crate::Needs), or name `metadata.ownerReferences` and every field that is applied.
    ///
    /// ```
    /// # use trimtab_sdk::prelude::*;
    /// let app = Object::new(DEPLOYMENT, "shop/web");
    /// let old = Object::new(CONFIG_MAP, "web-v1").owned_by(&app);
    /// let cx = Context::fake([&app, &old, &Object::new(CONFIG_MAP, "shop/theirs")]);
    ///
    /// let plan = Plan::new().children(&cx, &app, [CONFIG_MAP], [Object::new(CONFIG_MAP, "web-v2")])?;
    /// assert!(plan.applied(CONFIG_MAP, "shop/web-v2").is_controlled_by(&app));
    /// assert_eq!(plan.deleted(CONFIG_MAP), ["shop/web-v1"]);
    ///
    /// assert!(Plan::new().children(&cx, &app, [CONFIG_MAP], [Object::new(CONFIG_MAP, "theirs")]).is_err());
    /// assert!(Plan::new().children(&cx.with_release(), &app, [CONFIG_MAP], [])?.is_empty());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn children(
        mut self,
        cx: &Context,
        owner: &Object,
        kinds: impl IntoIterator<Item = Kind>,
        wanted: impl IntoIterator<Item = Object>,
    ) -> Result<Self> {
        if cx.is_leaving(owner) {
            return Ok(self);
        }
        let mut kept = BTreeSet::new();
        for child in wanted {
            let child = child.owned_by(owner);
            if let Some(existing) = cx.get(child.kind(), child.key())? {
                if !existing.is_controlled_by(owner) {
                    return Err(Error::new(format_args!("{existing} exists and does not belong to {owner}")));
                }
                kept.insert(existing.uid().to_owned());
            }
            self = self.apply(child);
        }
        for kind in kinds {
            for child in cx.children(owner, kind)? {
                if !child.is_terminating() && !kept.contains(child.uid()) {
                    self = self.delete(&child);
                }
            }
        }
        Ok(self)
    }
}
