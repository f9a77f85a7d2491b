//! The default policies, the demo, and the host's start and stop.
//! Every host here has only the rights that `trimtab rbac` prints.

mod claim_deletions;
mod claim_guard;
mod claim_references;
mod claims;
mod demo;
mod health;
mod releases;
mod restarts;
mod start_and_stop;
mod status_loop;

use trimtab_testbed::api::documents;
use trimtab_testbed::prelude::*;
use trimtab_testbed::stories::shipped_manifest;

/// A default policy's shipped manifest, with these settings.
fn configured(policy: &str, config: Value) -> Value {
    let mut controller = documents(&shipped_manifest(policy)).remove(0);
    controller["spec"]["policies"] = json!({policy: {"config": config}});
    controller
}

fn tell(line: &str) {
    println!("{line}");
}
