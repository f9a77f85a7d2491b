//! A finalizer's life cycle.
//!
//! A plan that adds or removes the finalizer never keeps going. So nothing is made without it, and it outlasts a
//! refused cleanup.

use crate::{Object, Plan};

/// How far a cleanup has come.
pub enum Cleanup<P> {
    /// The finalizer goes once all of this plan has been applied.
    Done(P),
    /// The finalizer stays.
    Pending(P),
}

/// Plans `live` with the finalizer in place first, or `cleanup` once the object is terminating. A released object only
/// loses the finalizer.
pub fn guard<P: Plan, E>(
    object: &P::Object,
    name: &str,
    released: impl Fn() -> Result<bool, E>,
    live: impl FnOnce() -> Result<P, E>,
    cleanup: impl FnOnce() -> Result<Cleanup<P>, E>,
) -> Result<P, E> {
    Ok(match (object.has_finalizer(name), object.is_leaving(&released)?) {
        (true, false) => live()?,
        (false, false) => P::default().add_finalizer(object, name).then(live()?),
        (false, true) => P::default(),
        (true, true) if released()? => P::default().remove_finalizer(object, name),
        (true, true) => match cleanup()? {
            Cleanup::Done(plan) => P::default().then(plan).remove_finalizer(object, name),
            Cleanup::Pending(plan) => plan,
        },
    })
}
