//! Calls to a Service. A hosts file, which only the host sees, plays the cluster's DNS.

use std::fs;

use trimtab_testbed::paths;
use trimtab_testbed::prelude::*;
use trimtab_testbed::process::scratch_dir;

use super::certificates::Authority;
use super::peer::Peer;
use super::{LOOPBACK, caller, calling, wait_for_failure, wait_for_state};

#[test]
fn a_service_is_called_and_verified_by_its_cluster_name() {
    let (ns, authority, etc) = (Namespace::shared("service"), Authority::new(), scratch_dir("etc"));
    let name = format!("api.{}.svc", ns.name);
    let (plain, secure) = (Peer::http(), Peer::https(authority.server(&name, None)));
    let mut sandbox =
        vec![paths::tool("bwrap"), "--die-with-parent".into(), "--dev-bind".into(), "/".into(), "/".into()];
    // With no other source of names, no query leaves the machine.
    for (file, text) in [("hosts", format!("127.0.0.1 {name}\n")), ("nsswitch.conf", "hosts: files\n".into())] {
        fs::write(etc.path().join(file), text).unwrap();
        sandbox.extend(["--ro-bind".into(), etc.path().join(file), format!("/etc/{file}").into()]);
    }
    let ports = [("api", plain.port), ("api", secure.port), ("absent", plain.port)];
    let grants = ports.map(|(name, port)| json!({"service": {"name": name, "port": port}}));
    let _host = ns.host(caller(json!(grants))).flags([LOOPBACK]).under(sandbox).start();

    ns.create(calling(
        "a",
        json!([
            {"id": "plain", "service": "api", "port": plain.port, "path": "/plain"},
            {"id": "secure", "service": "api", "port": secure.port, "path": "/secure", "tls": {"ca": authority.pem()}},
            {"id": "absent", "service": "absent", "port": plain.port, "path": "/absent"},
        ]),
    ));

    let request = plain.wait_for("GET /plain", 1);
    assert_eq!(request.head.headers["host"], format!("{name}:{}", plain.port));
    request.answer(204);
    let request = secure.wait_for("GET /secure", 1);
    assert_eq!(request.server_name.as_ref(), Some(&name));
    request.answer(201);
    for (id, status) in [("plain", 204), ("secure", 201)] {
        assert_eq!(wait_for_state(&ns, "a", id, "answered")["status"], status);
    }
    wait_for_failure(&ns, "a", "absent", &format!("cannot resolve absent.{}.svc", ns.name));
}
