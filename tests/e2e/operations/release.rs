//! `trimtab release`.

use std::path::PathBuf;

use trimtab_testbed::api::{JSON, MERGE_PATCH};
use trimtab_testbed::host::Output;
use trimtab_testbed::namespace::Account;

use super::*;

const FINALIZER: &str = "example.com/cleanup";
const OTHER: &str = "example.com/other";

/// A controller of the Widgets of one shard that also holds ConfigMaps. Its module is not there.
fn retired(ns: &Namespace, spec: Value) -> Launch {
    let grant = |kind: Kind| kind.with(json!({"verbs": ["finalizers"]}));
    let mut whole = json!({
        "for": WIDGET.with(json!({"labels": "shard=a"})),
        "reads": [CONFIG_MAP.with(json!({})), SECRET.with(json!({}))],
        "writes": [grant(WIDGET), grant(CONFIG_MAP)],
    });
    whole.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    let launch = ns.host(puppet::controller("retired", json!([]), whole));
    std::fs::remove_file(launch.directory().join("puppet.wasm")).unwrap();
    launch
}

/// Makes an object on which this field manager has put the finalizer.
fn hold(ns: &Namespace, kind: Kind, name: &str, shard: &str, manager: &str) {
    let metadata = json!({"labels": {"shard": shard}, "finalizers": [FINALIZER]});
    let path = format!("{}?fieldManager={manager}", ns.collection(kind));
    ns.send("POST", &path, JSON, &kind.object(name, json!({"metadata": metadata})));
}

fn held(ns: &Namespace, kind: Kind) -> Vec<String> {
    let is_held = |object: &Value| items(&object["metadata"]["finalizers"]).contains(&FINALIZER.into());
    ns.list(kind).into_iter().filter(is_held).map(|object| name_of(&object).to_owned()).collect()
}

fn release(launch: &Launch, kubeconfig: PathBuf, flags: &[&str]) -> Output {
    let (directory, kubeconfig) = (launch.directory().to_string_lossy(), kubeconfig.to_string_lossy());
    trimtab([&["release", &directory, "--finalizer", FINALIZER, "--kubeconfig", &kubeconfig], flags].concat())
}

/// For an account that may only get, list and patch the two kinds here.
fn least_kubeconfig(ns: &Namespace, launch: &Launch, server: &str) -> (Account, PathBuf) {
    let account = ns.account("hook");
    for (group, resource) in [("example.com", "widgets"), ("", "configmaps")] {
        let rule = json!({"apiGroups": [group], "resources": [resource], "verbs": ["get", "list", "patch"]});
        ns.grant_rule(&account, rule);
    }
    launch.write_file("kubeconfig", ns.cluster.kubeconfig(server, &account.token, &ns.name));
    (account, launch.directory().join("kubeconfig"))
}

#[test]
fn it_frees_what_the_controller_held_and_nothing_of_anyone_else() {
    let (ns, elsewhere) = (Namespace::shared("release"), Namespace::shared("release"));
    let launch = retired(&ns, json!({"serviceAccount": format!("{}:has-no-role", ns.name)}));
    for (name, shard, manager) in [
        ("selected", "a", "kubectl"),
        ("terminating", "a", "trimtab/retired"),
        ("left", "b", "trimtab/retired"),
        ("theirs", "b", "trimtab/retired-2"),
    ] {
        hold(&ns, WIDGET, name, shard, manager);
    }
    hold(&ns, CONFIG_MAP, "ours", "", "trimtab/retired/named");
    hold(&ns, CONFIG_MAP, "theirs", "", "trimtab/retired-2");
    hold(&ns, SECRET, "not-granted", "", "trimtab/retired");
    hold(&elsewhere, WIDGET, "selected", "a", "trimtab/retired");
    ns.merge(WIDGET, "selected", json!({"metadata": {"finalizers": [OTHER, FINALIZER]}}));
    ns.delete(WIDGET, "terminating");
    let (account, kubeconfig) = least_kubeconfig(&ns, &launch, &ns.cluster.url());
    let lines = |verb: &str| {
        let objects = [("Widget", "selected"), ("Widget", "terminating"), ("Widget", "left"), ("ConfigMap", "ours")];
        objects.map(|(kind, name)| format!("{verb} {kind} {}/{name}\n", ns.name)).concat()
    };

    assert_eq!(release(&launch, kubeconfig.clone(), &["--dry-run"]).success(), lines("would release"));
    assert_eq!((held(&ns, WIDGET).len(), ns.cluster.requests_of(&account.user(), &Match::writes()).len()), (4, 0));

    let output = release(&launch, kubeconfig.clone(), &[]);
    assert!(output.stderr.contains(&format!("skipped Widget {}/theirs", ns.name)), "{output:?}");
    assert_eq!(output.success(), lines("released"));
    assert_eq!(ns.get(WIDGET, "selected")["metadata"]["finalizers"], json!([OTHER]));
    assert!(!ns.exists(WIDGET, "terminating"));
    assert_eq!([WIDGET, CONFIG_MAP, SECRET].map(|kind| held(&ns, kind)), [["theirs"], ["theirs"], ["not-granted"]]);
    assert_eq!(release(&launch, kubeconfig.clone(), &[]).success(), "");

    ns.merge(WIDGET, "theirs", json!({"metadata": {"managedFields": [{}]}}));
    let output = release(&launch, kubeconfig.clone(), &[]);
    assert!(output.code == Some(1) && output.stderr.contains("nothing shows whose it is"), "{output:?}");
    assert_eq!(release(&launch, kubeconfig, &["--all"]).success().lines().count(), 2);
    assert_eq!(held(&elsewhere, WIDGET), ["selected"]);
}

