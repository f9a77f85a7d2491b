//! One HTTP/1.1 request and its response. A redirect is a response like any other.

use std::error::Error;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST, USER_AGENT};
use http::{HeaderValue, Method};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::model::{Body, Request, Response, limits};

const AGENT: HeaderValue = HeaderValue::from_static(concat!("trimtab/", env!("CARGO_PKG_VERSION")));

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(super) fn request(call: &Request, authority: &str) -> Result<http::Request<Full<Bytes>>, String> {
    let start = http::Request::builder().method(call.method.as_str()).uri(&call.path).header(HOST, authority);
    let head = call.headers.iter().fold(start, |head, (name, value)| head.header(name, value.as_bytes()));
    let mut request = head.body(Full::new(call.body.0.clone())).map_err(|_| "the request is not valid HTTP")?;
    request.headers_mut().entry(USER_AGENT).or_insert(AGENT);
    // Some servers answer 411 to an empty POST that does not state its length.
    if [Method::POST, Method::PUT, Method::PATCH].contains(request.method()) {
        request.headers_mut().insert(CONTENT_LENGTH, call.body.0.len().into());
    }
    Ok(request)
}

pub(super) async fn perform(stream: Box<dyn Stream>, request: http::Request<Full<Bytes>>) -> Result<Response, String> {
    let mut options = hyper::client::conn::http1::Builder::new();
    let handshake = options.max_buf_size(limits::HTTP_HEAD_BYTES).handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(describe)?;
    let answer = async move { read(sender.send_request(request).await.map_err(describe)?).await };
    // Driven here and not in a task of its own, so that cancelling the call closes the connection.
    let drive = async move {
        match connection.await {
            Ok(()) => std::future::pending().await,
            Err(error) => Err(describe(error)),
        }
    };
    tokio::select! {
        biased;
        answer = answer => answer,
        broken = drive => broken,
    }
}

async fn read(response: http::Response<Incoming>) -> Result<Response, String> {
    let (head, mut incoming) = response.into_parts();
    // hyper's own limit is only on a head that is still incomplete.
    if head.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>()
        > limits::HTTP_HEAD_BYTES
    {
        return Err(format!("the response's headers are too large: over {} bytes", limits::HTTP_HEAD_BYTES));
    }
    let mut body = Vec::new();
    while let Some(frame) = incoming.frame().await {
        let Ok(data) = frame.map_err(describe)?.into_data() else { continue };
        if body.len() + data.len() > limits::HTTP_BODY_BYTES {
            return Err(format!("the response's body exceeds {} bytes", limits::HTTP_BODY_BYTES));
        }
        body.extend_from_slice(&data);
    }
    body.shrink_to_fit();
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let headers = head.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect();
    Ok(Response { status: head.status.as_u16(), headers, body: Body(body.into()) })
}

/// hyper's errors name a cause and quote nothing that was sent or received.
fn describe(error: hyper::Error) -> String {
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
