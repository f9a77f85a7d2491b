//! Lends the SDK's objects, reads and plans to `trimtab-logic`, which the host runs for the other languages too.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::Value;
use trimtab_logic::{Reference, calls, children, walk};

use crate::{Context, Error, Key, Kind, Object, OwnerReference, Plan, Progress, Query, Request, Result, Timestamp};

impl trimtab_logic::Kind for Kind {
    fn api_version(&self) -> &str {
        Kind::api_version(*self)
    }

    fn name(&self) -> &str {
        Kind::name(*self)
    }
}

impl trimtab_logic::Object for Object {
    type Kind = Kind;

    fn kind(&self) -> &Kind {
        self.borrowed_kind()
    }

    fn namespace(&self) -> Option<&str> {
        self.namespace()
    }

    fn name(&self) -> &str {
        self.name()
    }

    fn uid(&self) -> &str {
        self.uid()
    }

    fn is_terminating(&self) -> bool {
        self.is_terminating()
    }

    fn generation(&self) -> Option<i64> {
        self.generation()
    }

    fn has_finalizer(&self, name: &str) -> bool {
        self.has_finalizer(name)
    }

    fn is_ready(&self) -> bool {
        self.is("Ready")
    }

    fn references(&self) -> impl Iterator<Item = Reference<&str>> {
        self.owners().iter().map(OwnerReference::borrowed)
    }
}

impl walk::Reader for Context {
    type Object = Object;
    type Error = Error;

    fn get(&self, kind: &Kind, namespace: Option<&str>, name: &str) -> Result<Option<Object>> {
        self.get(*kind, Key::new(namespace, name))
    }

    fn find_naming(&self, kind: &Kind, owner: &Object) -> Result<Vec<Object>> {
        self.find(*kind, Query::owned_by(owner))
    }

    fn readable_beside(&self, object: &Object) -> impl Iterator<Item = Kind> {
        self.setup.readable_beside(object)
    }

    fn is_cached(&self, kind: &Kind) -> bool {
        !self.setup.uncached.contains(kind)
    }
}

impl children::Parent for Context {
    fn released(&self) -> Result<bool> {
        Ok(self.released())
    }

    fn own(&self, child: Object, owner: &Object) -> Result<Object> {
        Ok(child.owned_by(owner))
    }
}

impl calls::Instant for Timestamp {
    fn after(self, delay: Duration) -> Self {
        self + delay
    }

    fn since(self, earlier: Self) -> Duration {
        self.since(earlier)
    }
}

impl calls::Attempt for Context {
    type Instant = Timestamp;
    type Error = Infallible;

    fn now(&self) -> Timestamp {
        self.now()
    }

    fn progress(&self, id: &str) -> Result<calls::Progress, Infallible> {
        Ok(match self.progress(id) {
            Progress::Unsent => calls::Progress::Unsent,
            Progress::Pending => calls::Progress::Pending,
            Progress::Answered(response) => calls::Progress::Answered(response.status),
            Progress::Failed(cause) => calls::Progress::Failed(cause),
        })
    }

    fn call_ids(&self) -> Result<Vec<String>, Infallible> {
        Ok(self.call_ids())
    }
}

impl trimtab_logic::Plan for Plan {
    type Object = Object;
    type Request = Request;

    fn then(self, next: Self) -> Self {
        self.then(next)
    }

    fn requeue_after(self, delay: Duration) -> Self {
        self.requeue_after(delay)
    }

    fn set_status(self, object: &Object, members: Value) -> Self {
        self.set_status(object, members)
    }

    fn add_finalizer(self, object: &Object, name: &str) -> Self {
        self.add_finalizer(object, name)
    }

    fn remove_finalizer(self, object: &Object, name: &str) -> Self {
        self.remove_finalizer(object, name)
    }

    fn call(self, id: &str, request: Request) -> Self {
        self.call(id, request)
    }

    fn forget(self, id: String) -> Self {
        self.forget(id)
    }
}

/// For the logic's functions that can fail only in the host.
pub(crate) fn sure<T>(result: Result<T, Infallible>) -> T {
    let Ok(value) = result;
    value
}
