//! A resource whose keys several replicas share.

use super::*;

#[test]
fn a_sharded_resource_is_ready_once_every_shard_is_held_and_its_leases_go_with_it() {
    let (home, (ns, _)) = (Namespace::shared("shard-home"), tenant(Namespace::shared("shard-tenant")));
    let proxy = home.proxy();
    let start = |name: &str| {
        let flags = "--leader-elect --leader-elect-retry-period 400ms --leader-elect-lease-duration 2h \
                     --leader-elect-renew-deadline 1h";
        let launch = host_for(&home, name, &[&ns]).flags(flags.split(' ')).via(&proxy);
        let host = launch.spawn();
        let leases = rule("coordination.k8s.io", &["leases"], &["create", "delete", "get", "list", "update"]);
        home.grant_rule(&host.account, leases);
        host.wait_until_ready();
        host
    };
    let hosts = ["one", "two"].map(start);

    let unlisted = proxy.on(Match::lists().uri_contains("%3Dshard"), Fault::Hold);
    ns.create(health(&ns, "health", &json!({"shards": 4})));
    wait_for(&ns, "health", "Starting", &["shards"]);
    unlisted.lift();
    wait_for(&ns, "health", "Running", &[]);
    eventually_eq("they share it", [2, 2], || hosts.each_ref().map(|host| host.count("trimtab_shard_held", &[])));
    (0..8).for_each(|number| assert_serves(&ns, "health", &format!("p{number}")));

    ns.merge(CONTROLLER, "health", json!({"spec": {"shards": 17}}));
    wait_for(&ns, "health", "Refused", &["--resource-limits shards=16"]);
    ns.delete(CONTROLLER, "health");
    eventually_eq("only the leader's Lease is left", ["trimtab"], || home.names(LEASE));
}
