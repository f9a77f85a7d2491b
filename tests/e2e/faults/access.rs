//! Rights that are missing, and credentials that change.

use std::fs;

use trimtab_testbed::prelude::*;
use trimtab_testbed::process::scratch_dir;
use trimtab_testbed::puppet::{controller, widget};

use super::support::{copier, resize};

#[test]
fn a_missing_right_is_named_and_its_cache_never_passes_for_empty() {
    let ns = Namespace::shared("rbac");
    let account = ns.account("short");
    let allow = |group, resource, verbs: &[&str]| {
        ns.grant_rule(&account, json!({"apiGroups": [group], "resources": [resource], "verbs": verbs}));
    };
    allow("example.com", "widgets", &["get", "list", "watch"]);
    ns.create(CONFIG_MAP.object("only", json!({})));
    ns.create(widget("a", json!({})));
    let steps = json!([{"find": CONFIG_MAP.with(json!({"as": "all"}))}, {"status": {"count": "$all/#"}}]);
    let manifest = controller("counter", steps, json!({"reads": [CONFIG_MAP.with(json!({}))]}));
    let host = ns.host(manifest).as_account(&account).spawn();

    for verb in ["list", "watch"] {
        host.wait_until_unready(&[&format!("cannot {verb} configmaps"), "403"]);
        assert_eq!(host.reconciles(), 0);
        allow("", "configmaps", &[verb]);
    }
    host.wait_until_ready();
    host.wait_for_log(&["write refused", "403", "cannot patch", "widgets/status"]);
    allow("example.com", "widgets/status", &["patch"]);

    ns.wait_for_field(WIDGET, "a", "/status/count", 1);
}

#[test]
fn a_rejected_token_is_fetched_again_from_its_file_or_its_plugin() {
    for source in ["file", "plugin"] {
        let ns = Namespace::shared("token");
        let (proxy, files) = (ns.proxy(), scratch_dir("token"));
        let token = files.path().join("token");
        let issue = |name| {
            let account = ns.account(name);
            ns.grant_all(&account);
            let version = "client.authentication.k8s.io/v1";
            let credential =
                json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": account.token}});
            fs::write(&token, if source == "file" { format!("{}\n", account.token) } else { credential.to_string() })
                .unwrap();
            account
        };
        let user = match source {
            "file" => json!({"tokenFile": token}),
            _ => json!({"exec": {"command": "cat", "args": [token], "interactiveMode": "Never"}}),
        };
        let launch = ns.host(copier()).via(&proxy).as_account(&issue("old"));
        let _host = launch.kubeconfig(move |config| config["users"][0]["user"] = user.clone()).start();
        ns.create(widget("a", json!({"size": 1})));
        ns.wait_for_field(WIDGET, "a", "/status/size", 1);

        // The server would go on accepting a revoked token for ten seconds, so the proxy rejects it.
        let new = issue("new");
        let rejected = proxy.on(Match::writes(), Fault::Refuse(401));
        ns.merge(WIDGET, "a", json!({"spec": {"size": 2}}));
        rejected.wait_for_hits(1);
        rejected.lift();

        let mut size = 2;
        eventually(&format!("the {source}'s new token is used"), || {
            size += 1;
            resize(&ns, "a", size);
            !ns.cluster.requests_of(&new.user(), &Match::writes()).is_empty()
        });
    }
}
