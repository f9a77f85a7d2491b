//! As much of the Kubernetes API as the jobs on Pods use, over TLS on loopback.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Query;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::{StreamExt, stream};
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;
use trimtab_testbed::runtime;

use super::capture::Resource;
use super::world::{News, World};

pub struct Server {
    pub kubeconfig: String,
    task: JoinHandle<()>,
}

impl Server {
    pub fn start(world: Arc<World>) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate");
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        #[expect(deprecated, reason = "the same provider as the contestants have")]
        let tls = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().expect("TLS versions").with_no_client_auth();
        let tls = tls.with_single_cert(vec![identity.cert.der().clone()], key.into()).expect("a usable certificate");
        let listener = runtime().block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).expect("a loopback port");
        let cluster = json!({
            "server": format!("https://{}", listener.local_addr().expect("a bound address")),
            "certificate-authority-data": BASE64_STANDARD.encode(identity.cert.pem()),
        });
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "replay",
            "clusters": [{"name": "replay", "cluster": cluster}],
            "users": [{"name": "replay", "user": {"token": "unchecked"}}],
            "contexts": [{"name": "replay", "context": {"cluster": "replay", "user": "replay"}}],
        });
        Self { kubeconfig: kubeconfig.to_string(), task: runtime().spawn(serve(listener, Arc::new(tls).into(), world)) }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, world: Arc<World>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        _ = socket.set_nodelay(true);
        let (handshake, world) = (tls.accept(socket), world.clone());
        connections.spawn(async move {
            let service = service_fn(|request| answer(request, world.clone()));
            anyhow::Ok(http1::Builder::new().serve_connection(TokioIo::new(handshake.await?), service).await?)
        });
    }
}

fn reply(code: u16, body: impl Into<Body>) -> Response<Body> {
    Response::builder().status(code).header("content-type", "application/json").body(body.into()).expect("a response")
}

fn status(code: u16, reason: &str, name: &str) -> String {
    let fields = json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": reason, "details": {"name": name},
    });
    fields.to_string()
}

async fn answer(request: Request<Incoming>, world: Arc<World>) -> Result<Response<Body>, hyper::Error> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let path = head.uri.path().trim_end_matches('/');
    if let Some(document) = world.capture.discovery.get(path) {
        return Ok(reply(200, document.clone()));
    }
    let query: HashMap<String, String> = Query::try_from_uri(&head.uri).map(|Query(query)| query).unwrap_or_default();
    let accept = head.headers.get("accept").and_then(|value| value.to_str().ok()).unwrap_or_default();
    let metadata_only = accept.contains("as=PartialObjectMetadata");
    let mut segments = path.rsplit('/');
    let (last, parent) = (segments.next().unwrap_or_default(), segments.next().unwrap_or_default());
    let listed = Resource::ALL.into_iter().find(|resource| last == resource.kind().kind.to_lowercase() + "s");
    let sent = || serde_json::from_slice::<Value>(&body).unwrap_or_default();
    Ok(match (head.method, listed) {
        (Method::GET, Some(resource)) if query.contains_key("watch") => {
            let since = query.get("resourceVersion").and_then(|text| text.parse().ok()).unwrap_or(0);
            watch(world, resource, since, metadata_only)
        }
        (Method::GET, Some(resource)) => list(world, resource, &query, metadata_only),
        (Method::PATCH, _) if parent == "webapps" => annotate(&world, last, &sent()),
        (Method::POST | Method::PATCH, _) if last == "events" || parent == "events" => {
            let event = sent();
            let about = ["involvedObject", "regarding"].into_iter().find_map(|field| event[field]["name"].as_str());
            about.filter(|_| event["reason"] == "ContainerRestarted").inspect(|name| world.report(name));
            reply(201, body)
        }
        _ => reply(404, status(404, "NotFound", last)),
    })
}

fn annotate(world: &World, name: &str, patch: &Value) -> Response<Body> {
    let number = |value: &Value| value.as_str()?.parse::<u64>().ok();
    let owner = name.rsplit('-').next().and_then(|digits| digits.parse().ok()).expect("a WebApp's name");
    let sum = number(&patch["metadata"]["annotations"][world.job.annotation()]).unwrap_or(0);
    let Some(state) = world.annotate(owner, sum as u32, number(&patch["metadata"]["resourceVersion"])) else {
        return reply(409, status(409, "Conflict", name));
    };
    let mut text = String::new();
    world.write(&mut text, Resource::WebApps, owner, state, false);
    reply(200, text)
}

fn chunks(texts: impl futures::Stream<Item = String> + Send + 'static) -> Response<Body> {
    reply(200, Body::from_stream(texts.map(Ok::<_, Infallible>)))
}

/// Pages are not of one snapshot, so no object may change during a list of several.
fn list(world: Arc<World>, resource: Resource, query: &HashMap<String, String>, metadata_only: bool) -> Response<Body> {
    let number = |name| query.get(name).and_then(|text| text.parse::<usize>().ok());
    let start = number("continue").unwrap_or(0);
    let end = number("limit").map_or(usize::MAX, |limit| start + limit);
    let (version, states, remaining) = world.page(resource, start..end);
    let mut metadata = json!({"resourceVersion": version.to_string(), "continue": if remaining > 0 { end.to_string() } else { String::new() }});
    metadata["remainingItemCount"] = remaining.into();
    let kind = resource.kind();
    let head =
        format!(r#"{{"kind":"{}List","apiVersion":"{}","metadata":{metadata},"items":["#, kind.kind, kind.api_version);
    let items = states.into_iter().enumerate().map(move |(offset, state)| {
        let mut text = String::with_capacity(10_000) + if offset > 0 { "," } else { "" };
        world.write(&mut text, resource, start + offset, state, metadata_only);
        text
    });
    chunks(stream::iter([head].into_iter().chain(items).chain(["]}\n".to_owned()])))
}

fn watch(world: Arc<World>, resource: Resource, since: u64, metadata_only: bool) -> Response<Body> {
    chunks(world.watch(resource, since).map(move |news| match news {
        News::Modified(index, state) => {
            let mut text = String::with_capacity(10_000) + r#"{"type":"MODIFIED","object":"#;
            world.write(&mut text, resource, index, state, metadata_only);
            text + "}\n"
        }
        News::Expired => format!("{{\"type\":\"ERROR\",\"object\":{}}}\n", status(410, "Expired", "")),
    }))
}
