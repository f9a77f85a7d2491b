//! etcd, kube-apiserver and kube-controller-manager on loopback, for as long as a [`Cluster`] is held.

mod audit;
pub mod binaries;
mod copies;

use std::fs;
use std::net::SocketAddr;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::{Value, json};
use trimtab::testing::control_plane::Setup;
pub use trimtab::testing::control_plane::releases;

use self::audit::AuditLog;
use self::binaries::Etcd;
use crate::api::{Api, JSON};
use crate::kinds::{CONFIG_MAP, definitions};
use crate::namespace::{Namespace, unique};
use crate::process::{Process, free_port};
use crate::proxy::Proxy;
use crate::requests::{Match, Request};
use crate::wait::eventually_ok;
use crate::{http, runtime};

const CONTROLLERS: &str = "deployment,replicaset,statefulset,job,garbagecollector,namespace,pvc-protection";

#[derive(Clone, Debug)]
pub struct Options {
    /// Runs the workload controllers and the garbage collector. Leaving them out saves CPU.
    pub controllers: bool,
    /// Installs the CRDs of [`crate::kinds`].
    pub definitions: bool,
    /// More flags for kube-apiserver.
    pub api_server_flags: Vec<String>,
    pub etcd: Etcd,
    /// Serves at the address of the `kubernetes` Service, which must be a local one, and gives Pods their tokens.
    pub serves_pods: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            controllers: true,
            definitions: true,
            api_server_flags: Vec::new(),
            etcd: Etcd::Current,
            serves_pods: false,
        }
    }
}

/// A control plane, and through `Deref` an administrator's client for it. It stops with its last clone.
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

struct Inner {
    admin: Api,
    client: kube::Client,
    certificate: String,
    options: Options,
    audit: Mutex<AuditLog>,
    controller_manager: Mutex<Option<Process>>,
    api_server: Mutex<Option<Process>>,
    etcd: Process,
    setup: Setup,
}

