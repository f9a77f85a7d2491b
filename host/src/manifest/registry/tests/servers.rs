//! Servers that behave as no real registry can be made to.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::json;

use super::super::reference::digest_of;
use super::super::session::{METADATA_BYTES, Session};
use super::super::transport::{SILENCE, wait_for};
use super::super::{Credentials, Keys, Registries, RequestError, Upload};
use super::{files, reference};

/// Returns its address on loopback.
fn serve(answer: impl Fn(Request) -> Response + Send + Sync + 'static) -> String {
    let answer = Arc::new(answer);
    let router = Router::new().fallback(move |request: Request| std::future::ready(answer(request)));
    wait_for(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(async { axum::serve(listener, router).await });
        address
    })
}

fn secret(address: &str, user: &str) -> Credentials {
    let config = json!({"auths": {address: {"username": user, "password": "secret"}}});
    Credentials::from_secret(config.to_string().as_bytes()).unwrap()
}

fn user_of(request: &Request) -> Option<String> {
    let encoded = request.headers().get("authorization")?.to_str().ok()?.strip_prefix("Basic ")?;
    Some(String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?.replace(":secret", ""))
}

fn challenge(text: &str) -> Response {
    (StatusCode::UNAUTHORIZED, [("www-authenticate", text.to_owned())]).into_response()
}

fn endless() -> Body {
    Body::from_stream(futures::stream::repeat(Ok::<_, Infallible>(Bytes::from_static(&[b' '; 4096]))))
}

fn failure(address: &str, name: &str) -> String {
    let registries = Registries::new(None, Keys::default(), Duration::ZERO);
    registries.pull(&reference(&format!("{address}/{name}")), &secret(address, "ada")).unwrap_err().to_string()
}

#[test]
fn the_cache_gives_nobody_what_only_others_may_pull() {
    let upload = Upload::package(&files(&[("app.wasm", "private")])).unwrap();
    let (manifest, digest) = (upload.manifest.clone(), digest_of(&upload.manifest));
    let is_up = Arc::new(Mutex::new(true));
    let answers = is_up.clone();
    // In `own`, anyone finds a manifest that names the private module, but not that module.
    let address = serve(move |request| {
        let (path, is_owner) = (request.uri().path(), user_of(&request).as_deref() == Some("ada"));
        match (path.starts_with("/v2/own/"), path.contains("/manifests/")) {
            _ if !*answers.lock() => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            (true, true) => manifest.clone().into_response(),
            (true, false) => StatusCode::NOT_FOUND.into_response(),
            _ if !is_owner => challenge("Basic realm=\"test\""),
            (false, true) => manifest.clone().into_response(),
            (false, false) => "private".into_response(),
        }
    });
    let cache = tempfile::tempdir().unwrap();
    let registries = Registries::new(Some(cache.path().to_owned()), Keys::default(), Duration::ZERO);
    let (owner, pinned) = (secret(&address, "ada"), format!("app@{digest}"));
    let pull = |name: &str, who: &Credentials| registries.pull(&reference(&format!("{address}/{name}")), who);
    for state in [true, false] {
        *is_up.lock() = state;
        for name in ["app:v1", &pinned] {
            assert_eq!(pull(name, &owner).unwrap().module(None).unwrap(), "private");
        }
        for other in [secret(&address, "eve"), Credentials::Anonymous] {
            for name in ["app:v1", &pinned, "own:v1"] {
                assert!(pull(name, &other).is_err(), "{name}");
            }
        }
    }
    let small = registries.with_most_bytes(6).pull(&reference(&format!("{address}/{pinned}")), &owner);
    assert!(small.is_err(), "the cache holds to a ceiling too");
}

#[test]
fn where_a_redirect_leads_nobody_gets_a_login_or_is_quoted() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let requests = seen.clone();
    let elsewhere = serve(move |request| {
        requests.lock().push((request.uri().path().to_owned(), user_of(&request)));
        let host = request.headers()["host"].to_str().unwrap();
        match request.uri().path() {
            "/asks" => challenge(&format!("Bearer realm=\"http://{host}/token\"")),
            _ => (StatusCode::NOT_FOUND, r#"{"errors": [{"message": "internal"}]}"#).into_response(),
        }
    });
    let address = serve(move |request| {
        let target = match request.uri().path().rsplit('/').next().unwrap() {
            _ if user_of(&request).is_none() => return challenge("Basic realm=\"test\""),
            "loops" => "loops".to_owned(),
            tag => format!("http://{elsewhere}/{tag}"),
        };
        (StatusCode::TEMPORARY_REDIRECT, [("location", target)]).into_response()
    });
    assert!(failure(&address, "app:asks").contains("401"));
    assert_eq!(failure(&address, "app:tells"), "the registry answers 404 Not Found");
    assert!(failure(&address, "app:loops").contains("one redirect after another"));
    assert_eq!(*seen.lock(), [("/asks".to_owned(), None), ("/tells".to_owned(), None)]);
}

#[test]
fn no_answer_is_read_past_its_limit() {
    let manifest = Upload::package(&files(&[("app.wasm", "a")])).unwrap().manifest;
    let padded = move |size: u64| [&manifest[..], &vec![b' '; size as usize - manifest.len()]].concat();
    let address = serve(move |request| {
        let host = request.headers()["host"].to_str().unwrap();
        match request.uri().path() {
            "/v2/app/manifests/most" => padded(METADATA_BYTES).into_response(),
            "/v2/app/manifests/more" => padded(METADATA_BYTES + 1).into_response(),
            "/v2/app/manifests/token" => challenge(&format!("Bearer realm=\"http://{host}/token\"")),
            "/v2/app/manifests/error" => (StatusCode::NOT_FOUND, endless()).into_response(),
            _ => endless().into_response(),
        }
    });
    for tag in ["more", "endless", "token"] {
        assert!(failure(&address, &format!("app:{tag}")).contains("more than the 1048576 bytes"), "{tag}");
    }
    assert!(failure(&address, "app:error").contains("404"));
    // The manifest is taken, and the blob is longer than it says.
    assert!(failure(&address, "app:most").contains("altered"));
}

#[tokio::test(start_paused = true)]
async fn a_silent_registry_is_given_up_on() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let app = reference(&format!("{}/app:v1", listener.local_addr().unwrap()));
    let began = tokio::time::Instant::now();
    let error = Session::new(&app, &Credentials::Anonymous, "pull").manifest("v1").await.unwrap_err();
    // A paused clock may also run out while it connects.
    assert!(matches!(error, RequestError::Timeout(_) | RequestError::Unreachable { .. }) && error.is_outage());
    assert!(began.elapsed() <= 2 * SILENCE);
}
