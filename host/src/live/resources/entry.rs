//! All that the host holds for one resource. It goes when the resource does.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::load::Workshop;
use super::progress::{Failure, Progress, Reason, Version};
use super::status::{Verdict, describe};
use super::writer::StatusWriter;
use crate::live::removals::granted;
use crate::manifest::rbac::Account;
use crate::model::{Key, Object, scan};
use crate::observe::Member;

/// How long a start, or a watch that fails, must last before the status tells of it.
const LASTING: Duration = Duration::from_secs(2);

pub(super) struct Entry {
    pub object: Object,
    /// Whether its watch has caught up with this host's term.
    pub is_current: bool,
    /// As of the last `update`.
    pub progress: Progress,
    pub writer: StatusWriter,
    load: Option<(watch::Receiver<Progress>, AbortOnDropHandle<()>)>,
    /// The version that the supervisor has wired, which stays until a newer one's caches are filled.
    in_use: Option<Version>,
    stored: Value,
    passing_since: Option<Instant>,
}

/// A resource that can no longer remove its finalizers from objects of these kinds.
pub(super) struct Farewell {
    pub key: Key,
    pub uid: String,
    pub account: Account,
    pub kinds: String,
}

fn status_of(object: &Object) -> Value {
    // One that cannot be read is as wrong as none.
    scan::at(object.content(), &["status"]).and_then(|raw| serde_json::from_str(raw).ok()).unwrap_or_default()
}

impl Entry {
    pub fn new(object: &Object) -> Self {
        Self {
            object: object.clone(),
            is_current: false,
            progress: Progress::default(),
            writer: StatusWriter::default(),
            load: None,
            in_use: None,
            stored: status_of(object),
            passing_since: None,
        }
    }

    /// `object` must have the same UID.
    pub fn update(&mut self, object: Object, is_current: bool, workshop: &Arc<Workshop>) -> Option<Farewell> {
        if !object.same_version(&self.object) {
            self.stored = status_of(&object);
        }
        if object.generation() != self.object.generation() {
            (self.load, self.passing_since) = (None, None);
        }
        (self.object, self.is_current) = (object, is_current);
        let progress = if self.object.is_terminating() {
            self.load = None;
            let failure = Failure::new(Reason::Deleting, ["it is being deleted, and has been stopped"]);
            Progress { failure: Some(failure), ..Progress::default() }
        } else {
            let start = || workshop.start(self.object.clone(), self.progress.version.clone());
            self.load.get_or_insert_with(start).0.borrow().clone()
        };
        let farewell = self.farewell(progress.version.as_ref());
        self.progress = progress;
        farewell
    }

    /// For when `next` takes the place of its version.
    pub fn farewell(&self, next: Option<&Version>) -> Option<Farewell> {
        let program = &self.progress.version.as_ref()?.program;
        if next.is_some_and(|next| Arc::ptr_eq(&next.program, program)) {
            return None;
        }
        let kept = next.map(|next| granted(&next.program.manifest)).unwrap_or_default();
        let kinds = Vec::from_iter(granted(&program.manifest).difference(&kept).cloned()).join(", ");
        let (key, uid) = (self.object.key().clone(), self.object.uid().to_owned());
        let account = program.manifest.service_account.clone()?;
        (!kinds.is_empty()).then_some(Farewell { key, uid, account, kinds })
    }

    pub fn note_use(&mut self, member: Option<&Member>) {
        let is_used = |version: &Version| member.is_some_and(|member| Arc::ptr_eq(&member.program, &version.program));
        self.in_use = self.progress.version.clone().filter(is_used).or(self.in_use.take().filter(is_used));
    }

    pub fn generation_in_use(&self) -> Option<i64> {
        self.in_use.as_ref()?.generation
    }

    /// The status to write now, if any.
    pub fn next_status(&mut self, name: &str, member: Option<&Member>) -> Option<Value> {
        let generation = self.object.generation();
        let running = self.in_use.as_ref().zip(member.filter(|member| member.controller.is_some()));
        let verdict = Verdict::of(generation, &self.progress, member, running.map(|(version, _)| version));
        if !verdict.is_passing() {
            self.passing_since = None;
        } else if self.passing_since.get_or_insert_with(Instant::now).elapsed() < LASTING {
            return None;
        }
        let mut status = verdict.status(generation, &self.stored);
        if let Some((version, member)) = running {
            describe(&mut status, version, member);
        }
        self.writer.next(name, status, &self.stored)
    }
}
