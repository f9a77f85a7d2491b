//! What reaches the peer, what the policy learns, and what is never sent.

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet;

use super::certificates::Authority;
use super::peer::Peer;
use super::{LOOPBACK, assert_hides, caller, calling, run_pod, secret, wait_for_failure, wait_for_state};

fn with(mut call: Value, more: Value) -> Value {
    call.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    call
}

#[test]
fn each_call_of_a_key_ends_by_itself_and_the_policy_learns_how() {
    let (ns, peer) = (Namespace::shared("endings"), Peer::http());
    let _host = ns.host(caller(peer.grant())).flags([LOOPBACK]).start();
    let put = json!({"method": "PUT", "path": "/a%20b?c=d", "headers": {"X-Shard": "7"}, "body": "größe"});
    let late = with(peer.call("late"), json!({"timeoutMs": 50}));
    let calls = [peer.call("slow"), with(peer.call("put"), put), peer.call("moved"), peer.call("large"), late];
    ns.create(calling("a", json!(calls)));

    let put = peer.wait_for("PUT /a%20b?c=d", 1);
    assert_eq!((put.head.headers["x-shard"].as_bytes(), &put.body[..]), (&b"7"[..], "größe".as_bytes()));
    put.answer_with(http::Response::builder().status(201), "made");
    let redirect = http::Response::builder().status(307).header("location", "/elsewhere");
    peer.wait_for("GET /moved", 1).answer_with(redirect, "");
    peer.wait_for("GET /large", 1).answer_with(http::Response::builder(), vec![0; (1 << 20) + 1]);

    assert_eq!(
        wait_for_state(&ns, "a", "put", "answered"),
        json!({"state": "answered", "status": 201, "body": "made"})
    );
    assert_eq!(wait_for_state(&ns, "a", "moved", "answered")["status"], 307);
    wait_for_failure(&ns, "a", "large", "exceeds 1048576 bytes");
    wait_for_failure(&ns, "a", "late", "timed out after 50ms");
    wait_for_state(&ns, "a", "slow", "pending");
    assert!(!peer.wait_for("GET /slow", 1).is_cancelled());
    assert!(!peer.lines().contains(&"GET /elsewhere".to_owned()));

    let again = json!({"if": {"value": "$failed/state", "equals": "failed", "then": [{"call": peer.call("large")}]}});
    ns.merge(WIDGET, "a", json!({"spec": {"do": [{"progress": {"as": "failed", "id": "large"}}, again]}}));
    peer.wait_for("GET /large", 2).answer(200);
    wait_for_state(&ns, "a", "large", "answered");
}

