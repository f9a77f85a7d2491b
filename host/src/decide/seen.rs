//! What a call saw of each object, for the check of its plan.
//!
//! Most plans touch few of the objects that were read, so each index is made when it is first asked.

use std::cell::OnceCell;

use foldhash::{HashMap, HashMapExt};

use super::{Decision, Input, Read};
use crate::model::{Key, Kind, Object, Target};
use crate::scheduler::give_way;

/// The first answer about each object; `None` if it was absent.
type Answers<'a> = HashMap<&'a Key, Option<&'a Object>>;

pub(super) struct Seen<'a> {
    subject: Option<&'a (Kind, Object)>,
    reads: &'a [Read],
    kinds: Vec<(&'a Kind, OnceCell<Answers<'a>>)>,
    by_uid: OnceCell<HashMap<&'a str, (&'a Kind, &'a Object)>>,
    /// What the check itself has looked up.
    added: HashMap<Target, Option<Object>>,
}

impl<'a> Seen<'a> {
    pub fn of(decision: &'a Decision) -> Self {
        let subject = if let Input::Reconcile { object, .. } = &decision.input { object.as_ref() } else { None };
        let mut kinds: Vec<(&Kind, _)> = Vec::new();
        for kind in subject.iter().map(|(kind, _)| kind).chain(decision.reads.iter().map(Read::kind)) {
            if !kinds.iter().any(|(known, _)| *known == kind) {
                kinds.push((kind, OnceCell::new()));
            }
        }
        Self { subject, reads: &decision.reads, kinds, by_uid: OnceCell::new(), added: HashMap::new() }
    }

    /// `None` if nothing is known of it, and `Some(None)` if it was absent.
    pub fn get(&self, target: &Target) -> Option<Option<&Object>> {
        if let Some((_, object)) = self.subject.filter(|(kind, it)| *kind == target.kind && *it.key() == target.key) {
            return Some(Some(object));
        }
        let answer = self.answers(&target.kind).and_then(|answers| answers.get(&target.key).copied());
        answer.or_else(|| self.added.get(target).map(Option::as_ref))
    }

    pub fn add(&mut self, target: Target, object: Option<Object>) {
        self.added.insert(target, object);
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        let answers = self.kinds.iter().filter_map(|(kind, _)| self.answers(kind));
        answers.flat_map(|answers| answers.values().flatten().copied()).chain(self.added.values().flatten())
    }

    /// Only among what the call itself saw.
    pub fn with_uid(&self, uid: &str) -> Option<(&'a Kind, &'a Object)> {
        let index = || {
            let mut by_uid = HashMap::new();
            self.visit(None, |kind, _, object| by_uid.extend(object.map(|object| (object.uid(), (kind, object)))));
            by_uid
        };
        self.by_uid.get_or_init(index).get(uid).copied()
    }

    fn answers(&self, kind: &Kind) -> Option<&Answers<'a>> {
        let (_, answers) = self.kinds.iter().find(|(known, _)| *known == kind)?;
        Some(answers.get_or_init(|| {
            let mut answers = HashMap::new();
            self.visit(Some(kind), |_, key, object| _ = answers.entry(key).or_insert(object));
            answers
        }))
    }

    /// Goes through the answers in their order.
    fn visit(&self, only: Option<&Kind>, mut saw: impl FnMut(&'a Kind, &'a Key, Option<&'a Object>)) {
        let is_wanted = |kind: &Kind| only.is_none_or(|only| only == kind);
        if let Some((kind, object)) = self.subject.filter(|(kind, _)| is_wanted(kind)) {
            saw(kind, object.key(), Some(object));
        }
        for read in self.reads.iter().filter(|read| is_wanted(read.kind())) {
            match read {
                Read::Get { kind, key, object } => saw(kind, key, object.as_ref()),
                Read::Find { kind, objects, .. } => {
                    for object in objects {
                        give_way();
                        saw(kind, object.key(), Some(object));
                    }
                }
            }
        }
    }
}
