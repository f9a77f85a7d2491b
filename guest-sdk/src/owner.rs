//! Owner references, and the walks along them.

use serde::{Deserialize, Serialize};
use trimtab_logic::children::{self, Change};
use trimtab_logic::owner::{self, Owned};
use trimtab_logic::{Reference, walk};

use crate::{Context, Kind, Object, Plan, Result, json};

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
        Self::from_borrowed(Reference::to(stored(owner)))
    }

    /// A reference with `controller` and `blockOwnerDeletion`. It panics as [`to`](Self::to) does.
    #[track_caller]
    pub fn controlling(owner: &Object) -> Self {
        Self::from_borrowed(Reference::controlling(stored(owner)))
    }

    /// Whether it controls.
    pub fn is_controller(&self) -> bool {
        self.borrowed().is_controller()
    }

    /// Whether it names this kind, in any version.
    pub fn is_of(&self, kind: Kind) -> bool {
        self.borrowed().is_of(&kind)
    }

    /// Whether it names this very object.
    pub fn is_to(&self, owner: &Object) -> bool {
        self.borrowed().is_to(owner)
    }

    pub(crate) fn borrowed(&self) -> Reference<&str> {
        let Self { api_version, kind, name, uid, controller, block_owner_deletion } = self;
        Reference { api_version, kind, name, uid, controller: *controller, block_owner_deletion: *block_owner_deletion }
    }

    fn from_borrowed(reference: Reference<&str>) -> Self {
        let Reference { api_version, kind, name, uid, controller, block_owner_deletion } = reference;
        let [api_version, kind, name, uid] = [api_version, kind, name, uid].map(String::from);
        Self { api_version, kind, name, uid, controller, block_owner_deletion }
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

#[track_caller]
fn stored(owner: &Object) -> &Object {
    assert!(!owner.uid().is_empty(), "{owner} has no UID, so it cannot be an owner");
    owner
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
    pub(crate) fn shared(self) -> owner::Follow {
        match self {
            Self::Controller => owner::Follow::Controller,
            Self::All => owner::Follow::All,
        }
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
        let Owned { namespace, references, is_left_out } = Owned::by(stored(owner), &self);
        let (namespace, references) = (json!(namespace), json!(references));
        let mut child = self.set("metadata.namespace", namespace).set("metadata.ownerReferences", references);
        child.owner_is_terminating = is_left_out;
        child
    }

    /// Appends an owner reference, in place of any with the same UID.
    #[must_use]
    pub fn with_owner(self, reference: OwnerReference) -> Self {
        let references = json!(owner::references_with(&self, reference.borrowed()));
        self.set("metadata.ownerReferences", references)
    }

    /// The owner reference that controls.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owners().iter().find(|reference| reference.is_controller())
    }

    /// Whether `owner` is its controller.
    pub fn is_controlled_by(&self, owner: &Object) -> bool {
        owner::is_controlled_by(self, owner)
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
        walk::ancestors(self, object, &kind, follow.shared())
    }

    /// The objects of `kind` that `owner` controls.
    pub fn children(&self, owner: &Object, kind: Kind) -> Result<Vec<Object>> {
        walk::dependents(self, owner, &kind, owner::Follow::Controller)
    }

    /// Every object of `kind` below `owner`, nearest first. It does not look below those. It searches every
    /// cached kind, and so passes through none with `cache: false`; [`children`](Self::children) searches one.
    /// [`Search::below`](crate::Search::below) walks on below them, and in the host.
    pub fn descendants(&self, owner: &Object, kind: Kind, follow: Follow) -> Result<Vec<Object>> {
        walk::descendants(self, owner, &kind, follow.shared())
    }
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
        children::converge(cx, owner, kinds, wanted, |change| {
            let plan = std::mem::take(&mut self);
            self = match change {
                Change::Apply(child) => plan.apply(child),
                Change::Delete(child) => plan.delete(&child),
            };
        })?;
        Ok(self)
    }
}
