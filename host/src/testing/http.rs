//! Scripted answers to HTTP calls.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::case::{each, span, text};
use crate::manifest::yaml::{Error, Node};
use crate::model::{Body, Endpoint, Peer, Progress, Request, Response};

#[derive(Clone)]
pub struct Script {
    /// A pattern for `described`.
    pub request: Value,
    /// Not empty. Each comes after its delay.
    answers: Vec<(Duration, Progress)>,
    used: usize,
}

impl Script {
    pub fn parse(node: &Node<'_>) -> Result<Self, Error> {
        node.only(&["request", "answers"])?;
        let request = node.require("request")?;
        request.only(&["pod", "service", "origin", "port", "method", "path", "headers", "body", "json"])?;
        let mut request = request.value().clone();
        if let Some(Value::Object(headers)) = request.get_mut("headers") {
            *headers = std::mem::take(headers).into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
        }
        match each(node, "answers", answer)? {
            answers if answers.is_empty() => Err(node.error("`answers` is missing or empty")),
            answers => Ok(Self { request, answers, used: 0 }),
        }
    }

    /// How the next request ends, and how long that takes.
    pub fn answer(&mut self, request: &Request) -> (Duration, Progress) {
        let (delay, progress) = self.answers[self.used.min(self.answers.len() - 1)].clone();
        self.used += 1;
        let timeout = Duration::from_millis(request.timeout_ms.into());
        if delay > timeout { (timeout, Progress::Failed("timeout".into())) } else { (delay, progress) }
    }
}

fn answer(node: &Node<'_>) -> Result<(Duration, Progress), Error> {
    node.only(&["status", "headers", "body", "failed", "after"])?;
    let delay = node.optional("after", span)?.unwrap_or_default();
    if let Some(why) = text(node, "failed")? {
        node.only(&["failed", "after"])?;
        return Ok((delay, Progress::Failed(why)));
    }
    let header = |(name, value): &(&str, Node<'_>)| Ok((name.to_lowercase(), value.text()?.to_owned()));
    let headers = node.optional("headers", |headers| headers.members()?.iter().map(header).collect())?;
    let body =
        node.get("body").map(|body| body.value().as_str().map_or_else(|| body.value().to_string(), str::to_owned));
    let status = node.require("status")?.parse()?;
    let response =
        Response { status, headers: headers.unwrap_or_default(), body: Body(body.unwrap_or_default().into()) };
    Ok((delay, Progress::Answered(response)))
}

/// A request as a case's patterns see it.
pub fn described(request: &Request) -> Value {
    let mut described = match &request.peer {
        Peer::Pod(Endpoint { key, port }) => json!({"pod": key, "port": port}),
        Peer::Service(Endpoint { key, port }) => json!({"service": key, "port": port}),
        Peer::Origin(origin) => json!({"origin": origin}),
    };
    let headers: BTreeMap<_, _> = request.headers.iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
    let json = serde_json::from_slice::<Value>(&request.body.0).ok();
    let rest = json!({"method": request.method, "path": request.path, "headers": headers, "body": request.body});
    json_patch::merge(&mut described, &rest);
    if let Some(json) = json {
        described["json"] = json;
    }
    described
}
