//! `run --record`.

use std::io;
use std::path::Path;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::store::{Attachments, RecordingStore};
use crate::manifest::Program;
use crate::model::{Kind, KindInfo};
use crate::observe::record::{self, Record, RecordedController};
use crate::observe::redact::{PassReport, RouteReport, Sink};

/// Users filter the log by it, so it does not follow this file.
const LOG: &str = "trimtab::recording::recorder";

/// Writes each record before it returns, so that a host that is killed loses none that waited.
pub struct Recorder {
    keep_secrets: bool,
    /// Newest last.
    versions: Mutex<Vec<Arc<ControllerVersion>>>,
    /// With how many records in a row could not be written.
    store: Mutex<(RecordingStore, u64)>,
}

struct ControllerVersion {
    program: Weak<Program>,
    digest: String,
    attachments: Attachments,
}

impl Recorder {
    pub fn new(directory: &Path, size: u64, keep_secrets: bool) -> io::Result<Self> {
        Ok(Self {
            keep_secrets,
            versions: Mutex::default(),
            store: Mutex::new((RecordingStore::open(directory, size)?, 0)),
        })
    }

    fn write(&self, program: &Program, capture: impl FnOnce(&str) -> serde_json::Result<Option<Record>>) {
        let is_it = |version: &&Arc<ControllerVersion>| std::ptr::eq(version.program.as_ptr(), program);
        let Some(version) = self.versions.lock().iter().rfind(is_it).cloned() else { return };
        let Some(line) = capture(&version.digest).transpose().map(|record| record?.to_line()) else { return };
        let (store, lost) = &mut *self.store.lock();
        match line.map_err(io::Error::from).and_then(|line| store.append(&line, &version.attachments)) {
            Ok(()) if *lost == 0 => {}
            Ok(()) => tracing::warn!(target: LOG, lost = std::mem::take(lost), "recording again"),
            Err(cause) => {
                *lost += 1;
                if lost.is_power_of_two() {
                    tracing::warn!(target: LOG, cause = cause.to_string(), lost = *lost, "cannot record a decision");
                }
            }
        }
    }
}

impl Sink for Recorder {
    fn wired(&self, program: &Arc<Program>, kind_info: &dyn Fn(&Kind) -> KindInfo) {
        let description = RecordedController::of(program, kind_info, self.keep_secrets);
        let text = match description.and_then(|description| serde_json::to_string_pretty(&description)) {
            Ok(text) => text + "\n",
            Err(cause) => return tracing::warn!(target: LOG, cause = cause.to_string(), "cannot record a controller"),
        };
        let digest = record::sha256(&text);
        let modules =
            program.policies.values().map(|policy| (record::module_file(&policy.digest), policy.module.clone()));
        let mut attachments = Vec::from_iter(modules.chain([(record::controller_file(&digest), text.into())]));
        attachments.sort();
        attachments.dedup();
        let mut versions = self.versions.lock();
        versions
            .retain(|version| version.program.strong_count() > 0 && version.program.as_ptr() != Arc::as_ptr(program));
        versions.push(Arc::new(ControllerVersion { program: Arc::downgrade(program), digest, attachments }));
    }

    fn routed(&self, report: &RouteReport<'_>) {
        self.write(report.program, |controller| report.to_record(controller, self.keep_secrets).map(Some));
    }

    fn reconciled(&self, report: &PassReport<'_>) {
        // This runs on the thread of the watches, which a slow disk must not hold up.
        let write = || self.write(report.program, |controller| report.to_record(controller, self.keep_secrets));
        tokio::task::block_in_place(write);
    }
}
