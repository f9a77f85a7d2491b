//! A loopback proxy between a host and the API server that misbehaves on request.
//!
//! ```text
//! let proxy = ns.proxy();
//! let host = ns.host(MANIFEST).via(&proxy).start();
//! let held = proxy.on(Match::writes().of("widgets"), Fault::Hold);
//! held.wait_for_hits(1);
//! held.lift();
//! ```

mod exchange;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use crate::control_plane::Cluster;
use crate::requests::{Match, Request};
use crate::runtime;
use crate::wait::eventually;

/// What happens to a request that a rule matches. A rule also strikes the matching watches that are already open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The connection is closed, and nothing is forwarded.
    Cut,
    /// The connection stays open and silent for good, even once the rule is lifted.
    Stall,
    /// The request is forwarded this much later, and so is each event of a watch.
    Delay(Duration),
    /// The request, or a watch's events, wait until the rule is lifted. A request is then forwarded even if the
    /// host has given up on it.
    Hold,
    /// The request takes effect, and its answer waits until the rule is lifted.
    HoldReply,
    /// The request takes effect, and the connection is closed without an answer.
    LoseReply,
    /// A `Status` with this code. An open watch is cut.
    Refuse(u16),
    /// 429, with this many seconds as `Retry-After`. An open watch is cut.
    TooManyRequests(u32),
    /// 410 as the API server sends it: an `ERROR` event in a watch, else the status code.
    Gone,
}

/// A fault in force. Dropping it lifts it.
#[must_use = "dropping a rule lifts it"]
pub struct Rule(Arc<RuleState>);

struct RuleState {
    wanted: Match,
    fault: Fault,
    limit: usize,
    hits: AtomicUsize,
    lifted: watch::Sender<bool>,
}

impl RuleState {
    /// Counts a hit if the rule applies.
    fn strikes(&self, request: &Request) -> bool {
        let count = |hits| (hits < self.limit).then_some(hits + 1);
        !self.is_lifted()
            && self.wanted.matches(request)
            && self.hits.fetch_update(Ordering::SeqCst, Ordering::SeqCst, count).is_ok()
    }

    fn is_lifted(&self) -> bool {
        *self.lifted.borrow()
    }

    async fn until_lifted(&self) {
        // The sender lives in `self`, so this cannot fail.
        let _ = self.lifted.subscribe().wait_for(|lifted| *lifted).await;
    }
}

impl Rule {
    /// How many requests and open watches it has struck.
    pub fn hits(&self) -> usize {
        self.0.hits.load(Ordering::SeqCst)
    }

    #[track_caller]
    pub fn wait_for_hits(&self, least: usize) {
        let what = format!("{:?} has struck {least} of {:?}", self.0.fault, self.0.wanted);
        eventually(&what, || self.hits() >= least);
    }

    /// Ends the fault, and releases what it holds.
    pub fn lift(self) {}
}

impl Drop for Rule {
    fn drop(&mut self) {
        self.0.lifted.send_replace(true);
    }
}

/// The rules that have struck one exchange, oldest first.
type Struck = Vec<Arc<RuleState>>;

#[derive(Default)]
struct State {
    rules: Vec<Arc<RuleState>>,
    log: Vec<Request>,
    open_watches: Vec<(Request, watch::Sender<Struck>)>,
    /// The token that it lends to a Go client.
    token: Option<String>,
}

/// It speaks plain HTTP to the host, and passes the host's credentials on. Dropping it closes every connection.
pub struct Proxy {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    server: JoinHandle<()>,
}

impl Proxy {
    pub fn start(cluster: &Cluster) -> Self {
        Self::start_on(cluster, 0)
    }

    pub fn start_on(cluster: &Cluster, port: u16) -> Self {
        let listener = runtime().block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, port))).expect("a loopback port");
        let address = listener.local_addr().expect("a bound address");
        let state = Arc::<Mutex<State>>::default();
        let server = runtime().spawn(serve(listener, cluster.client(), state.clone()));
        Self { address, state, server }
    }

    /// For a Go program, which sends no token over plain HTTP, and would ask for protobuf.
    pub(crate) fn start_with_token(cluster: &Cluster, token: &str) -> Self {
        let proxy = Self::start(cluster);
        proxy.state.lock().unwrap().token = Some(token.to_owned());
        proxy
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Strikes every matching request until the rule is lifted. Rules act in the order in which they were made.
    pub fn on(&self, wanted: Match, fault: Fault) -> Rule {
        self.on_first(usize::MAX, wanted, fault)
    }

    /// Strikes only the first `limit` matching requests, open watches first.
    pub fn on_first(&self, limit: usize, wanted: Match, fault: Fault) -> Rule {
        let lifted = watch::Sender::new(false);
        let rule = Arc::new(RuleState { wanted, fault, limit, hits: AtomicUsize::new(0), lifted });
        let mut state = self.state.lock().unwrap();
        state.open_watches.retain(|(_, struck)| !struck.is_closed());
        for (_, struck) in state.open_watches.iter().filter(|(request, _)| rule.strikes(request)) {
            struck.send_modify(|struck| struck.push(rule.clone()));
        }
        state.rules.push(rule.clone());
        Rule(rule)
    }

    /// What the host has sent, in order, whether or not it was forwarded.
    pub fn requests(&self, wanted: Match) -> Vec<Request> {
        self.state.lock().unwrap().log.iter().filter(|request| wanted.matches(request)).cloned().collect()
    }

    /// How many matching watches are open now.
    pub fn open_watches(&self, wanted: Match) -> usize {
        let state = self.state.lock().unwrap();
        state.open_watches.iter().filter(|(request, struck)| !struck.is_closed() && wanted.matches(request)).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(listener: TcpListener, upstream: kube::Client, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let (upstream, state) = (upstream.clone(), state.clone());
        let service = service_fn(move |request| exchange::answer(request, upstream.clone(), state.clone()));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        while connections.try_join_next().is_some() {}
    }
}
