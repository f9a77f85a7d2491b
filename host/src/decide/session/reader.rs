//! The reads of one call. Each is held to the manifest's grants and to the limits, and is noted once: a repeated
//! question gets its first answer, so a call sees nothing change under it and can be replayed.

use std::sync::Arc;

use foldhash::HashMap;

use crate::decide::{Read, ungranted};
use crate::manifest::{LoadedPolicy, Source};
use crate::model::{
    Cutter, Failure, FailureKind, FieldPath, Fields, Key, Kind, KindInfo, Object, Query, QueryError, QueryText,
    SearchError, Shown, Target, check_read_bytes, limits, truncated,
};
use crate::scheduler;

/// The host keeps each question in several forms, since it is also indexed and tracked.
const COPIES_OF_A_QUESTION: usize = 4;
/// What the host keeps for a read, beside its question and its objects.
const BYTES_PER_READ: usize = 512;
/// What the host takes for each object while it filters, sorts or walks a list, or makes an answer of it.
const WORKING_BYTES_PER_OBJECT: usize = 64;

/// Where answers come from: the cache, or a recording. It is asked only what the manifest grants.
pub trait View: Send {
    fn kind_info(&self, kind: &Kind) -> KindInfo;
    fn get(&mut self, kind: &Kind, key: &Key) -> Result<Option<Object>, Failure>;
    /// In key order.
    fn find(&mut self, kind: &Kind, query: &Query) -> Result<Vec<Object>, Failure>;
    /// The same for each of several kinds, which a view may answer and track more cheaply than one by one.
    fn find_each(&mut self, kinds: &[&Kind], query: &Query) -> Result<Vec<Vec<Object>>, Failure> {
        kinds.iter().map(|kind| self.find(kind, query)).collect()
    }
    /// The policy has answered, and further questions come from the check of its plan.
    fn begin_check(&mut self) {}
}

pub(super) struct CallReader<'a> {
    pub sources: &'a [Source],
    pub policy: &'a LoadedPolicy,
    view: &'a mut dyn View,
    /// The reconciled object, which a `get` must not contradict.
    subject: Option<&'a (Kind, Object)>,
    reads: Vec<Read>,
    /// Indexes into `reads`.
    gets: HashMap<Target, usize>,
    finds: HashMap<Arc<QueryText>, Vec<usize>>,
    questions: usize,
    bytes: usize,
    /// Memory for the answer to the last question, which is gone by the next.
    lent: usize,
    /// Of that, the text of objects.
    handed_over: usize,
    /// Counts in place of `bytes` while the last answer is handed over.
    cutter: Option<Arc<Cutter>>,
}

impl<'a> CallReader<'a> {
    pub fn new(
        sources: &'a [Source],
        policy: &'a LoadedPolicy,
        view: &'a mut dyn View,
        subject: Option<&'a (Kind, Object)>,
    ) -> Self {
        let (reads, gets, finds, questions, bytes, lent, handed_over, cutter) = Default::default();
        Self { sources, policy, view, subject, reads, gets, finds, questions, bytes, lent, handed_over, cutter }
    }

    pub fn into_reads(mut self) -> Vec<Read> {
        self.end_loans();
        self.reads
    }

    pub fn objects_read(&self) -> usize {
        self.reads.iter().map(|read| read.objects().len()).sum()
    }

    pub fn get(&mut self, kind: &Kind, key: &Key) -> Result<Option<Object>, Failure> {
        let kind_info = self.view.kind_info(kind);
        let target = Target::new(kind, &kind_info.scoped(key));
        self.permit(kind, target.key.namespace(), false)?;
        if !target.key.is_address() || kind_info.namespaced && target.key.namespace().is_none() {
            return Ok(None);
        }
        if let Some(read) = self.gets.get(&target) {
            return Ok(self.reads[*read].objects().first().cloned());
        }
        let object = match self.subject {
            Some((ours, object)) if ours == kind && *object.key() == target.key => Some(object.clone()),
            _ => self.view.get(kind, &target.key)?,
        };
        self.charge_question(key.name().len())?;
        self.reads.push(Read::Get { kind: kind.clone(), key: target.key.clone(), object: object.clone() });
        self.gets.insert(target, self.reads.len() - 1);
        Ok(object)
    }

    pub fn find(&mut self, kind: &Kind, text: QueryText) -> Result<Vec<Object>, SearchError> {
        Ok(self.find_each(&[kind], self.scoped(kind, text))?.remove(0))
    }

    /// An answer for each kind. The query must be `scoped` for all of them.
    pub fn find_each(&mut self, kinds: &[&Kind], text: QueryText) -> Result<Vec<Vec<Object>>, SearchError> {
        for kind in kinds {
            self.permit(kind, text.namespace.as_deref(), true)?;
        }
        let text = Arc::new(text);
        let mut answered = self.finds.get(&text).cloned().unwrap_or_default();
        let is_new = |kind: &&Kind| answered.iter().all(|read| self.reads[*read].kind() != *kind);
        let new = Vec::from_iter(kinds.iter().copied().filter(is_new));
        if !new.is_empty() {
            let query = self.parse(&new, &text)?;
            let labels = text.labels.as_ref().map_or(0, String::len);
            for (kind, objects) in new.iter().zip(self.view.find_each(&new, &query)?) {
                self.charge_question(text.bytes_beside_labels() + labels + size_of_val(&*text.fields))?;
                self.charge(size_of_val(&*objects))?;
                answered.push(self.reads.len());
                self.reads.push(Read::Find { kind: (*kind).clone(), query: text.clone(), objects });
            }
        }
        let mut answers = Vec::with_capacity(kinds.len());
        for kind in kinds {
            let read = *answered.iter().find(|read| self.reads[**read].kind() == *kind).expect("each is answered");
            self.lend(WORKING_BYTES_PER_OBJECT * self.reads[read].objects().len())?;
            answers.push(self.reads[read].objects().to_vec());
        }
        self.finds.insert(text, answered);
        Ok(answers)
    }

