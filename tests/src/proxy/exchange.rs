//! One request's way through the proxy. An error closes the host's connection.

use std::future::pending;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::stream;
use http::{Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Fault, State, Struck};
use crate::requests::Request;

type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

pub(super) async fn answer(
    request: http::Request<Incoming>,
    upstream: kube::Client,
    state: Arc<Mutex<State>>,
) -> Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    head.headers.remove("host");
    if let Some(token) = &state.lock().unwrap().token {
        head.headers.insert("authorization", format!("Bearer {token}").parse()?);
        if let Some(accept) = head.headers.remove("accept") {
            let json = Vec::from_iter(accept.to_str()?.split(',').filter(|format| !format.contains("protobuf")));
            head.headers.insert("accept", json.join(",").parse()?);
        }
    }
    let mut entry = Request::parse(head.method.as_str(), &head.uri.to_string());
    entry.body = String::from_utf8_lossy(&body).into_owned();
    let is_watch = entry.verb == "watch";

    let (index, struck) = {
        let mut state = state.lock().unwrap();
        state.rules.retain(|rule| !rule.is_lifted());
        let (sender, struck) =
            watch::channel(state.rules.iter().filter(|rule| rule.strikes(&entry)).cloned().collect());
        if is_watch {
            state.open_watches.push((entry.clone(), sender));
        }
        state.log.push(entry);
        (state.log.len() - 1, struck)
    };
    if has(&struck, Fault::Stall) {
        return pending().await;
    }
    // In a task of its own, because a request that is under way arrives whether or not its sender still waits.
    let exchange = tokio::spawn(async move {
        let request = http::Request::from_parts(head, body.into());
        let response = forward(request, &upstream, struck, is_watch).await?;
        state.lock().unwrap().log[index].code = Some(response.status().as_u16());
        Ok(response)
    });
    exchange.await?
}

async fn forward(
    request: http::Request<kube::client::Body>,
    upstream: &kube::Client,
    struck: watch::Receiver<Struck>,
    is_watch: bool,
) -> Result<Response<Body>> {
    let rules = struck.borrow().clone();
    for rule in &rules {
        match rule.fault {
            Fault::Cut => bail!("cut"),
            Fault::Delay(delay) => sleep(delay).await,
            Fault::Hold => rule.until_lifted().await,
            Fault::Refuse(code) => return refusal(code, None),
            Fault::TooManyRequests(seconds) => return refusal(429, Some(seconds)),
            Fault::Gone if is_watch => return Ok(Response::new(whole(gone_event()))),
            Fault::Gone => return refusal(410, None),
            Fault::Stall | Fault::HoldReply | Fault::LoseReply => {}
        }
    }
    let (mut head, body) = upstream.send(request).await?.into_parts();
    head.headers.remove("transfer-encoding");
    let body =
        if is_watch && head.status.is_success() { relay(body, struck) } else { whole(body.collect_bytes().await?) };
    for rule in &rules {
        match rule.fault {
            Fault::LoseReply => bail!("reply lost"),
            Fault::HoldReply => rule.until_lifted().await,
            _ => {}
        }
    }
    Ok(Response::from_parts(head, body))
}

/// Passes a watch's events on, under the rules that have struck it or will.
fn relay(body: kube::client::Body, struck: watch::Receiver<Struck>) -> Body {
    let (sender, events) = mpsc::unbounded_channel();
    tokio::spawn(read_events(body, sender));
    let frames = stream::unfold(Some((events, struck)), |watch| async move {
        let (mut events, struck) = watch?;
        let (bytes, goes_on) = tokio::select! {
            biased;
            last = ending(struck.clone()) => (last, false),
            event = next_event(&mut events, &struck) => (event?, true),
        };
        Some((bytes.map(Frame::data), goes_on.then_some((events, struck))))
    });
    StreamBody::new(frames).boxed_unsync()
}

/// Reads ahead, so that a delay counts from each event's arrival. It sends whole lines, so that an injected
/// event never lands inside another.
async fn read_events(mut body: kube::client::Body, events: mpsc::UnboundedSender<(Instant, Result<Bytes>)>) {
    let mut buffer = Vec::new();
    loop {
        let frame = tokio::select! {
            frame = body.frame() => frame,
            () = events.closed() => return,
        };
        match frame {
            Some(Ok(frame)) => buffer.extend_from_slice(&frame.into_data().unwrap_or_default()),
            Some(Err(error)) => return drop(events.send((Instant::now(), Err(error.into())))),
            None => return,
        }
        if let Some(end) = buffer.iter().rposition(|byte| *byte == b'\n') {
            let _ = events.send((Instant::now(), Ok(buffer.drain(..=end).collect())));
        }
    }
}

async fn next_event(
    events: &mut mpsc::UnboundedReceiver<(Instant, Result<Bytes>)>,
    struck: &watch::Receiver<Struck>,
) -> Option<Result<Bytes>> {
    let event = events.recv().await;
    let arrived = event.as_ref().map_or_else(Instant::now, |(arrived, _)| *arrived);
    let rules = struck.borrow().clone();
    for rule in rules {
        match rule.fault {
            Fault::Stall => pending().await,
            Fault::Delay(delay) if !rule.is_lifted() => sleep_until(arrived + delay).await,
            Fault::Hold | Fault::HoldReply => rule.until_lifted().await,
            _ => {}
        }
    }
    event.map(|(_, bytes)| bytes)
}

/// Resolves when a rule ends the watch, with its last words.
async fn ending(mut struck: watch::Receiver<Struck>) -> Result<Bytes> {
    let ends = |fault| !matches!(fault, Fault::Stall | Fault::Delay(_) | Fault::Hold | Fault::HoldReply);
    struck.wait_for(|rules| rules.iter().any(|rule| ends(rule.fault))).await?;
    if has(&struck, Fault::Gone) { Ok(gone_event()) } else { bail!("cut") }
}

fn has(struck: &watch::Receiver<Struck>, fault: Fault) -> bool {
    struck.borrow().iter().any(|rule| rule.fault == fault)
}

fn status(code: u16) -> Value {
    let reason = match code {
        410 => "Expired".to_owned(),
        422 => "Invalid".to_owned(),
        500 => "InternalError".to_owned(),
        504 => "Timeout".to_owned(),
        _ => StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason()).unwrap_or("").replace(' ', ""),
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure", "code": code, "reason": reason,
        "message": "refused by the fault proxy",
    })
}

fn gone_event() -> Bytes {
    format!("{{\"type\":\"ERROR\",\"object\":{}}}\n", status(410)).into()
}

fn refusal(code: u16, retry_after: Option<u32>) -> Result<Response<Body>> {
    let mut response = Response::builder().status(code).header("content-type", "application/json");
    let mut status = status(code);
    if let Some(seconds) = retry_after {
        response = response.header("retry-after", seconds);
        status["details"] = json!({"retryAfterSeconds": seconds});
    }
    Ok(response.body(whole(status.to_string().into()))?)
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}
