//! The boundary between the host and a policy, free of WebAssembly.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    Failure, FailureKind, Key, Kind, Plan, Polled, Progress, QueryError, QueryText, Refusal, Reply, Review, Shown,
};

/// A configured policy. Calls block, and may come from several threads at once.
pub trait Policy: Send + Sync {
    fn filter(&self, event: &Event, host: &mut dyn Host) -> Result<Verdict, Failure>;
    fn keys(&self, event: &Event, host: &mut dyn Host) -> Result<Vec<Key>, Failure>;
    fn reconcile(&self, key: &Key, object: Option<&str>, host: &mut dyn Host) -> Result<Plan, Failure>;

    fn review(&self, review: &Review, _host: &mut dyn Host) -> Result<Reply, Failure> {
        Err(Failure::new(FailureKind::Invalid, format!("the policy is no {}", review.role())))
    }

    /// Fails as a call would that was handed so much at once, so that the host need not first make the copy.
    fn check_room(&self, _bytes: usize) -> Result<(), Failure> {
        Ok(())
    }
}

/// All that a policy can ask during one call. An `Err` ends the call with exactly that failure.
pub trait Host: Send {
    fn get(&mut self, kind: &Kind, key: &Key) -> Result<Option<String>, Failure>;
    /// The inner error describes a malformed query, and goes to the policy.
    fn find(&mut self, kind: &Kind, query: &QueryText) -> Result<Result<Vec<String>, String>, Failure>;
    fn now_ms(&mut self) -> u64;
    fn random(&mut self, length: usize) -> Result<Vec<u8>, Failure>;
    fn log(&mut self, level: Level, message: &str) -> Result<(), Failure>;
    fn refusals(&mut self) -> Result<Vec<Refusal>, Failure>;
    fn released(&mut self) -> Result<bool, Failure>;
    fn progress_of(&mut self, id: &str) -> Result<Progress, Failure>;
    fn call_ids(&mut self) -> Result<Vec<String>, Failure>;

    /// Like `find`, for a caller that takes the objects one by one, and all of them before its next question.
    fn find_shown(&mut self, kind: &Kind, query: &QueryText) -> Result<Result<Vec<Shown>, String>, Failure> {
        Ok(self.find(kind, query)?.map(|texts| texts.into_iter().map(Shown::from).collect()))
    }

    /// `None` until the first request of that poll has ended.
    fn poll_of(&mut self, _id: &str) -> Result<Option<Polled>, Failure> {
        Ok(None)
    }

    /// A host that has no view of the cluster, as while a module loads, has nothing to search.
    fn searcher(&mut self) -> Result<&mut dyn Searcher, Failure> {
        Err(Failure::new(FailureKind::Invalid, "searched where there is no cluster to ask"))
    }

    /// The events that were routed to the key, and whether they are all that there were.
    fn changes(&mut self) -> Result<(Vec<Event>, bool), Failure> {
        Ok((Vec::new(), false))
    }
}

/// Each method takes the document of a `Search`. A page may end before its range does.
pub trait Searcher {
    fn count(&mut self, kind: &Kind, search: &str) -> Result<usize, SearchError>;
    fn sum(&mut self, kind: &Kind, search: &str, paths: Vec<String>) -> Result<f64, SearchError>;
    fn keys(&mut self, kind: &Kind, search: &str, page: Range<usize>) -> Result<Vec<Key>, SearchError>;
    fn objects(&mut self, kind: &Kind, search: &str, page: Range<usize>) -> Result<Vec<String>, SearchError>;
}

#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    /// Goes to the policy.
    #[error(transparent)]
    Malformed(#[from] QueryError),
    /// Ends the call.
    #[error(transparent)]
    Failed(#[from] Failure),
}

impl SearchError {
    /// Parts the two as the interface does, where the policy's error is text.
    pub fn part<T>(result: Result<T, Self>) -> Result<Result<T, String>, Failure> {
        match result {
            Ok(answer) => Ok(Ok(answer)),
            Err(Self::Malformed(error)) => Ok(Err(error.to_string())),
            Err(Self::Failed(failure)) => Err(failure),
        }
    }
}

/// A change as one policy is shown it: JSON text, cut down to the fields that it needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub kind: Kind,
    pub key: Key,
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Keep(String),
    Drop(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}
