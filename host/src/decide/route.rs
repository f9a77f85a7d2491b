//! From an event, through its source's predicates and mapper, to keys.

use std::sync::Arc;

use super::session::{decide_on, event};
use super::{Answer, Decision, Input, Moment, View};
use crate::manifest::{LoadedPolicy, Program, Section, Source};
use crate::model::{Change, Event, Failure, Key, Kind, KindInfo, Object, Verdict, scan};

/// Whether an event may still be dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Screening {
    Screen,
    Pass,
}

#[derive(Clone, Debug)]
pub struct Route {
    /// Each predicate that was asked, then the mapper. A predicate that failed kept the event.
    pub decisions: Vec<Decision>,
    pub end: RouteEnd,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RouteEnd {
    /// Dropped without asking: no field that this policy needs has changed.
    Unchanged {
        policy: Arc<str>,
    },
    Dropped {
        policy: Arc<str>,
        reason: String,
    },
    /// Sorted, and not empty.
    Keys(Vec<Key>),
    /// Why it maps to no key.
    Unmapped(String),
    /// The mapper failed.
    Failed(Failure),
}

pub fn route(
    program: &Program,
    source: &Source,
    change: &Change,
    screening: Screening,
    moment: &mut dyn FnMut() -> Moment,
    view: &mut dyn View,
) -> Route {
    let mut router = Router { program, source, change, moment, view, decisions: Vec::new(), cut: None };
    let dropped = if screening == Screening::Screen { router.screen() } else { None };
    let end = dropped.unwrap_or_else(|| router.map());
    Route { decisions: router.decisions, end }
}

struct Router<'a> {
    program: &'a Program,
    source: &'a Source,
    change: &'a Change,
    moment: &'a mut dyn FnMut() -> Moment,
    view: &'a mut dyn View,
    decisions: Vec<Decision>,
    /// The last cut that was made to compare the two states. The same policy is often asked next, and then maps too.
    cut: Option<(&'a LoadedPolicy, Event)>,
}

impl<'a> Router<'a> {
    fn ask(&mut self, policy: &LoadedPolicy, input: Input) -> Result<Answer, Failure> {
        let shown = self.cut.as_ref().filter(|(of, _)| std::ptr::eq(*of, policy)).map(|(_, event)| event);
        let decision = decide_on(&self.program.manifest.sources, policy, input, shown, (self.moment)(), self.view);
        let answer = decision.answer.clone();
        self.decisions.push(decision);
        answer
    }

    fn notices(&mut self, policy: &'a LoadedPolicy) -> bool {
        let fields = policy.fields_of(&self.source.kind);
        // A new version alone is no change, although such a policy is handed it.
        if fields.has_version() || !matches!(self.change, Change::Updated(..)) {
            return self.change.touches(fields);
        }
        let (_, shown) = self.cut.insert((policy, event(policy, &self.source.kind, self.change)));
        shown.before != shown.after
    }

    fn screen(&mut self) -> Option<RouteEnd> {
        let Self { program, source, change, .. } = *self;
        for predicate in source.predicates.iter().map(|name| &program.policies[name]) {
            if !self.notices(predicate) {
                return Some(RouteEnd::Unchanged { policy: predicate.name.clone() });
            }
            let input = Input::Filter { kind: source.kind.clone(), change: change.clone() };
            if let Ok(Answer::Verdict(Verdict::Drop(reason))) = self.ask(predicate, input) {
                return Some(RouteEnd::Dropped { policy: predicate.name.clone(), reason });
            }
        }
        // What a predicate chose to keep is kept. Otherwise it must matter to the reconciler, or to where it goes.
        let mapper = source.mapper.as_ref().map(|name| &program.policies[name]);
        let controller = |object: Option<&'_ Object>| object.and_then(Object::controller).map(str::to_owned);
        let matters = !source.predicates.is_empty()
            || self.notices(program.reconciler())
            || mapper.map_or_else(|| controller(change.before()) != controller(change.after()), |it| self.notices(it));
        if matters {
            return None;
        }
        Some(RouteEnd::Unchanged { policy: mapper.unwrap_or(program.reconciler()).name.clone() })
    }

    fn map(&mut self) -> RouteEnd {
        let Self { program, source, change, .. } = *self;
        let primary = program.manifest.primary();
        let mut keys = match (&source.mapper, primary) {
            (Some(mapper), _) => {
                match self
                    .ask(&program.policies[mapper], Input::Keys { kind: source.kind.clone(), change: change.clone() })
                {
                    Ok(Answer::Keys(keys)) if !keys.is_empty() => keys,
                    Ok(_) => return RouteEnd::Unmapped(format!("mapper {mapper} returned no key")),
                    Err(failure) => return RouteEnd::Failed(failure),
                }
            }
            (None, Some(primary)) if source.section != Section::For => {
                let sides = [change.after(), change.before()].into_iter().flatten();
                let (owners, misses): (Vec<_>, Vec<_>) =
                    sides.map(|side| controlling_owner(side, primary)).partition(Result::is_ok);
                if let (true, Some(Err(why))) = (owners.is_empty(), misses.into_iter().next()) {
                    return RouteEnd::Unmapped(why.to_string());
                }
                owners.into_iter().flatten().collect()
            }
            (None, _) => vec![change.object().key().clone()],
        };
        if let Some(primary) = primary {
            let first = keys[0].clone();
            keep_keys_of(primary, self.view.kind_info(&primary.kind), &mut keys);
            if keys.is_empty() {
                return RouteEnd::Unmapped(format!("{first:?} can name no {} of this controller", primary.kind.kind));
            }
        }
        keys.sort();
        keys.dedup();
        RouteEnd::Keys(keys)
    }
}

/// Scopes the keys as the `for` kind has them, and drops those that can name none of its objects.
pub fn keep_keys_of(primary: &Source, kind_info: KindInfo, keys: &mut Vec<Key>) {
    keys.retain_mut(|key| {
        *key = kind_info.scoped(key);
        key.is_address()
            && key.namespace().is_some() == kind_info.namespaced
            && primary.covers_namespace(key.namespace())
    });
}

/// Why an object's controlling owner is no key.
#[derive(Debug, thiserror::Error)]
pub enum NoOwner {
    #[error("it has no controlling owner")]
    Uncontrolled,
    #[error("its controller is a {} of {}, not of {}", found.kind, found.api_version, wanted.api_version)]
    OtherGroup { found: Kind, wanted: Kind },
    #[error("its controller is a {}, not a {}", found.kind, wanted.kind)]
    OtherKind { found: Kind, wanted: Kind },
}

pub fn controlling_owner(object: &Object, primary: &Source) -> Result<Key, NoOwner> {
    let owner = object.controller().ok_or(NoOwner::Uncontrolled)?;
    let [api_version, kind, name] =
        ["apiVersion", "kind", "name"].map(|field| scan::string_at(owner, &[field]).unwrap_or_default());
    if primary.kind.is_named_by(&api_version, &kind) {
        return Ok(Key::new(object.key().namespace(), &name));
    }
    let (found, wanted) = (Kind::new(&api_version, &kind), primary.kind.clone());
    Err(if found.kind == wanted.kind {
        NoOwner::OtherGroup { found, wanted }
    } else {
        NoOwner::OtherKind { found, wanted }
    })
}