#[test]
fn tls_takes_a_private_ca_a_client_certificate_and_a_server_name() {
    let (ns, ours, stranger) = (Namespace::shared("tls"), Authority::new(), Authority::new());
    let database = Peer::https(ours.server("db.example.test", Some(&ours)));
    let public = Peer::https(stranger.server("127.0.0.1", None));
    let launch = ns.host(caller(json!([{"pod": {"port": database.port}}, {"origin": public.origin()}])));
    let launch = launch.file("roots.pem", stranger.pem()).flags([LOOPBACK, "--log-level=trace"]);
    let roots = launch.directory().join("roots.pem");
    let host = launch.env("SSL_CERT_FILE", roots.to_str().unwrap()).start();
    ns.create(pod("db"));
    run_pod(&ns, "db", 1, true);

    let identity = ours.issue("client");
    let right = json!({"ca": ours.pem(), "identity": identity, "serverName": "db.example.test"});
    let call = |id, changes| with(database.call_pod(id, "db"), json!({"tls": with(right.clone(), changes)}));
    let mut anonymous = call("anonymous", json!({}));
    anonymous["tls"].as_object_mut().unwrap().remove("identity");
    let from_windows = |pem: &str| format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let calls = [
        call("right", json!({})),
        call("windows", json!({"ca": from_windows(&ours.pem()), "identity": from_windows(&identity)})),
        call("other-ca", json!({"ca": stranger.pem()})),
        call("other-name", json!({"serverName": "web.example.test"})),
        call("other-client", json!({"identity": stranger.issue("client")})),
        call("no-key", json!({"identity": ours.pem()})),
        anonymous,
        public.call("system-roots"),
        with(public.call("ca-alone"), json!({"tls": {"ca": ours.pem()}})),
    ];
    ns.create(calling("a", json!(calls)));

    assert_eq!(database.wait_for("GET /right", 1).server_name.as_deref(), Some("db.example.test"));
    for (peer, id) in [(&database, "right"), (&database, "windows"), (&public, "system-roots")] {
        peer.wait_for(&format!("GET /{id}"), 1).answer(200);
        wait_for_state(&ns, "a", id, "answered");
    }
    wait_for_failure(&ns, "a", "other-ca", "UnknownIssuer");
    wait_for_failure(&ns, "a", "ca-alone", "UnknownIssuer");
    wait_for_failure(&ns, "a", "other-name", "not valid for name");
    wait_for_failure(&ns, "a", "no-key", "private key");
    // In TLS 1.3 a server refuses a client after the handshake, and its alert may be lost to a reset.
    wait_for_state(&ns, "a", "other-client", "failed");
    wait_for_state(&ns, "a", "anonymous", "failed");
    assert_eq!((database.requests().len(), public.requests().len()), (2, 1));
    let key_line = identity.lines().skip_while(|line| !line.contains("PRIVATE KEY")).nth(2).unwrap();
    assert_hides(&host.log(), key_line);
}

#[test]
fn a_self_signed_certificate_is_its_own_ca_for_its_name_and_dates() {
    let ns = Namespace::shared("self-signed");
    let [current, expired, stranger] = [4000, 2001, 4000].map(|year| Authority::of_one_server("db.example.test", year));
    let (server, old_server) = (Peer::https(current.itself()), Peer::https(expired.itself()));
    let grants = json!([{"origin": server.origin()}, {"origin": old_server.origin()}]);
    let _host = ns.host(caller(grants)).flags([LOOPBACK]).start();
    let call = |peer: &Peer, id, ca: &Authority, name| {
        with(peer.call(id), json!({"tls": {"ca": ca.pem(), "serverName": name}}))
    };
    let calls = [
        call(&server, "right", &current, "db.example.test"),
        call(&server, "other-name", &current, "web.example.test"),
        call(&server, "other-ca", &stranger, "db.example.test"),
        call(&old_server, "expired", &expired, "db.example.test"),
    ];
    ns.create(calling("a", json!(calls)));

    server.wait_for("GET /right", 1);
    wait_for_failure(&ns, "a", "other-name", "not valid for name");
    wait_for_failure(&ns, "a", "other-ca", "invalid peer certificate");
    wait_for_failure(&ns, "a", "expired", "expired");
    assert_eq!((server.requests().len(), old_server.requests().len()), (1, 0));
}

