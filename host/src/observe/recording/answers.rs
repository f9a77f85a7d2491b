//! A record's reads, as the view that a policy is replayed against.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::format::{Controller, Question, Record};
use super::read;
use crate::decide::View;
use crate::model::{Failure, FailureKind, Key, Kind, KindInfo, Object, Query, QueryText, Target};
use crate::observe::history::terms;

/// What one decision was told.
#[derive(Default)]
pub struct Told {
    gets: HashMap<Target, Option<Object>>,
    finds: HashMap<(Kind, Query), Vec<Object>>,
}

impl Told {
    pub fn of(record: &Record) -> Result<Vec<Self>, String> {
        let mut all = Vec::new();
        for decision in &record.decisions {
            let mut told = Self::default();
            for one in &decision.reads {
                let kind = Kind::new(&one.api_version, &one.kind);
                let objects: Vec<_> =
                    one.objects.iter().map(|json| read::object(&kind, json)).collect::<Result<_, _>>()?;
                match &one.question {
                    Question::Get(key) => drop(told.gets.insert(Target::new(&kind, key), objects.first().cloned())),
                    Question::Find(text) => {
                        // What was found answers a get too. What was not found may exist all the same.
                        for object in &objects {
                            told.gets.entry(Target::new(&kind, object.key())).or_insert_with(|| Some(object.clone()));
                        }
                        told.finds.extend(Query::parse(text).map(|query| ((kind, query), objects)));
                    }
                }
            }
            all.push(told);
        }
        Ok(all)
    }
}

#[derive(Clone, Copy)]
pub struct Answers<'a> {
    pub controller: &'a Controller,
    pub told: &'a [Told],
    /// The decision whose answers go first, since the cache may have changed between two.
    pub current: &'a AtomicUsize,
}

impl Answers<'_> {
    fn look_up<T>(&self, find: impl Fn(&Told) -> Option<T>, asked: impl Fn() -> String) -> Result<T, Failure> {
        let found = self.told.get(self.current.load(Ordering::Relaxed)).into_iter().chain(self.told).find_map(find);
        found.ok_or_else(|| {
            Failure::new(FailureKind::Unanswered, format!("it reads {}, which was never recorded", asked()))
        })
    }
}

impl View for Answers<'_> {
    /// Of an unknown kind no namespace is required, so that every read of it gets here and none passes for absent.
    fn kind_info(&self, kind: &Kind) -> KindInfo {
        match self.controller.sources.iter().find(|source| source.is_of(kind)) {
            Some(source) => KindInfo { namespaced: source.namespaced, status_subresource: source.status_subresource },
            None => KindInfo { namespaced: false, ..KindInfo::default() },
        }
    }

    fn get(&mut self, kind: &Kind, key: &Key) -> Result<Option<Object>, Failure> {
        let target = Target::new(kind, key);
        self.look_up(|told| told.gets.get(&target).cloned(), || target.to_string())
    }

    fn find(&mut self, kind: &Kind, query: &Query) -> Result<Vec<Object>, Failure> {
        let question = (kind.clone(), query.clone());
        #[allow(clippy::needless_update)] // SHIM
        let text = || QueryText {
            namespace: query.namespace.clone(),
            labels: (!query.labels.is_empty()).then(|| query.labels.to_string()),
            owner_uid: query.owner_uid.clone(),
            fields: query.fields.iter().map(|(path, value)| (path.to_string(), value.clone())).collect(),
            ..QueryText::default()
        };
        self.look_up(|told| told.finds.get(&question).cloned(), || format!("every {}{}", kind.kind, terms(&text())))
    }
}

/// For checking a plan against grants, which looks at each object that is applied, read or not.
pub struct Lenient<'a> {
    pub answers: Answers<'a>,
    pub has_guessed: bool,
}

impl View for Lenient<'_> {
    fn kind_info(&self, kind: &Kind) -> KindInfo {
        let is_known = self.answers.controller.sources.iter().any(|source| source.is_of(kind));
        let namespaced = crate::manifest::kinds::is_namespaced(kind).unwrap_or(true);
        if is_known { self.answers.kind_info(kind) } else { KindInfo { namespaced, ..KindInfo::default() } }
    }

    fn get(&mut self, kind: &Kind, key: &Key) -> Result<Option<Object>, Failure> {
        Ok(self.answers.get(kind, key).inspect_err(|_| self.has_guessed = true).unwrap_or_default())
    }

    fn find(&mut self, kind: &Kind, query: &Query) -> Result<Vec<Object>, Failure> {
        self.answers.find(kind, query)
    }
}
