//! A duration that a case's clock can be moved by.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::manifest::Period;
use crate::model::limits;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Period")]
pub struct ClockSpan(pub Duration);

#[derive(Debug, thiserror::Error)]
#[error("more than ten years")]
pub struct SpanTooLong;

impl TryFrom<Period> for ClockSpan {
    type Error = SpanTooLong;

    fn try_from(Period(span): Period) -> Result<Self, SpanTooLong> {
        if span <= limits::LONGEST_TIMER { Ok(Self(span)) } else { Err(SpanTooLong) }
    }
}
