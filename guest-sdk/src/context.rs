//! A policy's view of the world.

use std::fmt;

#[cfg(not(target_arch = "wasm32"))]
use crate::fake::Backend;
use crate::logic::sure;
#[cfg(target_arch = "wasm32")]
use crate::wasm::Backend;
use crate::{Changes, Error, Key, Kind, Object, Progress, Query, Refusal, Result, Setup, Timestamp};

/// All that a policy can ask: objects, the time, randomness, and what became of its last plan.
///
/// Reading a kind or a namespace that the manifest does not list ends the call, so a missing grant never looks like
/// a missing object. In tests, `Context::fake` stands in for the host.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let pod = Object::new(POD, "shop/web-0").with_label("app", "web");
/// let cx = Context::fake([&pod]);
///
/// assert!(cx.get(POD, "shop/web-1")?.is_none());
/// assert_eq!(cx.require(POD, "shop/web-1").unwrap_err().to_string(), "Pod shop/web-1 does not exist");
/// assert_eq!(cx.find(POD, Query::all().labels("app=web"))?.len(), 1);
/// assert_eq!(cx.random_text(24).len(), 24);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Context {
    pub(crate) setup: Setup,
    pub(crate) backend: Backend,
}

impl Context {
    /// How the manifest wires this policy.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// One object. The namespace is ignored where the kind is cluster-scoped.
    pub fn get(&self, kind: Kind, key: impl Into<Key>) -> Result<Option<Object>> {
        Ok(self.backend.get(kind, key.into()))
    }

    /// One object, or an error that names it.
    pub fn require(&self, kind: Kind, key: impl Into<Key>) -> Result<Object> {
        let key = key.into();
        self.get(kind, &key)?.ok_or_else(|| Error::new(format_args!("{} {key} does not exist", kind.name())))
    }

    /// The objects that match, by namespace and then name. The error describes a malformed query.
    pub fn find(&self, kind: Kind, query: Query) -> Result<Vec<Object>> {
        self.backend.find(kind, query)
    }

    /// The same throughout one call.
    pub fn now(&self) -> Timestamp {
        self.backend.now()
    }

    /// Bytes fit for keys and passwords. They differ on each call, so write them once, with `Plan::create`.
    pub fn random(&self, length: u32) -> Vec<u8> {
        self.backend.random(length)
    }

    /// Random ASCII letters and digits, each equally likely.
    pub fn random_text(&self, length: u32) -> String {
        let mut text = String::new();
        while let missing @ 1.. = length - text.len() as u32 {
            let ascii = self.random(missing * 2).into_iter().map(|byte| char::from(byte & 0x7f));
            text.extend(ascii.filter(char::is_ascii_alphanumeric).take(missing as usize));
        }
        text
    }

    /// Writes a line to the host's log.
    pub fn log(&self, level: Level, message: impl fmt::Display) {
        self.backend.log(level, &message.to_string());
    }

    /// The writes of this key's previous plan that the API server refused. For reconcilers only.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.backend.refusals()
    }

    /// The watch events that were routed to this key, of the kinds named in [`Needs::changes`](crate::Needs::changes).
    /// For reconcilers only, and it needs a host with interface 1.1.
    ///
    /// An object that was there at start is no event. Each is handed over until a plan is applied whole and does not
    /// ask for a retry, and never after. None survives a restart of the host, so use them to report what happened, and
    /// decide what should be from the present state.
    pub fn changes(&self) -> Changes {
        self.backend.changes()
    }

    /// Whether the object has left the `for` selector: let go of it, and destroy nothing. For reconcilers only.
    pub fn released(&self) -> bool {
        self.backend.released()
    }

    /// Whether the reconciled object is terminating or [released](Self::released), so that nothing should be made
    /// for it. For reconcilers only.
    pub fn is_leaving(&self, object: &Object) -> bool {
        sure(trimtab_logic::Object::is_leaving(object, || Ok(self.released())))
    }

    /// How far this key's call of that id has come. For reconcilers only.
    pub fn progress(&self, id: &str) -> Progress {
        self.backend.progress(id)
    }

    /// The ids of this key's calls that are pending or have a result, in order. For reconcilers only.
    pub fn call_ids(&self) -> Vec<String> {
        self.backend.call_ids()
    }

    /// Whether any call of this key is pending. For reconcilers only.
    pub fn has_pending_calls(&self) -> bool {
        self.call_ids().iter().any(|id| self.progress(id) == Progress::Pending)
    }
}

/// How much a log line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Level {
    /// Hidden by default.
    Debug,
    /// Ordinary progress.
    Info,
    /// Something to look at.
    Warn,
    /// Something failed.
    Error,
}
