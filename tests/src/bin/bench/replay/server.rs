//! As much of the Kubernetes API as the jobs on Pods use, over TLS on loopback.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::Write;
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
use trimtab_testbed::api::JSON;
use trimtab_testbed::kinds::Kind;
use trimtab_testbed::runtime;

use super::capture::{Form, Resource};
use super::protobuf;
use super::world::{News, World};

const END_OF_LIST: &str = "k8s.io/initial-events-end";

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
    reply_as(JSON, code, body)
}

fn reply_as(content_type: &str, code: u16, body: impl Into<Body>) -> Response<Body> {
    Response::builder().status(code).header("content-type", content_type).body(body.into()).expect("a response")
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
    let mut segments = path.rsplit('/');
    let (last, parent) = (segments.next().unwrap_or_default(), segments.next().unwrap_or_default());
    let listed = Resource::ALL.into_iter().find(|resource| last == resource.kind().kind.to_lowercase() + "s");
    let form = if accept.contains("as=PartialObjectMetadata") {
        Form::MetadataOnly
    } else if accept.starts_with(protobuf::CONTENT_TYPE) && listed != Some(Resource::WebApps) {
        Form::Protobuf
    } else {
        Form::Json
    };
    let sent = || serde_json::from_slice::<Value>(&body).unwrap_or_default();
    Ok(match (head.method, listed) {
        (Method::GET, Some(resource)) if query.contains_key("watch") => watch(world, resource, &query, form),
        (Method::GET, Some(resource)) => list(world, resource, &query, form),
        (Method::POST, _) if let Some([about, reason]) = protobuf::read_event(&body) => {
            if last == "events" && reason == "ContainerRestarted" {
                world.report(about);
            }
            reply_as(protobuf::CONTENT_TYPE, 201, body.clone())
        }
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
    let mut text = Vec::new();
    world.write(&mut text, Resource::WebApps, owner, state, Form::Json);
    reply(200, text)
}

fn chunks(content_type: &str, chunks: impl futures::Stream<Item = Vec<u8>> + Send + 'static) -> Response<Body> {
    reply_as(content_type, 200, Body::from_stream(chunks.map(Ok::<_, Infallible>)))
}

/// Pages are not of one snapshot, so no object may change during a list of several.
fn list(world: Arc<World>, resource: Resource, query: &HashMap<String, String>, form: Form) -> Response<Body> {
    let number = |name| query.get(name).and_then(|text| text.parse::<usize>().ok());
    let start = number("continue").unwrap_or(0);
    let end = number("limit").map_or(usize::MAX, |limit| start + limit);
    let (version, states, remaining) = world.page(resource, start..end);
    let next = if remaining > 0 { end.to_string() } else { String::new() };
    let (api_version, kind) = (resource.kind().api_version, format!("{}List", resource.kind().kind));
    let items = states.into_iter().enumerate().map(move |(offset, state)| {
        let mut item = Vec::with_capacity(10_000);
        item.extend((offset > 0 && form != Form::Protobuf).then_some(b','));
        world.write(&mut item, resource, start + offset, state, form);
        item
    });
    if form == Form::Protobuf {
        let mut list = protobuf::list_metadata(version, &next);
        items.for_each(|item| list.extend_from_slice(&protobuf::field(2, item)));
        return reply_as(protobuf::CONTENT_TYPE, 200, protobuf::wrap(Kind::new(api_version, &kind), &list));
    }
    let metadata = json!({"resourceVersion": version.to_string(), "continue": next, "remainingItemCount": remaining});
    let head = format!(r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":{metadata},"items":["#);
    chunks(JSON, stream::iter([head.into_bytes()].into_iter().chain(items).chain([b"]}\n".to_vec()])))
}

fn watch(world: Arc<World>, resource: Resource, query: &HashMap<String, String>, form: Form) -> Response<Body> {
    let news = if query.get("sendInitialEvents").is_some_and(|value| value == "true") {
        world.streaming_list(resource)
    } else {
        world.watch(resource, query.get("resourceVersion").and_then(|text| text.parse().ok()).unwrap_or(0))
    };
    if form == Form::Protobuf {
        let content_type = format!("{};stream=watch", protobuf::CONTENT_TYPE);
        chunks(&content_type, news.map(move |news| protobuf_event(&world, resource, news)))
    } else {
        chunks(JSON, news.map(move |news| json_event(&world, resource, news, form)))
    }
}

fn event_type(news: News) -> &'static str {
    match news {
        News::Added(..) => "ADDED",
        News::Listed(_) => "BOOKMARK",
        News::Modified(..) => "MODIFIED",
        News::Expired => "ERROR",
    }
}

fn json_event(world: &World, resource: Resource, news: News, form: Form) -> Vec<u8> {
    let mut line = Vec::with_capacity(10_000);
    _ = write!(line, r#"{{"type":"{}","object":"#, event_type(news));
    match news {
        News::Added(index, state) | News::Modified(index, state) => {
            world.write(&mut line, resource, index, state, form)
        }
        News::Listed(version) => {
            let partial = Kind::new("meta.k8s.io/v1", "PartialObjectMetadata");
            let kind = if form == Form::MetadataOnly { partial } else { resource.kind() };
            let metadata = json!({"resourceVersion": version.to_string(), "annotations": {END_OF_LIST: "true"}});
            line.extend(kind.with(json!({"metadata": metadata})).to_string().bytes());
        }
        News::Expired => line.extend(status(410, "Expired", "").bytes()),
    }
    line.extend(b"}\n");
    line
}

fn protobuf_event(world: &World, resource: Resource, news: News) -> Vec<u8> {
    let (kind, object) = match news {
        News::Added(index, state) | News::Modified(index, state) => {
            let mut object = Vec::with_capacity(10_000);
            world.write(&mut object, resource, index, state, Form::Protobuf);
            (resource.kind(), object)
        }
        News::Listed(version) => (resource.kind(), protobuf::bookmark(version, END_OF_LIST)),
        News::Expired => (Kind::new("v1", "Status"), protobuf::status(410, "Expired")),
    };
    protobuf::watch_event(event_type(news), kind, &object)
}
