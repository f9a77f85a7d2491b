//! One controller on the status page: from its sources, through predicates and mappers, to its queue and writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use maud::{Markup, html};

use super::explain::scope;
use super::health::ControllerHealth;
use super::markup::pill;
use super::shards::holders;
use crate::controller::Stats;
use crate::manifest::{ModuleRef, Section, Source};
use crate::model::Role;
use crate::observe::history::{FlowCounts, HistorySnapshot, SourceCounts};
use crate::observe::roster::{Member, Snapshot};
use crate::observe::text::{counted, thousands};

pub fn controller(
    member: &Member,
    health: &ControllerHealth,
    snapshot: &Snapshot,
    history: &HistorySnapshot,
) -> Markup {
    let manifest = &member.program.manifest;
    let counts = history.counts(member.name());
    html! {
        section.controller id={ "controller-" (member.name()) } {
            h2 { (member.name()) " " (pill(health.tone, health.state)) }
            @if let Some(problems) = health.problems() { p.pointer { a href="#problems" { (problems) } } }
            @if let Some(shards) = &member.shards { (holders(shards, snapshot)) }
            @if manifest.has_webhooks() { (webhooks(member, &counts)) }
            @if manifest.reconciler.is_some() { .flow role="group" tabindex="0" aria-label={ "The flow of " (member.name()) } {
                .lanes {
                    .lane.titles { h3 { "Sources" } h3 { "Predicates" } h3 { "Mapping" } }
                    @for (index, source) in manifest.sources.iter().enumerate() {
                        (lane(member, source, snapshot, counts.sources.get(index).unwrap_or(&SourceCounts::default())))
                    }
                }
                (work(member, &counts))
            } }
            p.modules {
                @for (name, policy) in &member.program.policies {
                    span {
                        b { (name) } " " (module_name(&manifest.policies[name].module)) " "
                        code title={ "sha256:" (policy.digest) } { (&policy.digest[..12]) }
                    }
                }
            }
        }
    }
}

/// The counts are this replica's, by role and kind.
fn webhooks(member: &Member, counts: &FlowCounts) -> Markup {
    let manifest = &member.program.manifest;
    let mut rows = BTreeMap::<(Role, &str), Vec<String>>::new();
    for rule in &manifest.admission {
        rows.entry((rule.role, &rule.kind.kind)).or_default().push(format!("{} for {}", rule.policy, rule.describe()));
    }
    for rule in &manifest.conversion {
        rows.entry((Role::Converter, &rule.kind)).or_default().push(format!("{} for {}", rule.policy, rule.kind));
    }
    html! {
        @for ((role, kind), rules) in rows {
            @let count = |result| counts.reviews.get(&(role, kind.into(), result)).copied().unwrap_or(0);
            @let results = match role {
                Role::Validator => &[("allowed", "good"), ("denied", "held")][..],
                Role::Mutator => &[("mutated", "good"), ("allowed", "plain")],
                _ => &[("converted", "good")],
            };
            p.webhook {
                b { (role.name()) } " " (rules.join("; ")) " "
                @for (result, class) in results { (figure(count(result), result, class)) " " }
                (figure(count("failed"), "failed", "bad"))
            }
        }
    }
}

pub fn module_name(module: &ModuleRef) -> String {
    match module {
        ModuleRef::Builtin(name) => format!("builtin:{name}"),
        ModuleRef::File(path) => path.file_name().unwrap_or(path.as_os_str()).display().to_string(),
        ModuleRef::Oci(reference) => reference.file().unwrap_or(reference.repository()).to_owned(),
    }
}

/// A count and its word. It has its colour only above zero.
pub fn figure(count: u64, word: &str, class: &str) -> Markup {
    let class = if count > 0 { class } else { "zero" };
    html! { span.figure.(class) { b { (thousands(count)) } " " (word) } }
}

pub fn figure_if_any(count: u64, word: &str, class: &str) -> Markup {
    html! { @if count > 0 { (figure(count, word, class)) } }
}

fn figure_of(count: u64, one: &str, many: &str, class: &str) -> Markup {
    figure(count, if count == 1 { one } else { many }, class)
}

