//! What the logic needs of a plan, and which of two outcomes a plan takes.

use std::time::Duration;

use serde_json::Value;

use crate::Object;

/// A plan that is being built. The default does nothing, and stops at the first refused write.
pub trait Plan: Default {
    /// What its actions are aimed at.
    type Object: Object;
    /// An HTTP request.
    type Request;

    /// Appends another plan, and takes the more urgent outcome. Whether it keeps going stays as this one has it.
    fn then(self, next: Self) -> Self;
    /// Reconciles again after this long, unless its outcome is more urgent.
    fn requeue_after(self, delay: Duration) -> Self;
    /// Appends the patch that [`status::patch`](crate::status::patch) makes.
    fn set_status(self, object: &Self::Object, members: Value) -> Self;
    /// Adds a finalizer.
    fn add_finalizer(self, object: &Self::Object, name: &str) -> Self;
    /// Removes a finalizer.
    fn remove_finalizer(self, object: &Self::Object, name: &str) -> Self;
    /// Starts a request.
    fn call(self, id: &str, request: Self::Request) -> Self;
    /// Cancels a call, and drops its result.
    fn forget(self, id: String) -> Self;
}

/// An outcome without its cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// Nothing follows.
    Done,
    /// Another reconcile follows after this long.
    RequeueAfter(Duration),
    /// A failure that only a change can mend.
    GiveUp,
    /// A failure that is tried again.
    Retry,
}

impl Urgency {
    /// Whether a plan takes this outcome in place of the one that it has.
    pub fn replaces(self, earlier: Self) -> bool {
        match (earlier, self) {
            (Self::RequeueAfter(earlier), Self::RequeueAfter(later)) => later < earlier,
            (Self::Retry, _) | (_, Self::Done) | (Self::GiveUp, Self::RequeueAfter(_)) => false,
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_outranks_a_timer_and_the_first_retry_outranks_all() {
        let after = |seconds| Urgency::RequeueAfter(Duration::from_secs(seconds));
        let rising = [Urgency::Done, after(60), after(5), Urgency::GiveUp, Urgency::Retry];
        for (index, lower) in rising.iter().enumerate() {
            for higher in &rising[index + 1..] {
                assert!(higher.replaces(*lower) && !lower.replaces(*higher), "{lower:?} and {higher:?}");
            }
        }
        assert!(!Urgency::Retry.replaces(Urgency::Retry));
        assert!(Urgency::GiveUp.replaces(Urgency::GiveUp));
    }
}
