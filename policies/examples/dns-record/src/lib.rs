//! Keeps a record at a DNS provider for each DnsRecord, through `PUT` and `DELETE` on `/records/UID`. The address
//! comes from the object and not from an answer, so a request can be repeated and no lost answer loses a record.

#[cfg(test)]
mod tests;

use trimtab_sdk::prelude::*;

const WITHDRAW: Finalizer = Finalizer::new("example.com/dns-record");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Provider {
    origin: String,
    /// `namespace/name` of a Secret with `token`, and with `ca.crt` if the system's roots will not do.
    secret: String,
    /// The provider is taken to have finished or dropped a request by then.
    timeout: Interval,
}

impl Policy for Provider {
    fn validate(&self, _: &Setup) -> Result<()> {
        Key::from(&self.secret).namespace().map(drop).ok_or_else(|| Error::new("config.secret must be namespace/name"))
    }
}

impl Reconciler for Provider {
    fn reconcile(&self, cx: &Context, record: &Object) -> Result<Plan> {
        // One request at a time, or a slow PUT could land after the DELETE. The end of the call wakes this key.
        if cx.has_pending_calls() && !cx.released() {
            return Ok(Plan::new());
        }
        WITHDRAW.guard(cx, record, || self.publish(cx, record), || self.withdraw(cx, record))
    }
}

impl Provider {
    fn request(&self, cx: &Context, method: &str, record: &Object) -> Result<Request> {
        let secret = cx.require(SECRET, &self.secret)?;
        let path = format!("/records/{}", Request::escape(record.uid()));
        let request = Request::new(method, Peer::origin(&self.origin), path)
            .timeout(self.timeout)
            .bearer(&secret.secret("token")?);
        Ok(if secret["data"]["ca.crt"].is_null() {
            request
        } else {
            request.tls(Tls::default().ca(secret.secret("ca.crt")?))
        })
    }

    fn publish(&self, cx: &Context, record: &Object) -> Result<Plan> {
        let mut calls = Calls::recorded_in(cx, record, "calls")?.retry_on([401, 403]);
        let call = calls.once("publish", self.request(cx, "PUT", record)?.json(&record["spec"]));
        let ready = match call.state {
            CallState::Done => Condition::yes("Ready", "Published"),
            CallState::Failed => Condition::no("Ready", "Refused"),
            _ => Condition::no("Ready", "Publishing"),
        };
        let ready = ready.with_message(call.message.clone().unwrap_or_default());
        Ok(calls.into_plan().set_condition(record, ready))
    }

    fn withdraw(&self, cx: &Context, record: &Object) -> Result<Cleanup> {
        // A terminating object gets no new generation, so no answer may be final but success.
        let mut calls = Calls::recorded_in(cx, record, "calls")?.accept([404, 410]).retry_on(300..500);
        // A PUT that timed out, or that a restart cut off, may still be at work.
        let settled = record.deleted_at().map_or(Duration::ZERO, |deleted| (deleted + self.timeout.0).since(cx.now()));
        if calls.is_in_doubt("publish") && !settled.is_zero() {
            return Ok(Cleanup::Pending(Plan::new().requeue_after(settled)));
        }
        calls.once("withdraw", self.request(cx, "DELETE", record)?);
        Ok(if calls.all_done() {
            Cleanup::Done(Plan::new())
        } else {
            Cleanup::Pending(calls.into_plan().set_condition(record, Condition::no("Ready", "Withdrawing")))
        })
    }
}

export!(Provider: Reconciler);