#[test]
fn nothing_is_sent_from_a_refused_plan_or_after_a_refused_write() {
    let (ns, peer, unlisted) = (Namespace::shared("refused-calls"), Peer::http(), Peer::http());
    let host = ns.host(caller(peer.grant())).flags([LOOPBACK]).start();
    let send = json!({"call": peer.call("refused")});
    let second = |changes| json!({"call": with(peer.call("second"), changes)});
    let plans = [
        ("write", json!({"merge": {"spec": {"size": 1}}}), "it needs `patch`"),
        ("peer", json!({"call": unlisted.call("second")}), "nothing under `calls` grants"),
        ("header", second(json!({"headers": {"a": "1\r\nb: 2"}})), "holds a line break"),
        ("path", second(json!({"path": "/ HTTP/1.1\r\nb: 2"})), "the path must start with one slash"),
        ("trap", json!({"panic": "on purpose"}), "on purpose"),
    ];
    for (name, flaw, cause) in plans {
        ns.create(puppet::widget(name, json!({"do": [send, flaw]})));
        host.wait_for_log(&["policy failed", &format!("{}/{name}", ns.name), cause]);
        ns.delete(WIDGET, name);
    }
    let untrue =
        json!([{"op": "test", "path": "/spec/size", "value": 1}, {"op": "add", "path": "/status", "value": {}}]);
    let refused = json!({"patch": {"format": "json", "subresource": "status", "body": untrue}});
    ns.create(puppet::widget("stopped", json!({"size": 2, "do": [refused, send]})));
    host.wait_for_log(&["write refused", "stopped"]);

    ns.create(calling("sound", json!([peer.call("sound")])));
    peer.wait_for("GET /sound", 1).answer(200);
    wait_for_state(&ns, "sound", "sound", "answered");
    assert_eq!((peer.lines(), unlisted.requests().len()), (vec!["GET /sound".to_owned()], 0));
}

#[test]
fn a_dry_run_sends_no_call_and_shows_no_header() {
    let (ns, peer) = (Namespace::shared("dry-calls"), Peer::http());
    let call = with(peer.call("a"), json!({"headers": {"authorization": "Bearer hunter2"}}));
    let controller = puppet::controller("dry", json!([{"call": call}]), json!({"calls": peer.grant()}));
    ns.create(puppet::widget("a", json!({})));
    let host = ns.host(controller).flags([LOOPBACK, "--dry-run"]).start();

    host.wait_for_count("controller_runtime_reconcile_total", &[("result", "success")], 1);
    host.settles();
    assert_eq!(peer.lines(), [""; 0]);
    assert_hides(&(host.log() + &host.process.stdout()), "Bearer hunter2");
}

#[test]
fn an_uncached_secret_needs_only_get_on_its_own_name_and_is_read_afresh() {
    let (ns, peer) = (Namespace::shared("uncached"), Peer::http());
    let account = ns.account("narrow");
    ns.grant_rule(
        &account,
        json!({"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["get", "list", "watch"]}),
    );
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["token"], "verbs": ["get"]});
    ns.grant_rule(&account, rule);
    ns.create(secret("token", json!({"token": "first-password"})));
    ns.create(secret("other", json!({"token": "third-password"})));
    let call = with(peer.call("a"), json!({"headers": {"authorization": "$secret/data/token"}}));
    let steps = json!([{"get": SECRET.with(json!({"as": "secret", "name": "$object/spec/secret"}))}, {"call": call}]);
    let spec = json!({"reads": [SECRET.with(json!({"cache": false}))], "calls": peer.grant(), "writes": null});
    let launch = ns.host(puppet::controller("narrow", steps, spec)).as_account(&account);
    let host = launch.flags([LOOPBACK, "--log-level=trace"]).start();

    ns.create(puppet::widget("a", json!({"secret": "token"})));
    let sent = |count| peer.wait_for("GET /a", count).head.headers["authorization"].to_str().unwrap().to_owned();
    assert_eq!(sent(1), ns.get(SECRET, "token")["data"]["token"]);
    let rotated = ns.merge(SECRET, "token", json!({"stringData": {"token": "second-password"}}));
    ns.merge(WIDGET, "a", json!({"spec": {"size": 2}}));
    assert_eq!(sent(2), rotated["data"]["token"]);
    ns.create(puppet::widget("b", json!({"secret": "other"})));
    host.wait_for_log(&["policy failed", "/b", "403"]);

    assert_eq!(peer.requests().len(), 2, "a forbidden Secret was taken for an absent one");
    assert_eq!(host.requests(Match::verbs(&["list", "watch"]).of("secrets")).len(), 0);
    assert!(!host.metrics().text.contains("Secret"));
    ["first-password", "second-password"].iter().for_each(|password| assert_hides(&host.log(), password));
}
