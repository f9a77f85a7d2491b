//! The `dns-record` example against a provider with a private CA, under the rights that `trimtab rbac` prints for it.

use trimtab_testbed::prelude::*;

use super::certificates::Authority;
use super::peer::Peer;
use super::{LOOPBACK, assert_hides, example, secret};

const RECORD: Kind = Kind::new("example.com/v1", "DnsRecord");
const TOKEN: &str = "correct-horse-battery";

struct Scene {
    ns: Namespace,
    /// Where the Secret is.
    vault: Namespace,
    provider: Peer,
    host: Host,
}

impl Scene {
    fn new(label: &str, timeout: &str) -> Self {
        let (ns, vault, authority) = (Namespace::shared(label), Namespace::shared("vault"), Authority::new());
        let provider = Peer::https(authority.server("127.0.0.1", None));
        vault.create(secret("provider", json!({"token": format!("{TOKEN}\n"), "ca.crt": authority.pem()})));
        let mut controller = example(&ns, "dns-record");
        let (spec, secret) = (&mut controller["spec"], format!("{}/provider", vault.name));
        spec["policies"]["dns-record"]["config"] =
            json!({"origin": provider.origin(), "secret": secret, "timeout": timeout});
        spec["calls"][0]["origin"] = provider.origin().into();
        spec["namespaces"] = json!([ns.name, vault.name]);
        spec["reads"][0]["namespaces"] = json!([vault.name]);
        let host = ns.host(controller).flags([LOOPBACK, "--log-level=trace"]).start();
        Self { ns, vault, provider, host }
    }

    /// Returns the request lines that publish and withdraw it.
    fn create(&self) -> [String; 2] {
        let spec = json!({"name": "www.example.org", "type": "A", "value": "192.0.2.1"});
        let record = self.ns.create(RECORD.object("www", json!({"spec": spec})));
        ["PUT", "DELETE"].map(|method| format!("{method} /records/{}", record["metadata"]["uid"].as_str().unwrap()))
    }

    #[track_caller]
    fn wait_for_reason(&self, reason: &str) {
        eventually_eq("Ready has that reason", reason, || {
            condition(&self.ns.get(RECORD, "www"), "Ready")["reason"].clone()
        });
    }
}

#[test]
fn a_record_is_published_changed_and_withdrawn_with_a_token_that_shows_nowhere() {
    let scene = Scene::new("dns", "1h");
    let Scene { ns, vault, provider, host } = &scene;
    let [put, delete] = scene.create();

    let first = provider.wait_for(&put, 1);
    assert_eq!(ns.get(RECORD, "www")["metadata"]["finalizers"], json!(["example.com/dns-record"]));
    assert_eq!(first.head.headers["authorization"], format!("Bearer {TOKEN}"));
    vault.merge(SECRET, "provider", json!({"stringData": {"token": "rotated-staple"}}));
    first.answer(401);
    let second = provider.wait_for(&put, 2);
    assert_eq!(second.head.headers["authorization"], "Bearer rotated-staple");
    second.answer(201);
    scene.wait_for_reason("Published");

    let changed = ns.merge(RECORD, "www", json!({"spec": {"value": "192.0.2.2"}}));
    let third = provider.wait_for(&put, 3);
    assert_eq!(serde_json::from_slice::<Value>(&third.body).unwrap(), changed["spec"]);
    scene.wait_for_reason("Publishing");
    third.answer(200);
    scene.wait_for_reason("Published");

    ns.delete(RECORD, "www");
    provider.wait_for(&delete, 1).answer(500);
    let last = provider.wait_for(&delete, 2);
    scene.wait_for_reason("Withdrawing");
    let shown = ns.get(RECORD, "www").to_string();
    last.answer(204);
    ns.wait_until_gone(RECORD, "www");

    assert_eq!(provider.requests().len(), 5);
    [TOKEN, "rotated-staple"].iter().for_each(|token| assert_hides(&(host.log() + &shown), token));
    let may = |verb, ns: &Namespace| {
        ns.allows(&host.account, &json!({"namespace": ns.name, "resource": "secrets", "verb": verb}))
    };
    assert_eq!(
        [may("get", vault), may("list", vault), may("watch", vault), may("get", ns)],
        [true, false, false, false]
    );
}

#[test]
fn deleting_a_record_while_its_creation_is_pending_leaks_nothing() {
    let scene = Scene::new("dns-pending", "1h");
    let Scene { ns, provider, host, .. } = &scene;
    let [put, delete] = scene.create();
    let creation = provider.wait_for(&put, 1);
    let before = host.settles().reconciles;

    ns.delete(RECORD, "www");
    host.wait_for_count("controller_runtime_reconcile_total", &[], before + 1);
    host.settles();
    assert_eq!(provider.requests().len(), 1, "a DELETE now could be overtaken by the PUT");
    creation.answer(201);

    let removal = provider.wait_for(&delete, 1);
    assert!(ns.exists(RECORD, "www"));
    removal.answer(204);
    ns.wait_until_gone(RECORD, "www");
    assert_eq!(provider.lines(), [put, delete]);
}

#[test]
fn a_creation_that_a_restart_cut_off_is_waited_out_and_then_withdrawn() {
    let scene = Scene::new("dns-restart", "1h");
    let Scene { ns, provider, host, .. } = &scene;
    let [put, delete] = scene.create();
    provider.wait_for(&put, 1);
    host.process.kill();
    ns.delete(RECORD, "www");

    let host = host.launch.start();
    host.wait_for_count("controller_runtime_reconcile_total", &[("result", "requeue_after")], 1);
    host.settles();
    assert_eq!(provider.requests().len(), 1, "the provider may still be at work on the PUT");

    // In place of waiting for an hour. A DELETE that is answered too late for this limit is sent again.
    let manifest = std::fs::read_to_string(host.launch.directory().join("controllers.yaml")).unwrap();
    host.launch.write_file("controllers.yaml", manifest.replace(r#""1h""#, r#""3s""#));
    eventually("the record has gone", || {
        provider.requests().iter().skip(1).for_each(|request| _ = request.try_answer(404));
        !ns.exists(RECORD, "www")
    });
    assert_eq!(provider.lines().last(), Some(&delete));
}