    pub fn is_namespaced(&self, kind: &Kind) -> bool {
        self.view.kind_info(kind).namespaced
    }

    /// Drops a namespace that is empty, or that the kind's objects cannot have.
    pub fn scoped(&self, kind: &Kind, mut text: QueryText) -> QueryText {
        text.namespace.take_if(|namespace| namespace.is_empty() || !self.is_namespaced(kind));
        text
    }

    pub fn parse(&self, kinds: &[&Kind], text: &QueryText) -> Result<Query, QueryError> {
        let query = Query::parse(text)?;
        for (path, _) in &query.fields {
            for kind in kinds {
                self.require_needed(kind, path)?;
            }
        }
        Ok(query)
    }

    /// The cache need not keep any other field, and a change of one would not wake the key.
    pub fn require_needed(&self, kind: &Kind, path: &FieldPath) -> Result<(), QueryError> {
        if self.policy.fields_of(kind).includes(path) {
            Ok(())
        } else {
            Err(QueryError::NotNeeded { path: path.clone(), kind: kind.clone() })
        }
    }

    /// Counts a question, and refuses one that the manifest does not grant.
    pub fn permit(&mut self, kind: &Kind, namespace: Option<&str>, listing: bool) -> Result<(), Failure> {
        self.count_question()?;
        let of_kind = || self.sources.iter().filter(|source| source.kind == *kind);
        let covering = || of_kind().filter(|source| source.covers_namespace(namespace));
        if covering().any(|source| source.cache || !listing) {
            return Ok(());
        }
        let (api_version, name) = (truncated(&kind.api_version, 256), truncated(&kind.kind, 256));
        ungranted(if of_kind().next().is_none() {
            format!("read {api_version} {name}; add under `reads`: - {{apiVersion: {api_version}, kind: {name}}}")
        } else if let Some(namespace) = namespace
            && covering().next().is_none()
        {
            format!("read {kind} in namespace {}, outside its `namespaces`", truncated(namespace, 256))
        } else {
            format!("searched {kind}, but `cache: false` allows only `get`")
        })
    }

    pub fn count_question(&mut self) -> Result<(), Failure> {
        self.end_loans();
        self.questions += 1;
        if self.questions > limits::READS_PER_CALL {
            return read_limit(format!("more than {} reads in one call", limits::READS_PER_CALL));
        }
        Ok(())
    }

    pub fn hand_over(&mut self, object: &Object, fields: &Fields) -> Result<String, Failure> {
        scheduler::checkpoint()?;
        let json = object.show(fields);
        self.charge_answer(json.len())?;
        // The allocator rounds a block up by as much as a quarter.
        self.lend(json.capacity() + json.capacity() / 4 - json.len())?;
        self.handed_over += json.len();
        self.policy.code.check_room(self.handed_over)?;
        Ok(json)
    }

    /// Makes the text of one page at most. The rest is cut as the policy takes it.
    pub fn hand_over_all(&mut self, objects: Vec<Object>, fields: &Fields) -> Result<Vec<Shown>, Failure> {
        let mut shown = Vec::with_capacity(objects.len());
        for object in objects {
            shown.push(if self.handed_over < limits::PAGE_BYTES {
                self.hand_over(&object, fields)?.into()
            } else {
                self.cutter.get_or_insert_with(|| Cutter::new(fields.clone(), self.bytes)).defer(object)
            });
        }
        Ok(shown)
    }

    pub fn charge_question(&mut self, bytes: usize) -> Result<(), Failure> {
        scheduler::charge(BYTES_PER_READ)?;
        self.charge(COPIES_OF_A_QUESTION * bytes)
    }

    /// Counts what the host keeps for the policy.
    pub fn charge(&mut self, bytes: usize) -> Result<(), Failure> {
        self.count_bytes(bytes)?;
        Ok(scheduler::charge(bytes)?)
    }

    /// Counts what the policy is handed.
    pub fn charge_answer(&mut self, bytes: usize) -> Result<(), Failure> {
        self.count_bytes(bytes)?;
        self.lend(bytes)
    }

    /// Charges memory until the next question.
    pub fn lend(&mut self, bytes: usize) -> Result<(), Failure> {
        scheduler::charge(bytes)?;
        self.lent += bytes;
        Ok(())
    }

    pub fn end_loans(&mut self) {
        scheduler::refund(self.lent);
        (self.lent, self.handed_over) = (0, 0);
        if let Some(cutter) = self.cutter.take() {
            self.bytes = cutter.read();
        }
    }

    fn count_bytes(&mut self, bytes: usize) -> Result<(), Failure> {
        self.bytes += bytes;
        check_read_bytes(self.bytes)
    }
}

pub(super) fn read_limit<T>(message: String) -> Result<T, Failure> {
    Err(Failure::new(FailureKind::ReadLimit, message))
}
