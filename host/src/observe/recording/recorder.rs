//! `run --record`.

use std::io;
use std::path::Path;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::capture::{self, Capture};
use super::format::{self, Record};
use super::store::{Attachments, Store};
use crate::controller::{Observer, Reconciled, Routed};
use crate::manifest::Program;
use crate::model::{Kind, KindInfo};

/// Writes each record before it returns, so that a host that is killed loses none that waited.
pub struct Recorder {
    keep_secrets: bool,
    /// Newest last.
    versions: Mutex<Vec<Arc<Version>>>,
    /// With how many records in a row could not be written.
    store: Mutex<(Store, u64)>,
}

struct Version {
    program: Weak<Program>,
    digest: String,
    attachments: Attachments,
}

impl Recorder {
    pub fn new(directory: &Path, size: u64, keep_secrets: bool) -> io::Result<Self> {
        Ok(Self { keep_secrets, versions: Mutex::default(), store: Mutex::new((Store::open(directory, size)?, 0)) })
    }

    fn write(&self, program: &Program, record: impl FnOnce(&str) -> serde_json::Result<Option<Record>>) {
        let is_it = |version: &&Arc<Version>| std::ptr::eq(version.program.as_ptr(), program);
        let Some(version) = self.versions.lock().iter().rfind(is_it).cloned() else { return };
        let Some(line) = record(&version.digest).transpose().map(|record| record?.to_line()) else { return };
        let (store, lost) = &mut *self.store.lock();
        match line.map_err(io::Error::from).and_then(|line| store.append(&line, &version.attachments)) {
            Ok(()) if *lost == 0 => {}
            Ok(()) => tracing::warn!(lost = std::mem::take(lost), "recording again"),
            Err(cause) => {
                *lost += 1;
                if lost.is_power_of_two() {
                    tracing::warn!(cause = cause.to_string(), lost = *lost, "cannot record a decision");
                }
            }
        }
    }
}

impl Observer for Recorder {
    fn wired(&self, program: &Arc<Program>, kind_info: &dyn Fn(&Kind) -> KindInfo) {
        let description = capture::controller(program, kind_info, self.keep_secrets);
        let text = match description.and_then(|description| serde_json::to_string_pretty(&description)) {
            Ok(text) => text + "\n",
            Err(cause) => return tracing::warn!(cause = cause.to_string(), "cannot record a controller"),
        };
        let digest = format::sha256(&text);
        let modules =
            program.policies.values().map(|policy| (format::module_file(&policy.digest), policy.module.clone()));
        let mut attachments = Vec::from_iter(modules.chain([(format::controller_file(&digest), text.into())]));
        attachments.sort();
        attachments.dedup();
        let mut versions = self.versions.lock();
        versions
            .retain(|version| version.program.strong_count() > 0 && version.program.as_ptr() != Arc::as_ptr(program));
        versions.push(Arc::new(Version { program: Arc::downgrade(program), digest, attachments }));
    }

    fn routed(&self, report: &Routed<'_>) {
        let capture = Capture::new(report.program, &report.route.decisions, self.keep_secrets);
        self.write(report.program, |controller| capture.event(controller, report).map(Some));
    }

    fn reconciled(&self, report: &Reconciled<'_>) {
        // This runs on a thread of the watches and the lease, which a slow disk must not hold up.
        tokio::task::block_in_place(|| {
            let capture = Capture::new(report.program, report.pass.decision.as_slice(), self.keep_secrets);
            self.write(report.program, |controller| capture.reconcile(controller, report));
        });
    }
}
