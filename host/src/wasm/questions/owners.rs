//! The questions about owners, children and finalizers.

use std::cell::Cell;

use trimtab_logic::children::{self, Change, Parent};
use trimtab_logic::finalizer::{self, Cleanup};
use trimtab_logic::owner::{Follow, Owned};
use trimtab_logic::{Object, walk};

use super::arguments::Arguments;
use super::context::{Answer, Context, Stop, document};
use super::draft::Draft;
use super::object::{Document, check_kind};
use crate::model::{self, Action, Failure, Key, Kind, Propagation, QueryText};
use crate::scheduler;
use crate::wasm::v1::short;

impl<'a> walk::Reader for Context<'a> {
    type Object = Document<'a>;
    type Error = Stop;

    fn get(&self, kind: &Kind, namespace: Option<&str>, name: &str) -> Result<Option<Document<'a>>, Stop> {
        scheduler::checkpoint().map_err(Failure::from)?;
        let found = self.host().get(kind, &Key::new(namespace, short(name, "a name")?))?;
        Ok(found.map(|text| Document::read(text.into(), self.parser)).transpose()?)
    }

    fn find_naming(&self, kind: &Kind, owner: &Document<'a>) -> Result<Vec<Document<'a>>, Stop> {
        scheduler::checkpoint().map_err(Failure::from)?;
        let (namespace, owner_uid) = (owner.namespace().map(str::to_owned), Some(owner.uid().to_owned()));
        let found = self.host().find(kind, &QueryText { namespace, owner_uid, ..QueryText::default() })?;
        found.map_err(Stop::Told)?.into_iter().map(|text| Ok(Document::read(text.into(), self.parser)?)).collect()
    }

    fn readable_beside(&self, object: &Document<'a>) -> impl Iterator<Item = Kind> {
        // A walk asks this for each reference, also for those that lead to no read.
        scheduler::give_way();
        let namespace = object.namespace();
        let near = self.setup.readable.iter().filter(move |(_, bound)| walk::allows(bound, namespace));
        near.map(|(kind, _)| kind.clone())
    }

    fn is_cached(&self, kind: &Kind) -> bool {
        !self.setup.uncached.contains(kind)
    }
}

impl<'a> Parent for Context<'a> {
    fn released(&self) -> Result<bool, Stop> {
        Ok(self.host().released()?)
    }

    fn own(&self, child: Document<'a>, owner: &Document<'a>) -> Result<Document<'a>, Stop> {
        Ok(Document::read(child.json_when(&Owned::by(owner, &child)).into(), self.parser)?)
    }
}

fn walk_from(mut arguments: Arguments<'_>) -> Result<(Document<'_>, Kind, Follow), Failure> {
    let (start, kind) = (arguments.object()?, arguments.kind()?);
    let follow = match arguments.parse("a choice of references")? {
        model::Follow::Controller => Follow::Controller,
        model::Follow::All => Follow::All,
    };
    arguments.end()?;
    Ok((start, kind, follow))
}

fn texts(objects: Vec<Document<'_>>) -> Vec<String> {
    objects.into_iter().map(Document::into_json).collect()
}

pub fn ancestors<'a>(cx: &Context<'a>, arguments: Arguments<'a>) -> Answer {
    let (object, kind, follow) = walk_from(arguments)?;
    walk::ancestors(cx, &object, &kind, follow).map(texts)
}

pub fn descendants<'a>(cx: &Context<'a>, arguments: Arguments<'a>) -> Answer {
    let (owner, kind, follow) = walk_from(arguments)?;
    walk::descendants(cx, &owner, &kind, follow).map(texts)
}

pub fn dependents<'a>(cx: &Context<'a>, mut arguments: Arguments<'a>) -> Answer {
    let (owner, kind) = (arguments.object()?, arguments.kind()?);
    arguments.end()?;
    walk::dependents(cx, &owner, &kind, Follow::Controller).map(texts)
}

pub fn owned(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let (owner, mut documents) = (arguments.owner()?, Vec::new());
    for child in arguments.objects()? {
        let owned = Owned::by(&owner, &child);
        if !owned.is_left_out {
            let text = child.json_when(&owned);
            cx.parser.reserve(text.len())?;
            documents.push(text);
        }
    }
    Ok(documents)
}

pub fn children<'a>(cx: &Context<'a>, mut arguments: Arguments<'a>) -> Answer {
    let owner = arguments.owner()?;
    let kinds = arguments.checked("a list of kinds", |kinds: &Vec<Kind>| kinds.iter().try_for_each(check_kind))?;
    let mut actions = Vec::new();
    children::converge(cx, &owner, kinds, arguments.objects()?, |change| {
        actions.push(match change {
            Change::Apply(child) => [r#"{"apply":{"object":"#, child.json(), r#","force":true}}"#].concat(),
            Change::Delete(child) => document(&Action::Delete {
                target: child.target,
                propagation: Propagation::Background,
                grace_seconds: None,
                if_unchanged: false,
            }),
        });
    })?;
    Ok(actions)
}

/// Goes through the life cycle with empty plans, to see which of them is asked for.
pub fn finalizer_stage(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let (object, name) = (arguments.object()?, arguments.name("a finalizer's name")?);
    arguments.end()?;
    let stage = Cell::new("none");
    let enter = |name| {
        stage.set(name);
        Draft::default()
    };
    let cleanup = || Ok(Cleanup::Pending(enter("cleanup")));
    finalizer::guard(&object, &name, || cx.released(), || Ok(enter("live")), cleanup)?;
    cx.documents([stage.get()])
}

pub fn finalizer_plan(cx: &Context<'_>, mut arguments: Arguments<'_>) -> Answer {
    let (object, name) = (arguments.object()?, arguments.name("a finalizer's name")?);
    let (is_done, plan) = (arguments.parse("a boolean")?, Cell::new(arguments.plan()?));
    let cleanup = || Ok(if is_done { Cleanup::Done(plan.take()) } else { Cleanup::Pending(plan.take()) });
    Ok(finalizer::guard(&object, &name, || cx.released(), || Ok(plan.take()), cleanup)?.into_documents())
}
