//! An HTTP proxy between the host and the API server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet::widget;
use trimtab_testbed::runtime;

use super::support::copier;

/// Answers `CONNECT` for the test's API server, and for nothing else.
struct Tunnel {
    url: String,
    opened: Arc<AtomicUsize>,
    _listener: JoinSet<()>,
}

impl Tunnel {
    fn start(ns: &Namespace) -> Self {
        let server = ns.cluster.url().trim_start_matches("https://").to_owned();
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (opened, mut tasks) = (Arc::<AtomicUsize>::default(), JoinSet::new());
        let count = opened.clone();
        let listen = async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                count.fetch_add(1, Ordering::SeqCst);
                connections.spawn(relay(client, server.clone()));
            }
        };
        tasks.spawn_on(listen, runtime().handle());
        Self { url, opened, _listener: tasks }
    }

    fn opened(&self) -> usize {
        self.opened.load(Ordering::SeqCst)
    }
}

async fn relay(client: TcpStream, server: String) -> std::io::Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while client.read_line(&mut head).await? > "\r\n".len() {}
    assert!(head.starts_with(&format!("CONNECT {server} ")), "{head}");
    let mut upstream = TcpStream::connect(server).await?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    tokio::io::copy_bidirectional(&mut client, &mut upstream).await.map(drop)
}

#[test]
fn a_kubeconfigs_proxy_carries_the_hosts_requests() {
    let ns = Namespace::shared("tunnel");
    let tunnel = Tunnel::start(&ns);
    let url = json!(tunnel.url);
    let launch =
        ns.host(copier()).kubeconfig(move |config| config["clusters"][0]["cluster"]["proxy-url"] = url.clone());
    let _host = launch.start();

    ns.create(widget("a", json!({"size": 1})));

    ns.wait_for_field(WIDGET, "a", "/status/size", 1);
    assert_ne!(tunnel.opened(), 0);
}

#[test]
fn the_environments_proxy_is_not_used_for_a_server_on_loopback() {
    let ns = Namespace::shared("no-tunnel");
    let tunnel = Tunnel::start(&ns);
    let _host = ns.host(copier()).env("HTTPS_PROXY", &tunnel.url).start();

    ns.create(widget("a", json!({"size": 1})));

    ns.wait_for_field(WIDGET, "a", "/status/size", 1);
    assert_eq!(tunnel.opened(), 0);
}
