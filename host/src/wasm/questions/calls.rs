//! The question about calls that are made once.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;
use serde_json::value::RawValue;
use trimtab_logic::calls::{Attempt, CallRecord, Calls, Instant, Progress};

use super::arguments::{Arguments, invalid};
use super::context::{Answer, Context, Stop};
use super::draft::Draft;
use super::object::Document;
use crate::model::{self, Failure, FailureKind};
use crate::scheduler;
use crate::wasm::v1::short;

/// What a record takes as a tree, beside its text.
const BYTES_PER_RECORD: usize = 1024;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Options {
    member: String,
    #[serde(default)]
    accept: BTreeSet<u16>,
    #[serde(default)]
    retry_on: BTreeSet<u16>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wanted {
    name: Option<String>,
    request: Box<RawValue>,
}

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "Timestamp")]
pub struct Millis(i64);

impl From<Timestamp> for Millis {
    fn from(time: Timestamp) -> Self {
        Self(time.as_millisecond())
    }
}

/// As the Rust SDK writes it: with three digits of fraction, or none.
impl Serialize for Millis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let time = Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX);
        let digits = if self.0 % 1000 == 0 { 0 } else { 3 };
        serializer.collect_str(&format_args!("{time:.digits$}"))
    }
}

impl Instant for Millis {
    fn after(self, delay: Duration) -> Self {
        Self(self.0.saturating_add(delay.as_millis().try_into().unwrap_or(i64::MAX)))
    }

    fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or_default())
    }
}

impl Attempt for Context<'_> {
    type Instant = Millis;
    type Error = Failure;

    fn now(&self) -> Millis {
        Millis(self.host().now_ms().try_into().unwrap_or(i64::MAX))
    }

    fn progress(&self, id: &str) -> Result<Progress, Failure> {
        scheduler::checkpoint()?;
        Ok(match self.host().progress_of(short(id, "a call's id")?)? {
            model::Progress::Unsent => Progress::Unsent,
            model::Progress::Pending => Progress::Pending,
            model::Progress::Answered(response) => Progress::Answered(response.status),
            // As `attempt.progress-of` has it.
            model::Progress::Exited(output) => Progress::Answered(if output.exit_code == 0 { 200 } else { 500 }),
            model::Progress::Failed(cause) => Progress::Failed(cause),
        })
    }

    fn call_ids(&self) -> Result<Vec<String>, Failure> {
        self.host().call_ids()
    }
}

/// Anyone who may write status can spoil the list, so that is an error for the policy and no fault of its own.
fn stored(cx: &Context<'_>, keeper: &Document<'_>, member: &str) -> Result<Vec<CallRecord<Millis>>, Stop> {
    let Some(list) = keeper.at(&["status", member]) else { return Ok(Vec::new()) };
    cx.parser.parse(list, "a list of call records").map_err(|failure| match failure.kind {
        FailureKind::Invalid => Stop::Told(format!("{keeper}: status.{member}: {}", failure.message)),
        _ => failure.into(),
    })
}

pub fn calls(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let keeper = arguments.object()?;
    let options = arguments.checked("a set of options", |it: &Options| short(&it.member, "a member").map(drop))?;
    let mut calls = Calls::<_, Draft<'_>>::new(cx, &keeper, &options.member, stored(cx, &keeper, &options.member)?)?;
    calls.accepted.extend(options.accept);
    calls.retried.extend(options.retry_on);
    while !arguments.is_empty() {
        let Wanted { name, request } = arguments.parse("a wanted call")?;
        let record = match (name, arguments.object_or_null()?) {
            (Some(name), None) => calls.once(&name, request)?,
            (None, Some(pod)) => calls.once_per_pod(&pod, request)?,
            _ => return Err(invalid("`calls` takes either a name or a Pod for each call").into()),
        };
        let text = record.name.len() + record.id.len() + record.message.as_ref().map_or(0, String::len);
        // It is held as a record, in the answer, and in the patch.
        cx.parser.reserve(BYTES_PER_RECORD + 3 * text)?;
    }
    let mut in_doubt = BTreeSet::new();
    for record in calls.stored() {
        if record.is_in_doubt(cx)? {
            in_doubt.insert(&record.name);
        }
    }
    let mut documents = vec![json!({"records": calls.records(), "inDoubt": in_doubt}).to_string()];
    documents.extend(calls.into_plan()?.into_documents());
    Ok(documents)
}
