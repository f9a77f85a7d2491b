//! One controller on the status page: from its sources, through predicates and mappers, to its queue and writes.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::explain::{next_run, scope};
use crate::controller::{Controller, Stats};
use crate::manifest::{ModuleRef, Section, Source};
use crate::model::Key;
use crate::observe::history::{FlowCounts, HistorySnapshot, ObjectName, SourceCounts, TimelineItem, Tone};
use crate::observe::roster::Member;

const MOST_TROUBLED: usize = 20;

pub fn controller(member: &Member, history: &HistorySnapshot) -> Markup {
    let manifest = &member.program.manifest;
    let counts = history.counts(member.name());
    html! {
        section.controller {
            h2 {
                (member.name()) " "
                @match (&member.waiting_for, &member.controller) {
                    (Some(_), _) => span.state.bad { "not ready" },
                    (None, None) => span.state.held { "standby" },
                    (None, Some(_)) => span.state.good { "running" },
                }
            }
            .flow {
                .lanes {
                    .lane.titles { h3 { "Sources" } h3 { "Predicates" } h3 { "Mapping" } }
                    @for (index, source) in manifest.sources.iter().enumerate() {
                        (lane(member, source, counts.sources.get(index).unwrap_or(&SourceCounts::default())))
                    }
                }
                (work(member, &counts))
            }
            @if let Some(controller) = &member.controller { (troubled(member, controller, history)) }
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

fn module_name(module: &ModuleRef) -> String {
    match module {
        ModuleRef::Builtin(name) => format!("builtin:{name}"),
        ModuleRef::File(path) => path.file_name().unwrap_or(path.as_os_str()).display().to_string(),
    }
}

fn thousands(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", thousands(count / 1000), count % 1000) }
}

/// A count and its word. It has its colour only above zero.
fn figure(count: u64, word: &str, class: &str) -> Markup {
    let class = if count > 0 { class } else { "zero" };
    html! { span.figure.(class) { b { (thousands(count)) } " " (word) } }
}

fn figure_if_any(count: u64, word: &str, class: &str) -> Markup {
    html! { @if count > 0 { (figure(count, word, class)) } }
}

fn lane(member: &Member, source: &Source, counts: &SourceCounts) -> Markup {
    let section = match source.section {
        Section::For => "for",
        Section::Watches => "watches",
        Section::Reads => "reads",
    };
    let scope = scope(source);
    let scope = scope.trim_start_matches("labelled ");
    let informers = member.informers_of(&source.kind).iter().filter(|informer| {
        informer.scope.labels == source.labels && informer.scope.field_selector == source.field_selector
    });
    let cached = informers.map(|informer| informer.store().objects().len() as u64).sum();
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
                (figure(cached, "cached", "plain"))
                (figure(counts.events, "events", "plain"))
                (figure_if_any(counts.ignored, "ignored", "held"))
            } }
            .stage {
                @for (index, name) in source.predicates.iter().enumerate() {
                    @let verdicts = counts.predicates.get(index).copied().unwrap_or_default();
                    .box.policy {
                        h4 { (name) }
                        (figure(verdicts.kept, "kept", "good"))
                        (figure(verdicts.dropped, "dropped", "held"))
                    }
                }
            }
            .stage { .box.policy[source.mapper.is_some()] {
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
                .stage { .box {
                    h4 { (manifest.workers) " workers" }
                    (figure(queue.depth as u64, "waiting", "held"))
                    (figure(queue.running as u64, "running", "good"))
                    (figure_if_any(inbox as u64, "to filter", "held"))
                } }
                .stage { .box.policy {
                    h4 { (manifest.reconciler) }
                    (figure(counts.reconciles, "reconciles", "plain"))
                    (figure(counts.failed, "failed", "bad"))
                    @if !manifest.calls.is_empty() { (figure(pending_calls as u64, "calls pending", "held")) }
                } }
                .stage { .box {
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

fn troubled(member: &Member, controller: &Controller, history: &HistorySnapshot) -> Markup {
    let mut keys = controller.troubled();
    if keys.is_empty() {
        return html! {};
    }
    keys.sort_by_key(|(_, waits)| std::cmp::Reverse((waits.slowed, waits.failures)));
    let more = keys.len().saturating_sub(MOST_TROUBLED);
    keys.truncate(MOST_TROUBLED);

    let reconciles = history.entries().filter(|entry| entry.is_reconcile() && entry.controller == member.name());
    let last_reconciles = BTreeMap::from_iter(reconciles.map(|entry| (entry.about.without_kind(), entry)));
    let cause = |key| {
        let steps = TimelineItem::of(last_reconciles.get(&ObjectName::key(key))?).steps;
        Some(steps.into_iter().rfind(|step| step.tone == Tone::Bad)?.text)
    };
    html! {
        table.troubled {
            tr { th { "Key" } th { "State" } th { "Cause" } th { "Next" } }
            @for (key, waits) in &keys {
                tr {
                    td { a href={ "?" (search_for(member, key)) } { (key) } }
                    td { @if waits.slowed { span.state.held { "looping" } } @else { span.state.bad { "failing" } } }
                    td { @if let Some(cause) = cause(key) { (cause) } }
                    td { (next_run(controller, key)) }
                }
            }
        }
        @if more > 0 { p.note { "and " (thousands(more as u64)) " more keys" } }
    }
}

/// The query string that explains a key.
fn search_for(member: &Member, key: &Key) -> String {
    let kind = match member.program.manifest.primary() {
        Some(source) => format!("{}.{}", source.kind.kind, source.kind.group()),
        None => "key".to_owned(),
    };
    let object = format!("{}/{}", kind.trim_end_matches('.'), key.name());
    let params = [("object", &*object), ("namespace", key.namespace().unwrap_or_default())];
    serde_urlencoded::to_string(params).expect("pairs of text are a query string")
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
