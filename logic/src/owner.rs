//! How an object gets an owner.

use crate::{Object, Reference};

/// Which owner references count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Follow {
    /// Only the one with `controller: true`.
    Controller,
    /// Every one.
    All,
}

impl Follow {
    /// Those of this object.
    pub fn references_of(self, object: &impl Object) -> impl Iterator<Item = Reference<&str>> {
        object.references().filter(move |reference| self == Self::All || reference.is_controller())
    }
}

/// Whether `owner` is the controller of `object`.
pub fn is_controlled_by(object: &impl Object, owner: &impl Object) -> bool {
    Follow::Controller.references_of(object).next().is_some_and(|reference| reference.is_to(owner))
}

/// The object's references with this one last, in place of any with the same UID.
pub fn references_with<'a>(object: &'a impl Object, reference: Reference<&'a str>) -> Vec<Reference<&'a str>> {
    object.references().filter(|other| other.uid != reference.uid).chain([reference]).collect()
}

/// What becomes of an object that is given a controller.
pub struct Owned<'a> {
    /// Its own, or else the owner's.
    pub namespace: Option<&'a str>,
    /// All of its owner references.
    pub references: Vec<Reference<&'a str>>,
    /// No plan may apply or create it, or a foreground deletion of the owner would never end.
    pub is_left_out: bool,
}

impl<'a> Owned<'a> {
    /// The owner must have a UID.
    pub fn by<O: Object>(owner: &'a O, child: &'a O) -> Self {
        Self {
            namespace: child.namespace().or(owner.namespace()),
            references: references_with(child, Reference::controlling(owner)),
            is_left_out: owner.is_terminating(),
        }
    }
}
