//! The four stories that the demo plays and the end-to-end tests check. Each needs a host that runs its manifest,
//! and says a line only once it has checked that the line is true.

pub mod claims;
pub mod health;
pub mod restarts;
pub mod status_loop;

use std::fs;

use crate::paths;

/// Receives a story's lines.
pub type Say<'a> = &'a dyn Fn(&str);

/// The text of a manifest in `policies/manifests`.
pub fn shipped_manifest(policy: &str) -> String {
    fs::read_to_string(paths::repository(&format!("policies/manifests/{policy}.yaml"))).expect("a shipped manifest")
}
