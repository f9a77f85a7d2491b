//! Cleaning up before an object goes.

use trimtab_logic::finalizer;

use crate::{Context, Object, Plan, Result};

/// A finalizer and its life cycle. The policy must be handed `metadata.finalizers`.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// const ARCHIVE: Finalizer = Finalizer::new("example.com/archive");
///
/// let reconcile = |cx: &Context, page: &Object| {
///     let copy = Object::new(CONFIG_MAP, Key::new(Some("archive"), page.name()));
///     ARCHIVE.guard(cx, page, || Ok(Plan::new()), || Ok(Cleanup::Done(Plan::new().apply(copy))))
/// };
/// let (cx, page) = (Context::fake([]), Object::new(CONFIG_MAP, "shop/page"));
/// assert!(matches!(reconcile(&cx, &page)?.actions(), [Action::AddFinalizer(..)]));
///
/// let page = page.with("metadata.finalizers", [ARCHIVE.name()]);
/// assert!(reconcile(&cx, &page)?.is_empty());
/// assert!(matches!(reconcile(&cx.clone().with_release(), &page)?.actions(), [Action::RemoveFinalizer(..)]));
///
/// let page = page.with("metadata.deletionTimestamp", cx.now());
/// assert!(matches!(reconcile(&cx, &page)?.actions(), [Action::Apply(_), Action::RemoveFinalizer(..)]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finalizer<'a>(&'a str);

/// How far a [`Finalizer`]'s cleanup has come.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cleanup {
    /// The finalizer goes once all of this plan has been applied.
    Done(Plan),
    /// The finalizer stays. Something must wake the key again: a call, a watched object or a timer.
    Pending(Plan),
}

impl<'a> Finalizer<'a> {
    /// A finalizer with a name such as `example.com/cleanup`.
    pub const fn new(name: &'a str) -> Self {
        Self(name)
    }

    /// Its name.
    pub const fn name(self) -> &'a str {
        self.0
    }

    /// Plans `live` with the finalizer in place first, or `cleanup` once the object is terminating.
    ///
    /// A released object only loses the finalizer. A plan that adds or removes it never keeps going, so nothing is
    /// made without it, and it outlasts a refused cleanup.
    pub fn guard(
        self,
        cx: &Context,
        object: &Object,
        live: impl FnOnce() -> Result<Plan>,
        cleanup: impl FnOnce() -> Result<Cleanup>,
    ) -> Result<Plan> {
        let cleanup = || {
            Ok(match cleanup()? {
                Cleanup::Done(plan) => finalizer::Cleanup::Done(plan),
                Cleanup::Pending(plan) => finalizer::Cleanup::Pending(plan),
            })
        };
        finalizer::guard(object, self.0, || Ok(cx.released()), live, cleanup)
    }
}
