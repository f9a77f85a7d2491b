//! Starts an HTTP call, unless what it was planned for has gone meanwhile.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use crate::controller::queue::Cause;
use crate::controller::report::Effect;
use crate::controller::shared::Shared;
use crate::controller::wiring::Wiring;
use crate::decide::{Attempt, Call};
use crate::model::{Key, Kind, Object, Peer, Progress, Target};

pub fn start_call(
    shared: &Arc<Shared>,
    wiring: &Wiring,
    (key, subject): (&Key, Option<&Object>),
    attempt: &Attempt,
    seen: &HashMap<Target, Object>,
    id: String,
    call: Call,
) -> Effect {
    // One lock for the checks and the start, so that a deletion or a reload comes either before or after both.
    let mut state = shared.state();
    if state.calls.is_under_way(key, &id, &call, attempt.calls.get(&id) == Some(&Progress::Pending)) {
        return Effect::Suppressed;
    }
    let owner = subject.map(Object::uid);
    let has_gone = |uid| !attempt.released && state.subject(key).is_none_or(|object| object.uid() != uid);
    if state.schedule.is_stopped() || owner.is_some_and(has_gone) {
        return Effect::Stale("the reconciled object has gone, or the controller is stopping".into());
    }
    if !std::ptr::eq(&**state.wiring(), wiring) {
        return Effect::Stale("the controller was reloaded, and may no longer grant the call".into());
    }
    let was_read_live = |pod: &Object| wiring.reads_live(&Kind::pod(), pod);
    if let Peer::Pod(pod) = &call.request.peer
        && !seen.get(&Target::new(&Kind::pod(), &pod.key)).is_some_and(was_read_live)
        && !state.get(&Kind::pod(), &pod.key).is_some_and(|pod| call.destination.leads_to(&pod))
    {
        return Effect::Stale(format!("Pod {} has gone, or has another address", pod.key));
    }
    state.calls.start(key, owner, &id, call, |call, ticket, delay| {
        let (controller, key, id) = (Arc::downgrade(shared), key.clone(), id.clone());
        shared.environment.call(call, delay, Box::new(move |progress| finish(&controller, &key, id, ticket, progress)))
    });
    Effect::Done
}

fn finish(controller: &Weak<Shared>, key: &Key, id: String, ticket: u64, progress: Progress) {
    let Some(shared) = controller.upgrade() else { return };
    let mut state = shared.state();
    if state.calls.finish(key, &id, ticket, progress) {
        state.schedule.wake(key, Cause::Call(id), shared.now());
        shared.environment.nudge();
    }
}
