//! Running in production: hot reload, leader election, releasing, least privilege, metrics and throttling.

mod bind;
mod election;
mod metrics;
mod privilege;
mod release;
mod reload;
mod shards;
mod takeover;
mod throttling;

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet;

const QUICK_RELOAD: [&str; 2] = ["--reload-interval", "50ms"];
const LEADING: &str = "leader_election_master_status";
/// For a leader that must lose its lease soon. A rival is started only after the fault, so load cannot elect it.
const SHORT: &str = "--leader-elect-lease-duration 4s --leader-elect-renew-deadline 3s";
/// No test lasts until this one expires.
const LONG: &str = "--leader-elect-lease-duration 2h --leader-elect-renew-deadline 1h";

/// Copies a Widget's size to its status, beside the number of this version of the controller.
fn versioned(name: &str, version: u32, spec: Value) -> Value {
    puppet::controller(name, json!([{"status": {"size": "$object/spec/size", "version": version}}]), spec)
}

/// Sets the size, and waits until that version of [`versioned`] has copied it.
#[track_caller]
fn resize(ns: &Namespace, name: &str, size: u32, version: u32) {
    ns.apply(puppet::widget(name, json!({"size": size})));
    ns.wait_for_field(WIDGET, name, "/status", json!({"size": size, "version": version}));
}
