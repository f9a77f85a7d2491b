//! The cluster as both sides of a trial see it.
//!
//! A question that the live policy asked gets the answer that it got. Any other is answered from the cache, but with
//! each object that the live policy saw or wrote as it was then. So a candidate is not told apart by coming second.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::contenders::Contender;
use crate::cache::IndexUser;
use crate::controller::shared::Shared;
use crate::controller::view::CacheView;
use crate::controller::wiring::Wiring;
use crate::decide::{Decision, Input, Read, View};
use crate::model::{Failure, FailureKind, Fields, Key, Kind, KindInfo, Object, Query, Target, limits};

/// Lasts over the repeats of one trial.
pub struct TrialView {
    shared: Arc<Shared>,
    /// It has no reader, so nothing that is read through it wakes a key.
    pub cache: CacheView,
    index_user: IndexUser,
    /// The first state that was known of each object.
    known: HashMap<Kind, HashMap<Key, Option<Object>>>,
    live_gets: HashSet<Target>,
    live_finds: HashMap<(Kind, Query), Vec<Object>>,
    /// Of this call. Those that are known count against its limit too.
    uncached: HashSet<Target>,
}

impl TrialView {
    pub fn new(shared: &Arc<Shared>, wiring: &Arc<Wiring>, index_user: IndexUser) -> Self {
        let (known, live_gets, live_finds, uncached) = Default::default();
        let cache = CacheView::new(shared, wiring.clone(), None);
        Self { shared: shared.clone(), cache, index_user, known, live_gets, live_finds, uncached }
    }

    /// Takes in what the live policy was told, and what its plan has overwritten.
    pub fn repeat(&mut self, live: &Decision, overwritten: &[(Target, Option<Object>)]) {
        if let Input::Reconcile { key, object: Some((kind, object)), .. } = &live.input {
            self.live_gets.insert(Target::new(kind, key));
            self.know(kind, key, Some(object));
        }
        // A search may have found another state than a `get` did, and each question must get its own answer.
        for read in &live.reads {
            if let Read::Get { kind, key, object } = read {
                self.live_gets.insert(Target::new(kind, key));
                self.know(kind, key, object.as_ref());
            }
        }
        for read in &live.reads {
            if let Read::Find { kind, query, objects } = read {
                for object in objects {
                    self.know(kind, object.key(), Some(object));
                }
                if let Ok(query) = Query::parse(query) {
                    self.live_finds.entry((kind.clone(), query)).or_insert_with(|| objects.clone());
                }
            }
        }
        for (target, before) in overwritten {
            self.know(&target.kind, &target.key, before.as_ref());
        }
        self.cache = CacheView::new(&self.shared, self.cache.wiring.clone(), None);
    }

    fn know(&mut self, kind: &Kind, key: &Key, object: Option<&Object>) {
        self.known.entry(kind.clone()).or_default().entry(key.clone()).or_insert_with(|| object.cloned());
    }

    pub fn begin_call(&mut self) {
        self.uncached.clear();
    }

    fn is_uncached(&self, kind: &Kind, key: &Key, object: Option<&Object>) -> bool {
        let wiring = &self.cache.wiring;
        let mut sources = wiring.program.manifest.sources_of(kind);
        sources.any(|source| !source.cache && source.covers_namespace(key.namespace()))
            && object.is_none_or(|object| wiring.reads_live(kind, object))
    }

    fn find_now(&self, kind: &Kind, query: &Query) -> Result<Vec<Object>, Failure> {
        let wiring = &self.cache.wiring;
        wiring.require_served(kind, query.namespace.as_deref())?;
        let search = self.shared.state().own_writes.search(kind, query);
        Ok(search.run(wiring.informers_of(kind), query, self.index_user))
    }

    /// Whether the live policy asked this too.
    pub fn is_repeated(&self, read: &Read) -> bool {
        match read {
            Read::Get { kind, key, .. } => self.live_gets.contains(&Target::new(kind, key)),
            Read::Find { kind, query, .. } => {
                Query::parse(query).is_ok_and(|query| self.live_finds.contains_key(&(kind.clone(), query)))
            }
        }
    }

    /// Has the key tried again once something changes that only the candidate looked at, since the live policy will
    /// not run for that. Returns whether something has already.
    pub fn follow(&self, contender: &Contender, decision: &Decision) -> bool {
        let Input::Reconcile { key: reader, object, .. } = &decision.input else { return false };
        let (wiring, candidate) = (&self.cache.wiring, contender.code());
        let subject =
            object.clone().map(|(kind, object)| Read::Get { kind, key: reader.clone(), object: Some(object) });
        contender.docket.lock().reads.forget(reader);
        for read in subject.iter().chain(&decision.reads) {
            let fields = candidate.fields_of(read.kind());
            if self.is_repeated(read) && wiring.program.reconciler().fields_of(read.kind()).covers(fields) {
                continue;
            }
            // The dependency comes first, so that a change is either seen here or heard of later.
            let now = match read {
                Read::Get { kind, key, object } if self.is_uncached(kind, key, object.as_ref()) => continue,
                Read::Get { kind, key, .. } => {
                    contender.docket.lock().reads.add_get(reader, kind, key);
                    Vec::from_iter(self.shared.state().get(kind, key))
                }
                Read::Find { kind, query, .. } => {
                    let Ok(query) = Query::parse(query) else { continue };
                    contender.docket.lock().reads.add_find(reader, &[kind], &query);
                    let Ok(now) = self.find_now(kind, &query) else { continue };
                    now
                }
            };
            if !is_alike(&now, read.objects(), fields) {
                return true;
            }
        }
        false
    }
}

fn is_alike(ours: &[Object], theirs: &[Object], fields: &Fields) -> bool {
    // One state may be held both whole, as a reply, and cut down, as the cache has it.
    let is_same = |(a, b): (&Object, &Object)| a.same_version(b) || !a.differs(b, fields);
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(is_same)
}

impl View for TrialView {
    fn kind_info(&self, kind: &Kind) -> KindInfo {
        self.cache.kind_info(kind)
    }

    fn get(&mut self, kind: &Kind, key: &Key) -> Result<Option<Object>, Failure> {
        let object = match self.known.get(kind).and_then(|known| known.get(key)) {
            Some(object) => object.clone(),
            None => self.cache.get(kind, key)?,
        };
        self.know(kind, key, object.as_ref());
        if self.is_uncached(kind, key, object.as_ref()) {
            self.uncached.insert(Target::new(kind, key));
        }
        if self.uncached.len() > limits::UNCACHED_READS_PER_CALL {
            let message =
                format!("more than {} reads of uncached objects in one call", limits::UNCACHED_READS_PER_CALL);
            return Err(Failure::new(FailureKind::ReadLimit, message));
        }
        Ok(object)
    }

    fn find(&mut self, kind: &Kind, query: &Query) -> Result<Vec<Object>, Failure> {
        if let Some(objects) = self.live_finds.get(&(kind.clone(), query.clone())) {
            return Ok(objects.clone());
        }
        let mut objects = self.find_now(kind, query)?;
        if let Some(known) = self.known.get(kind) {
            let is_found = |object: &&Object| query.matches(object) && !self.cache.wiring.reads_live(kind, object);
            objects.retain(|object| !known.contains_key(object.key()));
            objects.extend(known.values().flatten().filter(is_found).cloned());
            objects.sort_by(|a, b| a.key().cmp(b.key()));
        }
        Ok(objects)
    }
}
