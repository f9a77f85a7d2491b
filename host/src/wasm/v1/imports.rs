//! Passes a policy's questions on to the call's `Host`.

use std::ops::Range;

use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker};

use super::bindings::FullPolicy;
use super::bindings::trimtab::policy::{attempt, calls, changes, host, http, search, types};
use super::names::{key, kind, oversized, short};
use crate::model::{
    Event, Kind, Level, Output, Polled, Progress, QueryText, Refusal, Response, SearchError, Searcher, limits,
};
use crate::wasm::state::StoreState;

pub fn add_to_linker(linker: &mut Linker<StoreState>) -> Result<()> {
    FullPolicy::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    // The generated `find` can return only finished text.
    linker.allow_shadowing(true).instance("trimtab:policy/host@1.1.0")?.func_wrap(
        "find",
        |mut store, (of, query): (types::Kind, host::Query)| {
            Ok((store.data_mut().reader()?.find_shown(&kind(&of)?, &query.into())?,))
        },
    )?;
    linker.allow_shadowing(false);
    Ok(())
}

impl From<host::Query> for QueryText {
    fn from(host::Query { namespace, labels, owner_uid, fields }: host::Query) -> Self {
        Self { namespace, labels, owner_uid, fields, ..Self::default() }
    }
}

impl StoreState {
    pub fn random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        if length > limits::RANDOM_BYTES_PER_CALL as u64 {
            return Err(oversized("a request for randomness", limits::RANDOM_BYTES_PER_CALL, "bytes").into());
        }
        Ok(self.host()?.random(length as usize)?)
    }

    fn search<T>(
        &mut self,
        of: &types::Kind,
        ask: impl FnOnce(&mut dyn Searcher, &Kind) -> Result<T, SearchError>,
    ) -> Result<Result<T, String>> {
        let kind = kind(of)?;
        Ok(self.discounted(|host| SearchError::part(ask(host.searcher()?, &kind)))?)
    }
}

impl types::Host for StoreState {}

impl http::Host for StoreState {}

impl host::Host for StoreState {
    fn get(&mut self, of: types::Kind, at: types::Key) -> Result<Option<String>> {
        Ok(self.reader()?.get(&kind(&of)?, &key(&at)?)?)
    }

    fn find(&mut self, of: types::Kind, query: host::Query) -> Result<Result<Vec<String>, String>> {
        Ok(self.reader()?.find(&kind(&of)?, &query.into())?)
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
        Ok(StoreState::log(self, level, &message)?)
    }
}

impl search::Host for StoreState {
    fn count(&mut self, of: types::Kind, search: String) -> Result<Result<u32, String>> {
        // The limit on bytes read keeps a count far below 2^32.
        self.search(&of, |searcher, kind| Ok(searcher.count(kind, &search)? as u32))
    }

    fn sum(&mut self, of: types::Kind, search: String, paths: Vec<String>) -> Result<Result<f64, String>> {
        self.search(&of, |searcher, kind| searcher.sum(kind, &search, paths))
    }

    fn keys(
        &mut self,
        of: types::Kind,
        search: String,
        start: u32,
        limit: u32,
    ) -> Result<Result<Vec<types::Key>, String>> {
        self.search(&of, |searcher, kind| {
            Ok(searcher.keys(kind, &search, page(start, limit))?.iter().map(Into::into).collect())
        })
    }

    fn objects(
        &mut self,
        of: types::Kind,
        search: String,
        start: u32,
        limit: u32,
    ) -> Result<Result<Vec<String>, String>> {
        self.search(&of, |searcher, kind| searcher.objects(kind, &search, page(start, limit)))
    }
}

fn page(start: u32, limit: u32) -> Range<usize> {
    start as usize..start.saturating_add(limit) as usize
}

impl changes::Host for StoreState {
    fn pending(&mut self) -> Result<changes::Batch> {
        let (events, complete) = self.reader()?.changes()?;
        let event = |Event { kind, key, before, after }| types::Event {
            kind: (&kind).into(),
            key: (&key).into(),
            before,
            after,
        };
        Ok(changes::Batch { events: events.into_iter().map(event).collect(), complete })
    }
}

impl attempt::Host for StoreState {
    fn refusals(&mut self) -> Result<Vec<attempt::Refusal>> {
        let refusal = |Refusal { target, code, reason, message }| attempt::Refusal {
            kind: (&target.kind).into(),
            key: (&target.key).into(),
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
            Progress::Answered(response) => attempt::Progress::Answered(response.into()),
            Progress::Exited(Output { exit_code, stdout, .. }) => {
                let status = if exit_code == 0 { 200 } else { 500 };
                attempt::Progress::Answered(Response { status, headers: Vec::new(), body: stdout }.into())
            }
            Progress::Failed(cause) => attempt::Progress::Failed(cause),
        })
    }

    fn call_ids(&mut self) -> Result<Vec<String>> {
        Ok(self.reader()?.call_ids()?)
    }
}

impl calls::Host for StoreState {
    fn poll_of(&mut self, id: String) -> Result<Option<calls::Polled>> {
        let Some(Polled { last, age_ms, unchanged_ms, failing_ms }) =
            self.reader()?.poll_of(short(&id, "a poll's id")?)?
        else {
            return Ok(None);
        };
        let last = match last {
            Progress::Answered(response) => Ok(response.into()),
            Progress::Failed(cause) => Err(cause),
            Progress::Unsent | Progress::Pending | Progress::Exited(_) => return Ok(None),
        };
        Ok(Some(calls::Polled { last, age_ms, unchanged_ms, failing_ms }))
    }

    fn output_of(&mut self, id: String) -> Result<Option<calls::Output>> {
        Ok(match self.reader()?.progress_of(short(&id, "a call's id")?)? {
            Progress::Exited(Output { exit_code, stdout, stderr, truncated }) => {
                Some(calls::Output { exit_code, stdout: stdout.0.into(), stderr: stderr.0.into(), truncated })
            }
            _ => None,
        })
    }
}

impl From<Response> for http::Response {
    fn from(Response { status, headers, body }: Response) -> Self {
        Self { status, headers, body: body.0.into() }
    }
}
