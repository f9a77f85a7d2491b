//! All that a controller needs of the world. `run` supplies a cluster; cases and the simulation supply their own.

use std::time::Duration;

use futures::future::BoxFuture;

use crate::decide::{Call, Moment, Write};
use crate::model::{Kind, Object, Progress, Refusal, Target, Time, Traits};

pub trait Environment: Send + Sync {
    fn now(&self) -> Time;
    /// The wall clock and a new seed, for one call of a policy.
    fn moment(&self) -> Moment;
    fn traits(&self, kind: &Kind) -> Traits;
    /// `Controller::next_job` or `next_due` may have a new answer. Must not call into the controller.
    fn nudge(&self);
    /// Runs policies, where that holds up no watch.
    fn blocking(&self, work: Box<dyn FnOnce() + Send>) -> BoxFuture<'_, ()>;
    /// A live read of the whole object.
    fn fetch<'a>(&'a self, target: &'a Target) -> BoxFuture<'a, Result<Option<Object>, ApiError>>;
    fn write<'a>(&'a self, write: &'a Write) -> BoxFuture<'a, Result<Written, ApiError>>;
    /// Emits a Kubernetes Event in the background, if it can.
    fn notify(&self, notice: Notice);
    /// Sends the request after `delay`, and later calls `done`, but never from within this function or the
    /// handle's drop. Dropping the handle cancels the call.
    fn call(&self, call: Call, delay: Duration, done: Box<dyn FnOnce(Progress) + Send>) -> CallHandle;
}

pub type CallHandle = Box<dyn Send>;

#[derive(Clone, Debug)]
pub enum Written {
    /// The whole object, as the server returned it.
    Object(Object),
    /// A deletion that returned no object.
    Gone,
    /// An eviction, or a write to `scale`, whose reply has at most the object's new version.
    Accepted { version: Option<u64> },
    /// A dry run: nothing was sent.
    Withheld,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", if *code == 0 { String::new() } else { format!("{code} {reason}: ") })]
pub struct ApiError {
    /// 0 if no reply came.
    pub code: u16,
    pub reason: String,
    pub message: String,
}

impl ApiError {
    pub fn new(code: u16, reason: &str, message: impl Into<String>) -> Self {
        Self { code, reason: reason.to_owned(), message: message.into() }
    }

    pub fn no_reply(message: impl Into<String>) -> Self {
        Self::new(0, "NoReply", message)
    }

    /// Whether the object does not exist, as opposed to its whole kind.
    pub fn is_absent(&self) -> bool {
        self.code == 404 && self.reason == "NotFound"
    }

    /// Whether the write may have happened all the same.
    pub fn is_ambiguous(&self) -> bool {
        self.code == 0 || self.code >= 500
    }

    pub fn against(self, target: &Target) -> Refusal {
        Refusal { target: target.clone(), code: self.code, reason: self.reason, message: self.message }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Notice {
    pub controller: String,
    pub target: Target,
    pub uid: String,
    /// Its plan has just changed something, so it is unlikely to have been sent before.
    pub is_news: bool,
    pub warning: bool,
    pub reason: String,
    pub message: String,
}
