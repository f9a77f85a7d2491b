//! Turns what a policy returned into the model's types, within limits.

use super::bindings::exports::trimtab::policy::{predicate, reconciler as wit};
use super::bindings::trimtab::policy::{http, types};
use super::names::{key, kind, oversized};
use super::parser::{COPIES, Parser, charge_actions, clipped, numbered};
use super::views::Fallible;
use crate::model::{
    Action, Body, Endpoint, Failure, FailureKind, Key, Outcome, PatchFormat, Peer, Plan, Propagation, Request, Target,
    Tls, Verdict, limits,
};
use crate::scheduler;

/// What the host keeps for a key, beside its text.
const BYTES_PER_KEY: usize = 64;

pub fn answered<T>((answer,): Fallible<T>) -> Result<T, Failure> {
    answer.map_err(|cause| Failure::new(FailureKind::Error, clipped(cause)))
}

pub fn verdict(answer: Fallible<predicate::Verdict>) -> Result<Verdict, Failure> {
    Ok(match answered(answer)? {
        predicate::Verdict::Keep(reason) => Verdict::Keep(clipped(reason)),
        predicate::Verdict::Drop(reason) => Verdict::Drop(clipped(reason)),
    })
}

pub fn keys(answer: Fallible<Vec<types::Key>>) -> Result<Vec<Key>, Failure> {
    let keys = answered(answer)?;
    if keys.len() > limits::KEYS_PER_EVENT {
        return Err(oversized("a mapper's answer", limits::KEYS_PER_EVENT, "keys"));
    }
    scheduler::charge(COPIES * keys.iter().map(|key| BYTES_PER_KEY + key_bytes(key)).sum::<usize>())?;
    keys.iter().map(key).collect()
}

fn key_bytes(key: &types::Key) -> usize {
    key.name.len() + key.namespace.as_ref().map_or(0, String::len)
}

/// The text that an action holds.
fn action_bytes(action: &wit::Action) -> usize {
    let target = |of: &wit::Target| of.kind.api_version.len() + of.kind.kind.len() + key_bytes(&of.key);
    let optional = |text: &Option<String>| text.as_ref().map_or(0, String::len);
    match action {
        wit::Action::RequireUnchanged(of) | wit::Action::Evict(of) => target(of),
        wit::Action::Create(text) | wit::Action::Forget(text) | wit::Action::Extension(text) => text.len(),
        wit::Action::Apply(apply) => apply.object.len() + optional(&apply.subresource) + optional(&apply.manager),
        wit::Action::Patch(patch) => target(&patch.target) + patch.body.len() + optional(&patch.subresource),
        wit::Action::Delete(delete) => target(&delete.target),
        wit::Action::SetCondition(set) => target(&set.target) + set.name.len() + set.reason.len() + set.message.len(),
        wit::Action::AddFinalizer(it) | wit::Action::RemoveFinalizer(it) => target(&it.target) + it.name.len(),
        wit::Action::Notify(notice) => target(&notice.target) + notice.reason.len() + notice.message.len(),
        wit::Action::Call(wit::Call { id, request }) => {
            let headers: usize = request.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
            let tls = request.tls.as_ref().map_or(0, |tls| optional(&tls.ca) + optional(&tls.identity));
            id.len() + request.method.len() + request.path.len() + request.body.len() + headers + tls
        }
    }
}

pub fn plan((plan,): (wit::Plan,)) -> Result<Plan, Failure> {
    charge_actions(plan.actions.iter().map(action_bytes))?;
    let parser = Parser::of_plan();
    let actions = plan
        .actions
        .into_iter()
        .enumerate()
        .map(|(index, raw)| action(raw, &parser).map_err(numbered("action", index)));
    let outcome = match plan.outcome {
        wit::Outcome::Done => Outcome::Done,
        wit::Outcome::RequeueAfterMs(delay) => Outcome::RequeueAfterMs(delay),
        wit::Outcome::Retry(cause) => Outcome::Retry(clipped(cause)),
        wit::Outcome::GiveUp(cause) => Outcome::GiveUp(clipped(cause)),
    };
    Ok(Plan { actions: actions.collect::<Result<_, _>>()?, keep_going: plan.keep_going, outcome })
}

pub fn parsed_object(text: &str) -> Result<serde_json::Value, Failure> {
    scheduler::charge(COPIES * text.len())?;
    Parser::of_plan().body(text)
}

fn target(target: &wit::Target) -> Result<Target, Failure> {
    Ok(Target { kind: kind(&target.kind)?, key: key(&target.key)? })
}

fn action(action: wit::Action, parser: &Parser) -> Result<Action, Failure> {
    Ok(match action {
        wit::Action::RequireUnchanged(of) => Action::RequireUnchanged { target: target(&of)? },
        wit::Action::Apply(wit::Apply { object, subresource, force, manager }) => {
            Action::Apply { object: parser.body(&object)?, subresource, force, manager }
        }
        wit::Action::Create(object) => Action::Create { object: parser.body(&object)? },
        wit::Action::Patch(patch) => Action::Patch {
            target: target(&patch.target)?,
            subresource: patch.subresource,
            format: match patch.format {
                wit::PatchFormat::Merge => PatchFormat::Merge,
                wit::PatchFormat::Json => PatchFormat::Json,
                wit::PatchFormat::Strategic => PatchFormat::Strategic,
            },
            body: parser.body(&patch.body)?,
            if_unchanged: patch.if_unchanged,
        },
        wit::Action::Delete(delete) => Action::Delete {
            target: target(&delete.target)?,
            propagation: match delete.propagation {
                wit::Propagation::Background => Propagation::Background,
                wit::Propagation::Foreground => Propagation::Foreground,
                wit::Propagation::Orphan => Propagation::Orphan,
            },
            grace_seconds: delete.grace_seconds,
            if_unchanged: delete.if_unchanged,
        },
        wit::Action::Evict(pod) => Action::Evict { target: target(&pod)? },
        wit::Action::SetCondition(wit::Condition { target: of, name, status, reason, message }) => {
            Action::SetCondition { target: target(&of)?, name, status, reason, message }
        }
        wit::Action::AddFinalizer(finalizer) => {
            Action::AddFinalizer { target: target(&finalizer.target)?, name: finalizer.name }
        }
        wit::Action::RemoveFinalizer(finalizer) => {
            Action::RemoveFinalizer { target: target(&finalizer.target)?, name: finalizer.name }
        }
        wit::Action::Notify(wit::Notice { target: of, warning, reason, message }) => {
            Action::Notify { target: target(&of)?, warning, reason, message }
        }
        wit::Action::Call(call) => Action::Call { id: call.id, request: Box::new(request(call.request)?) },
        wit::Action::Forget(id) => Action::Forget { id },
        wit::Action::Extension(text) => parser.body(&text)?,
    })
}

fn request(
    http::Request { peer, tls, method, path, headers, body, timeout_ms }: http::Request,
) -> Result<Request, Failure> {
    let endpoint = |at: http::Endpoint| key(&at.key).map(|key| Endpoint { key, port: at.port });
    let peer = match peer {
        http::Peer::Pod(pod) => Peer::Pod(endpoint(pod)?),
        http::Peer::Service(service) => Peer::Service(endpoint(service)?),
        http::Peer::Origin(origin) => Peer::Origin(origin),
    };
    let tls = tls.map(|http::Tls { ca, identity, server_name }| Tls { ca, identity, server_name });
    Ok(Request { peer, tls, method, path, headers, body: Body(body.into()), timeout_ms })
}