/// How many objects the source has, or why no number would be true.
fn cached(member: &Member, source: &Source, snapshot: &Snapshot) -> Markup {
    let informers = Vec::from_iter(member.informers_of(&source.kind).iter().filter(|informer| {
        let scope = &informer.scope;
        (&scope.labels, &scope.field_selector) == (&source.labels, &source.field_selector)
            && source.covers_namespace(scope.namespace.as_deref())
    }));
    let watches = snapshot.watches.iter().map(|(_, watch)| watch);
    let mut watches = watches.filter(|watch| informers.iter().any(|informer| Arc::ptr_eq(informer, &watch.informer)));
    let count = informers.iter().map(|informer| informer.store().objects().len() as u64).sum();
    html! {
        @if !source.cache {
            span.figure.zero { "read live" }
        } @else if member.wiring.is_none() {
            span.figure.held { "not listed yet" }
        } @else if watches.any(|watch| watch.health().problem.is_some()) {
            span.figure.bad { "state unknown" } " " (figure(count, "last known", "plain"))
        } @else if snapshot.missing.contains(&source.kind) {
            span.figure.held { "not installed" }
        } @else {
            (figure(count, "cached", "plain"))
        }
    }
}

fn lane(member: &Member, source: &Source, snapshot: &Snapshot, counts: &SourceCounts) -> Markup {
    let section = match source.section {
        Section::For => "for",
        Section::Watches => "watches",
        Section::Reads => "reads",
    };
    let scope = scope(source);
    let scope = scope.trim_start_matches("labelled ");
    let mapping = match (&source.mapper, source.section) {
        (Some(mapper), _) => mapper.as_str(),
        (None, Section::Reads) if source.track && source.cache => "keys that read it",
        (None, Section::Reads) => "wakes nothing",
        (None, Section::Watches) if member.program.manifest.primary().is_some() => "its owner",
        (None, _) => "its own key",
    };
    html! {
        .lane.(section) {
            .stage { .box.source {
                h4 title=(source.kind) { (source.kind.kind) " " i { (section) } }
                small title=(scope) { (scope) }
                (cached(member, source, snapshot))
                (figure_of(counts.events, "event", "events", "plain"))
                (figure_if_any(counts.ignored, "ignored", "held"))
            } }
            .stage {
                @for (index, name) in source.predicates.iter().enumerate() {
                    @let verdicts = counts.predicates.get(index).copied().unwrap_or_default();
                    .box.policy data-stage="predicate" {
                        h4 { (name) }
                        (figure(verdicts.kept, "kept", "good"))
                        (figure(verdicts.dropped, "dropped", "held"))
                    }
                }
            }
            .stage { .box.policy[source.mapper.is_some()] data-stage="mapping" {
                h4 { (mapping) }
                @if source.section == Section::Reads {
                    (figure(counts.readers, "woken", "plain"))
                } @else {
                    (figure(counts.mapped, "mapped", "plain"))
                    (figure_if_any(counts.readers, "woken", "plain"))
                }
                (figure_if_any(counts.unmapped, "unmapped", "held"))
                (figure_if_any(counts.failed, "failed", "bad"))
            } }
        }
    }
}

fn work(member: &Member, counts: &FlowCounts) -> Markup {
    let manifest = &member.program.manifest;
    let Stats { queue, inbox, pending_calls, .. } = member.stats();
    html! {
        .work {
            .titles { h3 { "Queue" } h3 { "Reconciler" } h3 { "Writes" } }
            .lane {
                .stage { .box data-stage="queue" {
                    h4 { (counted(manifest.workers, "worker", "workers")) }
                    (figure(queue.depth as u64, "waiting", "held"))
                    (figure(queue.running as u64, "running", "good"))
                    (figure_if_any(inbox as u64, "to filter", "held"))
                } }
                .stage { .box.policy data-stage="reconciler" {
                    h4 { (member.program.reconciler().name) }
                    (figure_of(counts.reconciles, "reconcile", "reconciles", "plain"))
                    (figure(counts.failed, "failed", "bad"))
                    @if !manifest.calls.is_empty() { (figure_of(pending_calls as u64, "call pending", "calls pending", "held")) }
                } }
                .stage { .box data-stage="writes" {
                    @for (kind, verbs) in &manifest.writes {
                        h4 { (kind.kind) " " i { (Vec::from_iter(verbs.iter().map(|verb| verb.name())).join(" ")) } }
                    }
                    (figure(counts.written, "written", "good"))
                    (figure(counts.suppressed, "suppressed", "plain"))
                    (figure(counts.refused, "refused", "bad"))
                    (figure_if_any(counts.withheld, "withheld", "held"))
                } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_sets_thousands_apart_and_its_words_stay_text() {
        let markup = figure(1_002_030, "<b>&", "\"><i>").into_string();
        assert_eq!(markup, r#"<span class="figure &quot;&gt;&lt;i&gt;"><b>1,002,030</b> &lt;b&gt;&amp;</span>"#);
    }
}
