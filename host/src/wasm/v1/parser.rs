//! Parses a policy's JSON within limits, and charges its call for the trees. No error quotes a value.

use std::cell::Cell;

use serde::de::DeserializeOwned;

use super::names::oversized;
use crate::model::{Failure, FailureKind, limits, tree};
use crate::scheduler;
use crate::wasm::state::clip;

/// What a plan's JSON may take once parsed. Tiny nested objects take a hundred times their text.
const PARSED_BYTES: usize = 512 << 20;
/// The host holds a result twice: as it was returned, and as it is checked or routed.
pub const COPIES: usize = 2;
/// What the host keeps for an action, beside its text.
const BYTES_PER_ACTION: usize = 512;

pub fn clipped(mut text: String) -> String {
    if text.len() > limits::LOG_LINE_BYTES {
        text = clip(&text).to_owned();
    }
    text
}

/// Puts `action 1: ` before the failure of the item at index 0.
pub fn numbered(item: &str, index: usize) -> impl Fn(Failure) -> Failure {
    move |cause| Failure::new(cause.kind, format!("{item} {}: {}", index + 1, cause.message))
}

pub fn count_actions(count: usize) -> Result<(), Failure> {
    if count > limits::ACTIONS_PER_PLAN {
        return Err(oversized("the plan", limits::ACTIONS_PER_PLAN, "actions"));
    }
    Ok(())
}

/// Takes the length of the text of each of a plan's actions.
pub fn charge_actions(lengths: impl ExactSizeIterator<Item = usize>) -> Result<(), Failure> {
    count_actions(lengths.len())?;
    Ok(scheduler::charge(COPIES * lengths.map(|length| BYTES_PER_ACTION + length).sum::<usize>())?)
}

/// Serves one plan or one question.
pub struct Parser {
    /// How messages name all that it parses.
    whole: &'static str,
    charged: Cell<usize>,
}

impl Parser {
    pub fn of_plan() -> Self {
        Self { whole: "the plan's JSON", charged: Cell::new(0) }
    }

    pub fn of_question() -> Self {
        Self { whole: "the question's JSON", charged: Cell::new(0) }
    }

    /// Counts memory that is about to be taken, and lets other controllers have their turns.
    pub fn reserve(&self, bytes: usize) -> Result<(), Failure> {
        let total = self.charged.get().saturating_add(bytes);
        if total > PARSED_BYTES {
            return Err(oversized(self.whole, PARSED_BYTES >> 20, "MiB once parsed"));
        }
        scheduler::charge(COPIES * bytes)?;
        self.charged.set(total);
        Ok(scheduler::checkpoint()?)
    }

    /// Reserves what a tree of this text takes beside its strings.
    pub fn reserve_tree(&self, text: &str) -> Result<(), Failure> {
        let count = |byte| memchr::memchr_iter(byte, text.as_bytes()).count();
        self.reserve(640 * count(b'{') + 128 * count(b'[') + 64 * count(b','))
    }

    /// For when nothing that it parsed is kept.
    pub fn refund(&self) {
        scheduler::refund(COPIES * self.charged.take());
    }

    /// An object, a patch or an extension.
    pub fn body<T: DeserializeOwned>(&self, text: &str) -> Result<T, Failure> {
        if text.len() > limits::BODY_BYTES {
            return Err(oversized("its JSON", limits::BODY_BYTES, "bytes"));
        }
        self.parse(text, "an action")
    }

    /// `what` names the expected document, with its article.
    pub fn parse<T: DeserializeOwned>(&self, text: &str, what: &str) -> Result<T, Failure> {
        self.reserve_tree(text)?;
        tree::parse(text).map_err(|cause| {
            let message = match cause.to_string() {
                syntax if !cause.is_data() => format!("not valid JSON: {syntax}"),
                // Serde gives these no type of their own. They name a field or an action, and quote no value.
                name if name.starts_with("unknown ") || name.starts_with("missing ") => {
                    format!("not {what} that this trimtab knows: {}", clip(&name))
                }
                // The other messages quote a value, which may be a Secret's.
                _ => format!("not {what} that this trimtab knows: a wrong value ends at column {}", cause.column()),
            };
            Failure::new(FailureKind::Invalid, message)
        })
    }
}
