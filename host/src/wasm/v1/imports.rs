//! Passes a policy's questions on to the call's `Host`.

use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker};

use super::wit::trimtab::policy::{attempt, host, http, types};
use super::{key, kind, short, wit};
use crate::model::{Level, Progress, QueryText, Refusal, limits};
use crate::wasm::state::State;

pub fn add_to_linker(linker: &mut Linker<State>) -> Result<()> {
    wit::Policy::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

impl State {
    pub fn random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        if length > limits::RANDOM_BYTES_PER_CALL as u64 {
            return Err(super::oversized("a request for randomness", limits::RANDOM_BYTES_PER_CALL, "bytes").into());
        }
        Ok(self.host()?.random(length as usize)?)
    }
}

impl types::Host for State {}

impl http::Host for State {}

impl host::Host for State {
    fn get(&mut self, of: types::Kind, at: types::Key) -> Result<Option<String>> {
        Ok(self.reader()?.get(&kind(&of)?, &key(&at)?)?)
    }

    fn find(&mut self, of: types::Kind, query: host::Query) -> Result<Result<Vec<String>, String>> {
        let host::Query { namespace, labels, owner_uid, fields } = query;
        Ok(self.reader()?.find(&kind(&of)?, &QueryText { namespace, labels, owner_uid, fields })?)
    }

    fn now_ms(&mut self) -> Result<u64> {
        Ok(self.host()?.now_ms())
    }

    fn random(&mut self, length: u32) -> Result<Vec<u8>> {
        self.random_bytes(length.into())
    }

    fn log(&mut self, level: host::Level, message: String) -> Result<()> {
        let level = match level {
            host::Level::Debug => Level::Debug,
            host::Level::Info => Level::Info,
            host::Level::Warn => Level::Warn,
            host::Level::Error => Level::Error,
        };
        Ok(State::log(self, level, &message)?)
    }
}

impl attempt::Host for State {
    fn refusals(&mut self) -> Result<Vec<attempt::Refusal>> {
        let refusal = |Refusal { target, code, reason, message }| attempt::Refusal {
            kind: types::Kind { api_version: target.kind.api_version.to_string(), kind: target.kind.kind.to_string() },
            key: types::Key { namespace: target.key.namespace().map(str::to_owned), name: target.key.name().into() },
            code,
            reason,
            message,
        };
        Ok(self.reader()?.refusals()?.into_iter().map(refusal).collect())
    }

    fn released(&mut self) -> Result<bool> {
        Ok(self.reader()?.released()?)
    }

    fn progress_of(&mut self, id: String) -> Result<attempt::Progress> {
        Ok(match self.reader()?.progress_of(short(&id, "a call's id")?)? {
            Progress::Unsent => attempt::Progress::Unsent,
            Progress::Pending => attempt::Progress::Pending,
            Progress::Answered(response) => attempt::Progress::Answered(http::Response {
                status: response.status,
                headers: response.headers,
                body: response.body.0.into(),
            }),
            Progress::Failed(cause) => attempt::Progress::Failed(cause),
        })
    }

    fn call_ids(&mut self) -> Result<Vec<String>> {
        Ok(self.reader()?.call_ids()?)
    }
}
