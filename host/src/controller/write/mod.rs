//! Carries out a checked plan.
//!
//! `execute` goes through its actions. `object` takes an action on an object through its steps: lower it to a request,
//! leave it out if it would change nothing, confirm new owners, `send` it, and try again after a conflict.
//! `call` starts HTTP calls.

mod call;
mod execute;
mod object;
mod send;

pub(super) use execute::execute;
