//! The questions that stand for the functions of the WIT's other interfaces.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::arguments::Arguments;
use super::context::{Answer, Context, Stop, document};
use crate::model::{Event, Failure, Kind, Progress, Shown, Target, limits};
use crate::wasm::v1::oversized;

pub fn get(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let (kind, key) = (arguments.kind()?, arguments.key()?);
    arguments.end()?;
    Ok(Vec::from_iter(cx.host().get(&kind, &key)?))
}

pub fn find(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Result<Vec<Shown>, Stop> {
    let (kind, query) = (arguments.kind()?, arguments.parse("a query")?);
    arguments.end()?;
    cx.host().find_shown(&kind, &query)?.map_err(Stop::Told)
}

/// The searcher parses the document, and tells the policy what is wrong with it.
fn search<'a>(arguments: &mut Arguments<'a>) -> Result<(Kind, &'a str), Failure> {
    Ok((arguments.kind()?, arguments.next("a search", Ok)?))
}

fn page(mut arguments: Arguments<'_>) -> Result<Range<usize>, Failure> {
    let (start, limit): (u32, u32) = (arguments.parse("a start")?, arguments.parse("a limit")?);
    arguments.end()?;
    Ok(start as usize..start.saturating_add(limit) as usize)
}

pub fn count(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let (kind, search) = search(&mut arguments)?;
    arguments.end()?;
    Ok(vec![cx.host().searcher()?.count(&kind, search)?.to_string()])
}

pub fn sum(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let ((kind, search), paths) = (search(&mut arguments)?, arguments.parse("a list of paths")?);
    arguments.end()?;
    let sum = cx.host().searcher()?.sum(&kind, search, paths)?;
    if !sum.is_finite() {
        return Err(Stop::Told("the sum is too large for a number".into()));
    }
    Ok(vec![document(&sum)])
}

pub fn keys(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let ((kind, search), page) = (search(&mut arguments)?, page(arguments)?);
    let keys = cx.host().searcher()?.keys(&kind, search, page)?;
    cx.documents(keys)
}

pub fn objects(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let ((kind, search), page) = (search(&mut arguments)?, page(arguments)?);
    Ok(cx.host().searcher()?.objects(&kind, search, page)?)
}

pub fn now(cx: &Context<'_>, arguments: Arguments<'_>) -> Answer {
    arguments.end()?;
    Ok(vec![cx.host().now_ms().to_string()])
}

pub fn random(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let length: usize = arguments.parse("a length")?;
    arguments.end()?;
    if length > limits::RANDOM_BYTES_PER_CALL {
        return Err(oversized("a request for randomness", limits::RANDOM_BYTES_PER_CALL, "bytes").into());
    }
    let bytes = cx.host().random(length)?;
    cx.documents([STANDARD.encode(bytes)])
}

pub fn log(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let (level, message) = (arguments.parse("a level")?, arguments.message()?);
    arguments.end()?;
    cx.host().log(level, &message)?;
    Ok(Vec::new())
}

pub fn refusals(cx: &Context<'_>, arguments: Arguments<'_>) -> Answer {
    arguments.end()?;
    let refusals = cx.host().refusals()?;
    cx.documents(refusals)
}

pub fn released(cx: &Context<'_>, arguments: Arguments<'_>) -> Answer {
    arguments.end()?;
    Ok(vec![cx.host().released()?.to_string()])
}

pub fn progress(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let id = arguments.name("a call's id")?;
    arguments.end()?;
    let progress = cx.host().progress_of(&id)?;
    cx.documents([progress])
}

pub fn call_ids(cx: &Context<'_>, arguments: Arguments<'_>) -> Answer {
    arguments.end()?;
    let ids = cx.host().call_ids()?;
    cx.documents(ids)
}

pub fn polled(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let id = arguments.name("a poll's id")?;
    arguments.end()?;
    let polled = cx.host().poll_of(&id)?;
    cx.documents(polled.filter(|polled| matches!(polled.last, Progress::Answered(_) | Progress::Failed(_))))
}

pub fn changes(cx: &Context<'_>, arguments: Arguments<'_>) -> Answer {
    arguments.end()?;
    let (events, complete) = cx.host().changes()?;
    let mut documents = vec![json!({"complete": complete}).to_string()];
    for Event { kind, key, before, after } in events {
        documents.push(document(&Target { kind, key }));
        documents.extend([before, after].map(|side| side.unwrap_or_else(|| "null".into())));
    }
    Ok(documents)
}
