//! Between the SDK's types and the generated ones.

use super::Reconciler::trimtab::policy::http;
use super::{attempt, reconciler as wit, types};
use crate::{
    Action, Apply, Call, Condition, Delete, Event, Key, Kind, Notice, Object, Outcome, Patch, PatchFormat, Peer, Plan,
    Progress, Propagation, Refusal, Request, Response, Target, Tls,
};

impl From<types::Kind> for Kind {
    fn from(kind: types::Kind) -> Self {
        Self::named(&kind.api_version, &kind.kind)
    }
}

impl From<Kind> for types::Kind {
    fn from(kind: Kind) -> Self {
        Self { api_version: kind.api_version().into(), kind: kind.name().into() }
    }
}

impl From<types::Key> for Key {
    fn from(types::Key { namespace, name }: types::Key) -> Self {
        Self { namespace, name }
    }
}

impl From<Key> for types::Key {
    fn from(Key { namespace, name }: Key) -> Self {
        Self { namespace, name }
    }
}

impl From<types::Event> for Event {
    fn from(event: types::Event) -> Self {
        let (before, after) = (event.before.map(Object::from_text), event.after.map(Object::from_text));
        Self { kind: event.kind.into(), key: event.key.into(), before, after }
    }
}

impl From<attempt::Refusal> for Refusal {
    fn from(attempt::Refusal { kind, key, code, reason, message }: attempt::Refusal) -> Self {
        Self { target: Target::new(kind.into(), key), code, reason, message }
    }
}

impl From<attempt::Progress> for Progress {
    fn from(progress: attempt::Progress) -> Self {
        match progress {
            attempt::Progress::Unsent => Self::Unsent,
            attempt::Progress::Pending => Self::Pending,
            attempt::Progress::Answered(http::Response { status, headers, body }) => {
                Self::Answered(Response { status, headers, body })
            }
            attempt::Progress::Failed(cause) => Self::Failed(cause),
        }
    }
}

impl From<Target> for wit::Target {
    fn from(target: Target) -> Self {
        Self { kind: target.kind.into(), key: target.key.into() }
    }
}

impl From<Request> for http::Request {
    fn from(Request { peer, tls, method, path, headers, body, timeout }: Request) -> Self {
        let peer = match peer {
            Peer::Pod(key, port) => http::Peer::Pod(http::Endpoint { key: key.into(), port }),
            Peer::Service(key, port) => http::Peer::Service(http::Endpoint { key: key.into(), port }),
            Peer::Origin(origin) => http::Peer::Origin(origin),
        };
        let tls = tls.map(|Tls { ca, identity, server_name }| http::Tls { ca, identity, server_name });
        Self { peer, tls, method, path, headers, body, timeout_ms: timeout.as_millis().try_into().unwrap_or(u32::MAX) }
    }
}

impl From<Action> for wit::Action {
    fn from(action: Action) -> Self {
        match action {
            Action::RequireUnchanged(target) => Self::RequireUnchanged(target.into()),
            Action::Apply(Apply { object, subresource, force, manager }) => {
                Self::Apply(wit::Apply { object: object.as_json().into(), subresource, force, manager })
            }
            Action::Create(object) => Self::Create(object.as_json().into()),
            Action::Patch(Patch { target, subresource, format, body, if_unchanged }) => {
                let format = match format {
                    PatchFormat::Merge => wit::PatchFormat::Merge,
                    PatchFormat::Json => wit::PatchFormat::Json,
                    PatchFormat::Strategic => wit::PatchFormat::Strategic,
                };
                Self::Patch(wit::Patch {
                    target: target.into(),
                    subresource,
                    format,
                    body: body.to_string(),
                    if_unchanged,
                })
            }
            Action::Delete(Delete { target, propagation, grace_seconds, if_unchanged }) => {
                let propagation = match propagation {
                    Propagation::Background => wit::Propagation::Background,
                    Propagation::Foreground => wit::Propagation::Foreground,
                    Propagation::Orphan => wit::Propagation::Orphan,
                };
                Self::Delete(wit::Delete { target: target.into(), propagation, grace_seconds, if_unchanged })
            }
            Action::Evict(target) => Self::Evict(target.into()),
            Action::SetCondition(target, Condition { name, status, reason, message, .. }) => {
                Self::SetCondition(wit::Condition { target: target.into(), name, status, reason, message })
            }
            Action::AddFinalizer(target, name) => Self::AddFinalizer(wit::Finalizer { target: target.into(), name }),
            Action::RemoveFinalizer(target, name) => {
                Self::RemoveFinalizer(wit::Finalizer { target: target.into(), name })
            }
            Action::Notify(Notice { target, warning, reason, message }) => {
                Self::Notify(wit::Notice { target: target.into(), warning, reason, message })
            }
            Action::Call(Call { id, request }) => Self::Call(wit::Call { id, request: request.into() }),
            Action::Forget(id) => Self::Forget(id),
            Action::Extension(json) => Self::Extension(json),
        }
    }
}

impl From<Plan> for wit::Plan {
    fn from(Plan { actions, keep_going, outcome }: Plan) -> Self {
        let outcome = match outcome {
            Outcome::Done => wit::Outcome::Done,
            Outcome::RequeueAfter(delay) => {
                wit::Outcome::RequeueAfterMs(delay.as_millis().try_into().unwrap_or(u64::MAX))
            }
            Outcome::Retry(why) => wit::Outcome::Retry(why),
            Outcome::GiveUp(why) => wit::Outcome::GiveUp(why),
        };
        Self { actions: actions.into_iter().map(Into::into).collect(), keep_going, outcome }
    }
}
