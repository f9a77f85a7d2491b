//! Sends the HTTP calls that plans ask for. A pending call is one task and one connection.

mod connect;
mod exchange;
mod guard;
mod names;
mod slots;
#[cfg(test)]
mod tests;
mod tls;
mod verifier;

use std::sync::{Arc, Once};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::AbortHandle;

use self::connect::Address;
use self::guard::Guard;
use self::slots::Slots;
use crate::decide::Call;
use crate::model::CallHandle;
use crate::model::{Progress, Response};

type Permission = Arc<dyn Fn() -> bool + Send + Sync>;

/// It outlives a controller's reloads, so that `maxConcurrent` holds across them.
#[derive(Clone)]
pub struct Caller {
    guard: Guard,
    slots: Arc<Slots>,
    may_send: Permission,
}

impl Caller {
    pub fn new(allow_loopback: bool) -> Self {
        Self { guard: Guard { allow_loopback }, slots: Arc::default(), may_send: Arc::new(|| true) }
    }

    /// `may_send` is asked before each connection and again before its request. A call that it refuses fails.
    pub fn guarded_by(self, may_send: Arc<dyn Fn() -> bool + Send + Sync>) -> Self {
        Self { may_send, ..self }
    }

    /// Keeps the contract of `Environment::call`. Needs a tokio runtime.
    pub fn send(
        &self,
        controller: &str,
        call: Call,
        delay: Duration,
        done: Box<dyn FnOnce(Progress) + Send>,
    ) -> CallHandle {
        allow_many_connections();
        let (caller, gate) = (self.clone(), self.slots.gate(controller, &call.grant));
        let task = tokio::spawn(async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let slot = gate.enter().await;
            let limit = Duration::from_millis(call.request.timeout_ms.into());
            // Boxed, so that a call that waits for its slot stays small.
            let result = tokio::time::timeout(limit, Box::pin(caller.perform(&call))).await;
            drop(slot);
            done(match result.unwrap_or_else(|_| Err(format!("timed out after {limit:?}"))) {
                Ok(response) => Progress::Answered(response),
                Err(cause) => Progress::Failed(format!("{}: {cause}", call.request.peer)),
            });
        });
        Box::new(AbortOnDrop(task.abort_handle()))
    }

    /// No error quotes the path, a header, the body or a key.
    async fn perform(&self, call: &Call) -> Result<Response, String> {
        let address = Address::of(call, self.guard)?;
        let secure = match address.https {
            true => Some(tls::Client::new(call.request.tls.as_ref(), &address.host).await?),
            false => None,
        };
        let request = exchange::request(&call.request, &address.authority())?;
        let allowed = address.allowed(self.guard).await?;
        self.check_permission()?;
        let stream = connect::to_any(&allowed).await?;
        match secure {
            Some(client) => {
                let stream = Box::pin(client.handshake(stream)).await?;
                self.check_permission()?;
                exchange::perform(Box::new(stream), request).await
            }
            None => {
                self.check_permission()?;
                exchange::perform(Box::new(stream), request).await
            }
        }
    }

    fn check_permission(&self) -> Result<(), String> {
        if (self.may_send)() { Ok(()) } else { Err("not sent, because this replica does not hold the lease".into()) }
    }
}

struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Under the usual soft limit of 1,024 files, pending calls would leave none for the API server.
fn allow_many_connections() {
    static RAISED: Once = Once::new();
    RAISED.call_once(|| {
        let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
            tracing::debug!(%error, "cannot raise the limit on open files");
        }
    });
}
