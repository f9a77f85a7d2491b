//! What the logic needs to know of an object.

use std::fmt;

use serde::Serialize;

/// Such as `apps` for `apps/v1`. It is empty for the core group.
pub fn group(api_version: &str) -> &str {
    api_version.rfind('/').map_or("", |slash| &api_version[..slash])
}

/// A kind as a manifest names it.
pub trait Kind: Clone + PartialEq {
    /// Such as `apps/v1`.
    fn api_version(&self) -> &str;
    /// Such as `Deployment`.
    fn name(&self) -> &str;
}

/// A Kubernetes object. It is displayed as its kind and key: `Pod shop/web-0`.
pub trait Object: fmt::Display {
    /// Its side's type for kinds.
    type Kind: Kind;

    /// Its `apiVersion` and `kind`.
    fn kind(&self) -> &Self::Kind;
    /// `None` where it is cluster-scoped.
    fn namespace(&self) -> Option<&str>;
    /// Its name.
    fn name(&self) -> &str;
    /// Empty for an object that the policy built.
    fn uid(&self) -> &str;
    /// Whether it has a `deletionTimestamp`.
    fn is_terminating(&self) -> bool;
    /// `None` on kinds that have none.
    fn generation(&self) -> Option<i64>;
    /// Whether it carries this finalizer.
    fn has_finalizer(&self, name: &str) -> bool;
    /// Whether its condition `Ready` is True.
    fn is_ready(&self) -> bool;
    /// Its owner references, in order.
    fn references(&self) -> impl Iterator<Item = Reference<&str>>;

    /// Whether nothing should be made for the reconciled object any more.
    fn is_leaving<E>(&self, released: impl FnOnce() -> Result<bool, E>) -> Result<bool, E> {
        Ok(self.is_terminating() || released()?)
    }
}

/// One entry of `metadata.ownerReferences`, with its text in `S`.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reference<S> {
    /// The owner's `apiVersion`, which may be any that is served.
    pub api_version: S,
    /// The owner's `kind`.
    pub kind: S,
    /// The owner's name.
    pub name: S,
    /// What tells the owner from a namesake.
    pub uid: S,
    /// True on at most one reference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    /// Whether a foreground deletion of the owner waits for the dependent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl<'a> Reference<&'a str> {
    /// A reference that does not control. The owner must have a UID, or the garbage collector deletes the dependent.
    pub fn to(owner: &'a impl Object) -> Self {
        let (api_version, kind) = (owner.kind().api_version(), owner.kind().name());
        Self { api_version, kind, name: owner.name(), uid: owner.uid(), controller: None, block_owner_deletion: None }
    }

    /// A reference with `controller` and `blockOwnerDeletion`.
    pub fn controlling(owner: &'a impl Object) -> Self {
        Self { controller: Some(true), block_owner_deletion: Some(true), ..Self::to(owner) }
    }

    /// Whether it controls.
    pub fn is_controller(&self) -> bool {
        self.controller == Some(true)
    }

    /// Whether it names this kind, in any version.
    pub fn is_of(&self, kind: &impl Kind) -> bool {
        self.kind == kind.name() && group(self.api_version) == group(kind.api_version())
    }

    /// Whether it names this very object.
    pub fn is_to(&self, owner: &impl Object) -> bool {
        self.uid == owner.uid() && self.name == owner.name() && self.is_of(owner.kind())
    }
}