#[test]
fn it_undoes_no_change_spares_a_namesake_and_goes_on_after_a_failure() {
    let ns = Namespace::shared("release-races");
    let (launch, proxy) = (retired(&ns, json!({})), ns.proxy());
    for name in ["changed", "lost", "refused", "replaced", "vanished"] {
        hold(&ns, WIDGET, name, "a", "trimtab/retired");
    }
    hold(&ns, CONFIG_MAP, "last", "", "trimtab/retired");
    let (_, kubeconfig) = least_kubeconfig(&ns, &launch, &proxy.url());
    let _lost = proxy.on_first(1, Match::writes().named("lost"), Fault::LoseReply);
    let _refused = proxy.on(Match::writes().named("refused"), Fault::Refuse(403));
    let late = proxy.on(Match::writes(), Fault::Hold);

    let output = std::thread::scope(|scope| {
        let running = scope.spawn(|| release(&launch, kubeconfig, &[]));
        late.wait_for_hits(5);
        ns.merge(WIDGET, "changed", json!({"metadata": {"finalizers": [FINALIZER, OTHER]}}));
        for name in ["replaced", "vanished"] {
            ns.send("PATCH", &ns.path(WIDGET, name), MERGE_PATCH, &json!({"metadata": {"finalizers": null}}));
            ns.delete(WIDGET, name);
        }
        hold(&ns, WIDGET, "replaced", "b", "trimtab/successor");
        late.lift();
        running.join().unwrap()
    });

    let wanted = "released Widget NS/changed\nreleased Widget NS/lost\nno longer held: Widget NS/replaced\n\
                  no longer held: Widget NS/vanished\nreleased ConfigMap NS/last\n";
    assert_eq!((output.code, &output.stdout), (Some(1), &wanted.replace("NS", &ns.name)), "{output:?}");
    assert!(output.stderr.contains(&format!("error: Widget {}/refused: 403", ns.name)), "{output:?}");
    assert_eq!(ns.get(WIDGET, "changed")["metadata"]["finalizers"], json!([OTHER]));
    assert_eq!(held(&ns, WIDGET), ["refused", "replaced"]);
}

#[test]
fn it_reads_every_page_and_fails_if_a_list_does() {
    let (ns, forbidden) = (Namespace::shared("release-pages"), Namespace::shared("release-pages"));
    let proxy = ns.proxy();
    for index in 0..500 {
        ns.create(CONFIG_MAP.object(&format!("c{index}"), json!({})));
    }
    let launch = retired(&ns, json!({"namespaces": [forbidden.name, ns.name]}));
    let (_, kubeconfig) = least_kubeconfig(&ns, &launch, &proxy.url());

    for expired_tokens in [0, 1] {
        let name = format!("on-the-second-page-{expired_tokens}");
        hold(&ns, CONFIG_MAP, &name, "", "trimtab/retired");
        let expired = proxy.on_first(expired_tokens, Match::lists().uri_contains("continue="), Fault::Gone);
        let output = release(&launch, kubeconfig.clone(), &[]);
        assert_eq!((output.code, &output.stdout), (Some(1), &format!("released ConfigMap {}/{name}\n", ns.name)));
        let complaint = format!("error: cannot list configmaps namespace {}: 403", forbidden.name);
        assert!(output.stderr.contains(&complaint), "{output:?}");
        assert_eq!(expired.hits(), expired_tokens);
    }
}

#[test]
fn a_kind_that_is_gone_holds_nothing_but_one_that_has_moved_to_another_version_does() {
    let ns = Namespace::shared("release-kinds");
    hold(&ns, WIDGET, "a", "a", "trimtab/retired");
    let of = |kind: Kind| retired(&ns, json!({"for": kind.with(json!({})), "writes": null}));

    let output = release(&of(Kind::new("gone.example.com/v1", "Widget")), ns.cluster.admin_kubeconfig(), &[]);
    assert!(output.stderr.contains("does not serve"), "{output:?}");
    assert_eq!(output.success(), "");

    let output = release(&of(Kind::new("example.com/v1alpha1", "Widget")), ns.cluster.admin_kubeconfig(), &[]);
    assert_eq!(output.success(), format!("released Widget {}/a\n", ns.name));
}

#[test]
fn it_fails_where_a_host_puts_the_finalizer_back() {
    let ns = Namespace::shared("release-early");
    let steps = json!([{"finalizer": {"name": FINALIZER, "cleanup": []}}]);
    let spec = json!({"for": WIDGET.with(json!({"labels": "shard=a"})), "writes": [WIDGET.with(json!({"verbs": ["finalizers"]}))]});
    let host = ns.host(puppet::controller("running", steps, spec)).start();
    ns.create(WIDGET.object("a", json!({"metadata": {"labels": {"shard": "a"}}})));
    eventually_eq("it is held", ["a"], || held(&ns, WIDGET));
    let proxy = ns.proxy();
    let (_, kubeconfig) = least_kubeconfig(&ns, &host.launch, &proxy.url());

    let reply = proxy.on(Match::writes(), Fault::HoldReply);
    let output = std::thread::scope(|scope| {
        let running = scope.spawn(|| release(&host.launch, kubeconfig.clone(), &[]));
        eventually("the host has put it back", || host.requests(Match::writes().of("widgets")).len() == 2);
        reply.lift();
        running.join().unwrap()
    });
    assert!(output.code == Some(1) && output.stderr.contains("is a host still running?"), "{output:?}");

    assert!(host.stop().success());
    ns.merge(WIDGET, "a", json!({"metadata": {"labels": {"shard": "b"}}}));
    assert_eq!(release(&host.launch, kubeconfig, &[]).success(), format!("released Widget {}/a\n", ns.name));
}
