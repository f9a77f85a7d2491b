//! One rule on Deployments, in trimtab and in OPA. Both get the same AdmissionReviews, one after another, over one
//! connection with TLS and HTTP/1.1, as an API server sends them to a Service.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use anyhow::ensure;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::TlsConnector;
use trimtab_testbed::paths;
use trimtab_testbed::prelude::*;
use trimtab_testbed::process::{Process, free_port, scratch_dir};
use trimtab_testbed::wait::{eventually_ok, patience};

use crate::contestant::{Contestant, compiled_code};
use crate::live::control_plane;
use crate::results::{Column, Measure, Results, Table, quantile};
use crate::{Arguments, objects, usage};

const VALIDATING: Kind = Kind::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
const REGISTRY: &str = "registry.example.com/";
/// Reviews that go first, and are checked but not timed.
const WARM_UP: usize = 100;

pub fn run(arguments: &Arguments, results: &mut Results) {
    let shop = control_plane(results);
    let [_, deployment, _] = objects::create_chain(&shop, &objects::owner_name(0));
    let reviews: Vec<_> = (0..WARM_UP + arguments.reviews).map(|index| Review::new(&deployment, index)).collect();
    results.progress(format_args!("a review has {} or {} bytes", reviews[0].body.len(), reviews[1].body.len()));
    let opa = arguments.opa.as_deref().filter(|program| program.is_file());
    if opa.is_none() {
        results.leave_out(Column::Opa, "it is not installed");
    }
    let ns = shop.cluster.namespace("operators");
    for _ in 0..arguments.repetitions {
        results.add(Table::Admission, Contestant::Trimtab, &trimtab_round(&ns, &reviews));
        if let Some(program) = opa {
            results.add(Table::Admission, Column::Opa, &opa_round(program, &reviews));
        }
    }
}

struct Review {
    uid: String,
    body: Bytes,
    /// What the answer must say, if it is to be denied.
    denial: Option<String>,
}

impl Review {
    /// No two are alike. Every second is an update, and every fifth has an image from elsewhere.
    fn new(stored: &Value, index: usize) -> Self {
        let (uid, name) = (format!("{index:08x}-5e1f-4c0a-9b3d-000000000000"), objects::owner_name(index));
        let (is_update, is_foreign) = (index % 2 == 1, index % 5 == 4);
        let mut old = stored.clone();
        old["metadata"]["name"] = name.clone().into();
        let mut new = old.clone();
        let image = format!("{}mesh/proxy:1.32.{index}", if is_foreign { "elsewhere.example/" } else { REGISTRY });
        new["spec"]["template"]["spec"]["containers"][1]["image"] = image.clone().into();

        let kind = json!({"group": "apps", "version": "v1", "kind": "Deployment"});
        let resource = json!({"group": "apps", "version": "v1", "resource": "deployments"});
        let (operation, options) = if is_update { ("UPDATE", "UpdateOptions") } else { ("CREATE", "CreateOptions") };
        let request = json!({
            "uid": uid, "kind": kind, "resource": resource, "requestKind": kind, "requestResource": resource,
            "name": name, "namespace": stored["metadata"]["namespace"], "operation": operation,
            "userInfo": {"username": "ada", "groups": ["developers", "system:authenticated"]},
            "object": new, "oldObject": is_update.then_some(old), "dryRun": false,
            "options": {"kind": options, "apiVersion": "meta.k8s.io/v1"},
        });
        let body = json!({"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": request});
        let denial = is_foreign.then(|| format!("the image {image} is not from {REGISTRY}"));
        Self { uid, body: body.to_string().into(), denial }
    }

    fn check(&self, answer: &[u8]) {
        let review: Value = serde_json::from_slice(answer).unwrap_or_default();
        let response = &review["response"];
        let message = response["status"]["message"].as_str().unwrap_or_default();
        let is_right = review["kind"] == "AdmissionReview"
            && response["uid"] == self.uid
            && response["allowed"] == self.denial.is_none()
            && self.denial.as_ref().is_none_or(|denial| message.contains(denial));
        assert!(is_right, "{} should get {:?}, and got {}", self.uid, self.denial, String::from_utf8_lossy(answer));
    }
}

