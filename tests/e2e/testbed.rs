//! The instruments themselves: other tests prove nothing unless these work.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use trimtab_testbed::host::Metrics;
use trimtab_testbed::http::{self, Reply};
use trimtab_testbed::namespace::Account;
use trimtab_testbed::prelude::*;

/// A bare HTTP client of the proxy.
struct Caller {
    ns: Namespace,
    account: Account,
    proxy: Proxy,
}

impl Caller {
    fn new(ns: Namespace) -> Self {
        let account = ns.account("caller");
        ns.grant_all(&account);
        Self { proxy: ns.proxy(), account, ns }
    }

    fn send(&self, method: &str, query: &str, body: &str) -> BufReader<TcpStream> {
        let mut stream = TcpStream::connect(self.proxy.url().trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(trimtab_testbed::wait::patience())).unwrap();
        let (path, token, length) = (self.ns.collection(CONFIG_MAP), &self.account.token, body.len());
        let headers = format!("Authorization: Bearer {token}\r\nContent-Length: {length}");
        write!(stream, "{method} {path}{query} HTTP/1.0\r\n{headers}\r\n\r\n{body}").unwrap();
        BufReader::new(stream)
    }

    fn create(&self, name: &str) -> BufReader<TcpStream> {
        self.send("POST", "", &CONFIG_MAP.object(name, json!({})).to_string())
    }

    fn watch(&self, from: &Value) -> BufReader<TcpStream> {
        let version = from["metadata"]["resourceVersion"].as_str().unwrap();
        let mut watch = self.send("GET", &format!("?watch=true&resourceVersion={version}"), "");
        assert!(sees(&mut watch, "200 OK"));
        watch
    }
}

/// Reads until a line has `text`, or the connection ends.
fn sees(stream: &mut BufReader<TcpStream>, text: &str) -> bool {
    stream.lines().map(Result::unwrap).any(|line| line.contains(text))
}

#[test]
fn the_proxy_forwards_refuses_holds_and_loses_requests() {
    let caller = Caller::new(Namespace::shared("proxy"));
    let (ns, proxy) = (&caller.ns, &caller.proxy);
    let once = |fault| proxy.on_first(1, Match::writes().of("configmaps"), fault);

    let _rule = once(Fault::Cut);
    assert!(!sees(&mut caller.create("cut"), "HTTP"));
    let _rule = once(Fault::Refuse(503));
    assert!(sees(&mut caller.create("refused"), "ServiceUnavailable"));
    let _rule = once(Fault::TooManyRequests(7));
    assert!(sees(&mut caller.create("throttled"), "retry-after: 7"));
    let _rule = once(Fault::LoseReply);
    assert!(!sees(&mut caller.create("lost"), "HTTP"));
    let hold = once(Fault::Hold);
    let mut held = caller.create("held");
    hold.wait_for_hits(1);
    assert!(sees(&mut caller.create("plain"), "201"));
    assert_eq!(ns.names(CONFIG_MAP), ["lost", "plain"]);
    hold.lift();
    assert!(sees(&mut held, "201"));

    let codes: Vec<_> = proxy.requests(Match::writes()).iter().map(|request| request.code).collect();
    assert_eq!(codes, [None, Some(503), Some(429), None, Some(201), Some(201)]);
    eventually_eq("the audit log has what was forwarded", 3, || {
        ns.cluster.requests_of(&caller.account.user(), &Match::writes().of("configmaps")).len()
    });
}

#[test]
fn the_proxy_strikes_watches_that_are_already_open() {
    let caller = Caller::new(Namespace::shared("proxy-watch"));
    let (ns, proxy) = (&caller.ns, &caller.proxy);
    let start = ns.create(CONFIG_MAP.object("start", json!({})));

    let mut stalled = caller.watch(&start);
    proxy.on(Match::watches(), Fault::Stall).lift();
    let mut live = caller.watch(&start);
    ns.create(CONFIG_MAP.object("news", json!({})));
    assert!(sees(&mut live, "news"));
    proxy.on(Match::watches(), Fault::Gone).lift();
    assert!(sees(&mut live, r#""code":410"#));
    assert!(!sees(&mut stalled, "news"));

    let mut cut = caller.watch(&start);
    proxy.on(Match::watches().of("configmaps"), Fault::Cut).lift();
    assert!(!sees(&mut cut, "ERROR"));
    let Reply { status, .. } = http::request(proxy.url()[7..].parse().unwrap(), "GET", "/api", "").unwrap();
    assert_eq!(status, 403, "the proxy adds no credentials of its own");
}

#[test]
fn a_forced_410_keeps_the_data_and_expires_old_versions() {
    let cluster = Cluster::start(Options { controllers: false, definitions: false, ..Options::default() });
    let caller = Caller::new(cluster.namespace("gone"));
    let old = caller.ns.create(CONFIG_MAP.object("old", json!({})));

    cluster.force_gone();

    assert_eq!(caller.ns.get(CONFIG_MAP, "old"), old);
    assert!(sees(&mut caller.watch(&old), r#""code":410"#));
}

#[test]
fn the_kubelet_stand_in_makes_a_deployment_available() {
    let ns = Namespace::shared("kubelet");
    ns.create(deployment("web", 1));
    let pod = &ns.kubelet().wait_for_pods("app=web", 1)[0];

    ns.kubelet().run(pod, true);
    let restarted = ns.kubelet().restart_container(pod);

    assert_eq!(restarted["status"]["containerStatuses"][0]["restartCount"], 1);
    ns.wait_for_field(DEPLOYMENT, "web", "/status/availableReplicas", 1);
}

#[test]
fn metrics_are_summed_by_exact_name_and_label() {
    let text = "# HELP a x\na{k=\"1\",l=\"x y\"} 2\na{k=\"2\",kl=\"x y\"} 3\na_more 9\nb 1.5\n".to_owned();
    let metrics = Metrics { text };
    assert_eq!(metrics.count("a", &[]), 5);
    assert_eq!(metrics.count("a", &[("l", "x y")]), 2);
    assert_eq!(metrics.count("a", &[("k", "3")]), 0);
    assert_eq!(metrics.sum("b", &[]), 1.5);
}