impl Cluster {
    /// The one that all tests of this process share. Never restart it.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(|| Cluster::start(Options::default()));
        &SHARED
    }

    /// A private control plane. It costs several seconds of CPU, so prefer [`Namespace::shared`].
    pub fn start(options: Options) -> Self {
        let address =
            SocketAddr::from(if options.serves_pods { ([10, 0, 0, 1], 443) } else { ([127, 0, 0, 1], free_port()) });
        let setup = sure(Setup::new(address));
        let write = |name: &str, text: &str| fs::write(setup.directory().join(name), text).expect("a scratch file");
        write("audit-policy.yaml", audit::POLICY);
        write("audit.log", "");

        let mut etcd = sure(binaries::etcd(options.etcd).and_then(|program| setup.etcd(&program)));
        let mut config = kube::Config::new(setup.url().parse().expect("a URL"));
        config.root_cert = Some(vec![setup.certificate.der().to_vec()]);
        config.default_retry = false;
        let client = runtime().block_on(async { kube::Client::try_from(config) }).expect("a client");
        let cluster = Self(Arc::new(Inner {
            admin: Api::new(client.clone(), &setup.token),
            client,
            certificate: setup.certificate.pem(),
            etcd: Process::spawn(&mut etcd, setup.directory(), "etcd"),
            options,
            audit: Mutex::new(AuditLog::new(setup.directory().join("audit.log"))),
            controller_manager: Mutex::default(),
            api_server: Mutex::default(),
            setup,
        }));

        wait_until_ready("etcd", &cluster.0.etcd, || cluster.ask_etcd("range", &json!({"key": "AA=="})));
        cluster.start_api_server();
        // Before the garbage collector starts, which looks for new kinds only every 30 s.
        if cluster.0.options.definitions {
            cluster.install(definitions());
        }
        if cluster.0.options.controllers {
            cluster.start_controller_manager(&cluster.url());
        }
        cluster
    }

    /// A private control plane with no controllers, on etcd 3.4.
    pub fn on_old_etcd() -> Self {
        let cluster = Self::start(Options { controllers: false, etcd: Etcd::Old, ..Options::default() });
        assert!(cluster.etcd_version().starts_with("3.4."));
        cluster
    }

    /// Creates the namespace unless it exists.
    pub fn namespace(&self, name: &str) -> Namespace {
        Namespace::create_in(self, name)
    }

    pub fn url(&self) -> String {
        self.0.setup.url()
    }

    /// The PEM certificate that clients must trust.
    pub fn certificate(&self) -> &str {
        &self.0.certificate
    }

    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.0.setup.admin_kubeconfig()
    }

    /// The text of a kubeconfig for this API server, or for a proxy in front of it.
    pub fn kubeconfig(&self, server: &str, token: &str, namespace: &str) -> String {
        self.0.setup.kubeconfig(server, token, namespace)
    }

    /// What the audit log holds of a service account's requests. One appears just after it is answered.
    pub fn requests_of(&self, user: &str, wanted: &Match) -> Vec<Request> {
        let mut audit = self.0.audit.lock().unwrap();
        audit.requests_of(user).iter().filter(|request| wanted.matches(request)).cloned().collect()
    }

    /// Kills the API server. etcd keeps the data.
    pub fn stop_api_server(&self) {
        *self.0.api_server.lock().unwrap() = None;
    }

    /// Starts the API server, always on the same port, and waits until it is ready.
    pub fn start_api_server(&self) {
        let mut command = sure(self.0.setup.api_server());
        command
            .args((!self.0.options.serves_pods).then_some("--disable-admission-plugins=ServiceAccount"))
            .args(["--audit-policy-file=audit-policy.yaml", "--audit-log-path=audit.log", "--audit-log-maxsize=100000"])
            .args(&self.0.options.api_server_flags);
        let process = Process::spawn(&mut command, self.0.setup.directory(), "kube-apiserver");
        wait_until_ready("kube-apiserver", &process, || {
            self.try_send("GET", "/readyz", JSON, &Value::Null).map_err(|refused| refused.message)
        });
        *self.0.api_server.lock().unwrap() = Some(process);
    }

    pub fn restart_api_server(&self) {
        self.stop_api_server();
        self.start_api_server();
    }

    /// Makes every `resourceVersion` handed out so far too old to watch from: compacts etcd, and restarts the
    /// API server so that its watch cache forgets too.
    pub fn force_gone(&self) {
        let marker = self.create(CONFIG_MAP.object(&unique("compacted"), json!({})));
        self.stop_api_server();
        let compaction = json!({"revision": marker["metadata"]["resourceVersion"], "physical": true});
        self.ask_etcd("compaction", &compaction).expect("etcd compacts");
        self.start_api_server();
    }

    /// Runs only these built-in controllers, such as `statefulset,job`. It does not wait for them.
    pub fn run_only_controllers(&self, controllers: &str) {
        *self.0.controller_manager.lock().unwrap() = Some(self.spawn_controller_manager(controllers, &self.url()));
    }

    pub fn restart_controller_manager(&self) {
        *self.0.controller_manager.lock().unwrap() = None;
        self.start_controller_manager(&self.url());
    }

    /// Starts the built-in controllers behind a proxy, so that the garbage collector can be made to lag.
    pub fn start_controllers_via_proxy(&self) -> Proxy {
        let proxy = Proxy::start_with_token(self, &self.0.setup.token);
        self.start_controller_manager(&proxy.url());
        proxy
    }

    /// Such as `3.5.16`.
    pub fn etcd_version(&self) -> String {
        let reply = http::request(self.0.setup.etcd_address, "GET", "/version", "").expect("etcd answers");
        let version: Value = serde_json::from_str(&reply.body).expect("etcd states its version");
        version["etcdserver"].as_str().expect("a version").to_owned()
    }

    pub(crate) fn client(&self) -> kube::Client {
        self.0.client.clone()
    }

    fn ask_etcd(&self, call: &str, request: &Value) -> Result<Value, String> {
        let reply = http::request(self.0.setup.etcd_address, "POST", &format!("/v3/kv/{call}"), &request.to_string());
        let reply = reply.map_err(|error| error.to_string())?;
        serde_json::from_str(&reply.body).ok().filter(|_| reply.status == 200).ok_or(reply.body)
    }

    fn spawn_controller_manager(&self, controllers: &str, server: &str) -> Process {
        let mut command = sure(self.0.setup.controller_manager(controllers));
        command.arg(format!("--master={server}"));
        Process::spawn(&mut command, self.0.setup.directory(), "kube-controller-manager")
    }

    fn start_controller_manager(&self, server: &str) {
        let process = self.spawn_controller_manager(CONTROLLERS, server);
        // It serves no port, so it shows that it is ready by collecting an object whose owner never existed.
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "absent", "uid": "absent"});
        self.create(CONFIG_MAP.object("garbage", json!({"metadata": {"ownerReferences": [owner]}})));
        wait_until_ready("kube-controller-manager", &process, || {
            if self.exists(CONFIG_MAP, "garbage") { Err("it collects no garbage".to_owned()) } else { Ok(()) }
        });
        *self.0.controller_manager.lock().unwrap() = Some(process);
    }
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.0.admin
    }
}

#[track_caller]
fn sure<T>(result: anyhow::Result<T>) -> T {
    result.unwrap_or_else(|error| panic!("{error:#}"))
}

fn wait_until_ready<T>(name: &str, process: &Process, probe: impl Fn() -> Result<T, String>) {
    eventually_ok(&format!("{name} is ready"), || {
        if let Some(status) = process.exit_status() {
            panic!("{name} ended with {status}:\n{}", process.last_lines(20));
        }
        probe().map_err(|problem| format!("{problem}\n{}", process.last_lines(20)))
    });
}