fn trimtab_round(ns: &Namespace, reviews: &[Review]) -> [(Measure, f64); 4] {
    let spec = json!({
        "policies": {"rule": {"module": "registry-rule.wasm", "config": {"registry": REGISTRY}}},
        "admission": [DEPLOYMENT.with(json!({"validate": "rule"}))],
        "namespaces": null,
    });
    let port = free_port();
    let launch = ns.host(CONTROLLER.object("registry-rule", json!({"spec": spec})));
    trimtab(["check".as_ref(), launch.directory(), "--cache-dir".as_ref(), compiled_code()]).success();
    let host =
        launch.as_admin().webhooks_at(port).flags([format!("--cache-dir={}", compiled_code().display())]).start();
    let (path, authority) = eventually_some("the webhook is registered", || {
        let configuration = ns.get(VALIDATING, &format!("trimtab.{}.trimtab.dev", ns.name));
        let client = &configuration["webhooks"][0]["clientConfig"];
        let path = client["url"].as_str()?.strip_prefix(&format!("https://127.0.0.1:{port}"))?.to_owned();
        Some((path, BASE64_STANDARD.decode(client["caBundle"].as_str()?).ok()?))
    });
    measure(&host.process, port, &path, &authority, reviews)
}

fn opa_round(program: &Path, reviews: &[Review]) -> [(Measure, f64); 4] {
    let (files, port) = (scratch_dir("opa"), free_port());
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate");
    fs::write(files.path().join("tls.crt"), identity.cert.pem()).expect("a certificate file");
    fs::write(files.path().join("tls.key"), identity.signing_key.serialize_pem()).expect("a key file");
    let mut command = Command::new(program);
    command.env_clear().env("HOME", files.path()).current_dir(files.path());
    command.args(["run", "--server", &format!("--addr=127.0.0.1:{port}")]);
    command.args(["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"]);
    // By default it asks its makers for the newest version, and logs each request twice.
    command.args(["--disable-telemetry", "--skip-version-check", "--log-level=error"]);
    command.arg(paths::repository("tests/peers/opa/registry.rego"));
    let process = Process::spawn(&mut command, files.path(), "opa");
    measure(&process, port, "/", identity.cert.pem().as_bytes(), reviews)
}

fn measure(server: &Process, port: u16, path: &str, authority: &[u8], reviews: &[Review]) -> [(Measure, f64); 4] {
    let mut client = eventually_ok("the webhook takes a connection", || {
        assert_eq!(server.exit_status(), None, "it ended:\n{}{}", server.stdout(), server.last_lines(20));
        Client::connect((Ipv4Addr::LOCALHOST, port).into(), path, authority).map_err(|error| format!("{error:#}"))
    });
    let mut ask = |review: &Review| {
        let sent = Instant::now();
        let answer = client.post(review.body.clone());
        let milliseconds = sent.elapsed().as_secs_f64() * 1e3;
        review.check(&answer.unwrap_or_else(|error| panic!("{error:#}\n{}", server.last_lines(20))));
        milliseconds
    };
    let (first, timed) = reviews.split_at(WARM_UP);
    for review in first {
        ask(review);
    }
    let before = usage::cpu(server.id());
    let waits: Vec<_> = timed.iter().map(ask).collect();
    [
        (Measure::CpuPerReview, (usage::cpu(server.id()) - before).as_secs_f64() * 1e6 / timed.len() as f64),
        (Measure::ReviewMedian, quantile(&waits, 0.5)),
        (Measure::ReviewTail, quantile(&waits, 0.99)),
        (Measure::Resident, usage::resident(server.id())),
    ]
}

/// On a runtime of its own with one thread, so that no wait includes a change of threads on this side.
struct Client {
    sender: SendRequest<Full<Bytes>>,
    address: SocketAddr,
    target: String,
    runtime: Runtime,
}

impl Client {
    fn connect(address: SocketAddr, path: &str, authority: &[u8]) -> anyhow::Result<Self> {
        let mut roots = rustls::RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(authority) {
            roots.add(certificate?)?;
        }
        #[expect(deprecated, reason = "the same provider as the host has")]
        let tls = rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let sender = runtime.block_on(async {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            let stream = TlsConnector::from(Arc::new(tls)).connect(address.ip().into(), socket).await?;
            let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            anyhow::Ok(sender)
        })?;
        Ok(Self { sender, address, target: format!("{path}?timeout=10s"), runtime })
    }

    fn post(&mut self, body: Bytes) -> anyhow::Result<Bytes> {
        let request = http::Request::post(&self.target).header("host", self.address.to_string());
        let request = request.header("content-type", "application/json").body(Full::new(body))?;
        let exchange = async {
            self.sender.ready().await?;
            let (head, body) = self.sender.send_request(request).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            ensure!(head.status.is_success(), "{}: {}", head.status, String::from_utf8_lossy(&body));
            Ok(body)
        };
        self.runtime.block_on(async { tokio::time::timeout(patience(), exchange).await? })
    }
}
