//! One controller on the status page: from its sources, through predicates and mappers, to its queue and writes.

use std::collections::BTreeMap;

use super::explain::{next_run, scope};
use super::html::{Count, html};
use crate::controller::Controller;
use crate::manifest::{ModuleRef, Program, Section, Source};
use crate::observe::history::{Counts, Episode, History, Past, SourceCounts, Tag};
use crate::observe::roster::Member;

const MOST_TROUBLED: usize = 20;

pub fn controller(out: &mut String, member: &Member, history: Option<(&History, &Past)>) {
    let (program, manifest) = (&*member.program, &member.program.manifest);
    let counts = history.map(|(history, _)| history.counts(&manifest.name)).unwrap_or_default();
    let (class, state) = match (&member.waiting_for, &member.controller) {
        (Some(_), _) => ("bad", "not ready"),
        (None, None) => ("held", "standby"),
        (None, Some(_)) => ("good", "running"),
    };
    html!(
        out,
        r#"<section class="controller"><h2>{} <span class="state {}">{}</span></h2>"#,
        manifest.name,
        class,
        state
    );
    html!(out, r#"<div class="flow"><div class="lanes"><div class="lane titles">"#);
    html!(out, "<h3>Sources</h3><h3>Predicates</h3><h3>Mapping</h3></div>");
    for (index, source) in manifest.sources.iter().enumerate() {
        lane(out, member, source, &counts.sources.get(index).cloned().unwrap_or_default());
    }
    html!(out, "</div>");
    work(out, member, &counts);
    html!(out, "</div>");
    if let Some(controller) = &member.controller {
        troubled(out, program, controller, history.map(|(_, past)| past));
    }
    html!(out, r#"<p class="modules">"#);
    for (name, policy) in &program.policies {
        let module = match &manifest.policies[name].module {
            ModuleRef::Builtin(name) => format!("builtin:{name}"),
            ModuleRef::File(path) => path.file_name().unwrap_or_default().display().to_string(),
        };
        let (digest, short) = (&policy.digest, &policy.digest[..12]);
        html!(out, r#"<span><b>{}</b> {} <code title="sha256:{}">{}</code></span>"#, name, module, digest, short);
    }
    html!(out, "</p></section>");
}

/// A count and its word. It has its colour only above zero.
fn figure(out: &mut String, count: u64, word: &str, class: &str) {
    html!(
        out,
        r#"<span class="figure {}"><b>{}</b> {}</span>"#,
        if count > 0 { class } else { "zero" },
        Count(count),
        word
    );
}

fn lane(out: &mut String, member: &Member, source: &Source, counts: &SourceCounts) {
    let section = match source.section {
        Section::For => "for",
        Section::Watches => "watches",
        Section::Reads => "reads",
    };
    html!(out, r#"<div class="lane {}"><div class="stage"><div class="box source">"#, section);
    html!(out, r#"<h4 title="{}">{} <i>{}</i></h4>"#, source.kind, source.kind.kind, section);
    html!(out, r#"<small title="{0}">{0}</small>"#, scope(source).trim_start_matches("labelled "));
    let informers = member.wiring.iter().flat_map(|wiring| wiring.informers_of(&source.kind));
    let own = informers.filter(|informer| {
        informer.scope.labels == source.labels && informer.scope.field_selector == source.field_selector
    });
    figure(out, own.map(|informer| informer.store().objects().len() as u64).sum(), "cached", "plain");
    figure(out, counts.events, "events", "plain");
    if counts.ignored > 0 {
        figure(out, counts.ignored, "ignored", "held");
    }
    html!(out, r#"</div></div><div class="stage">"#);
    for (index, name) in source.predicates.iter().enumerate() {
        let verdicts = counts.predicates.get(index).copied().unwrap_or_default();
        html!(out, r#"<div class="box policy"><h4>{}</h4>"#, name);
        figure(out, verdicts.kept, "kept", "good");
        figure(out, verdicts.dropped, "dropped", "held");
        html!(out, "</div>");
    }
    let (class, name) = match (&source.mapper, source.section) {
        (Some(mapper), _) => ("policy", mapper.as_str()),
        (None, Section::Reads) if source.track && source.cache => ("", "keys that read it"),
        (None, Section::Reads) => ("", "wakes nothing"),
        (None, Section::Watches) if member.program.manifest.primary().is_some() => ("", "its owner"),
        (None, _) => ("", "its own key"),
    };
    html!(out, r#"</div><div class="stage"><div class="box {}"><h4>{}</h4>"#, class, name);
    if source.section != Section::Reads {
        figure(out, counts.mapped, "mapped", "plain");
    }
    let woken = (counts.readers, "woken", "plain");
    for (count, word, class) in [woken, (counts.unmapped, "unmapped", "held"), (counts.failed, "failed", "bad")] {
        if count > 0 || word == "woken" && source.section == Section::Reads {
            figure(out, count, word, class);
        }
    }
    html!(out, "</div></div></div>");
}

fn work(out: &mut String, member: &Member, counts: &Counts) {
    let manifest = &member.program.manifest;
    let stats = member.controller.as_ref().map(|controller| controller.stats()).unwrap_or_default();
    html!(out, r#"<div class="work"><div class="titles"><h3>Queue</h3><h3>Reconciler</h3><h3>Writes</h3></div>"#);
    html!(out, r#"<div class="lane"><div class="stage"><div class="box"><h4>{} workers</h4>"#, manifest.workers);
    figure(out, stats.queue.depth as u64, "waiting", "held");
    figure(out, stats.queue.running as u64, "running", "good");
    if stats.inbox > 0 {
        figure(out, stats.inbox as u64, "to filter", "held");
    }
    html!(out, r#"</div></div><div class="stage"><div class="box policy"><h4>{}</h4>"#, manifest.reconciler);
    figure(out, counts.reconciles, "reconciles", "plain");
    figure(out, counts.failed, "failed", "bad");
    if !manifest.calls.is_empty() {
        figure(out, stats.pending_calls as u64, "calls pending", "held");
    }
    html!(out, r#"</div></div><div class="stage"><div class="box">"#);
    for (kind, verbs) in &manifest.writes {
        html!(out, "<h4>{} <i>{}</i></h4>", kind.kind, Vec::from_iter(verbs.iter().map(|verb| verb.name())).join(" "));
    }
    figure(out, counts.written, "written", "good");
    figure(out, counts.suppressed, "suppressed", "plain");
    figure(out, counts.refused, "refused", "bad");
    if counts.withheld > 0 {
        figure(out, counts.withheld, "withheld", "held");
    }
    html!(out, "</div></div></div></div>");
}

fn troubled(out: &mut String, program: &Program, controller: &Controller, past: Option<&Past>) {
    let mut keys = controller.troubled();
    if keys.is_empty() {
        return;
    }
    keys.sort_by_key(|(_, waits)| std::cmp::Reverse((waits.slowed, waits.failures)));
    let more = keys.len().saturating_sub(MOST_TROUBLED);
    keys.truncate(MOST_TROUBLED);
    let mut last =
        BTreeMap::from_iter(keys.iter().map(|(key, _)| ((key.namespace().unwrap_or_default(), key.name()), None)));
    let entries = past.into_iter().flat_map(Past::entries);
    for entry in entries.filter(|entry| entry.head.tag == Tag::Reconciled && entry.controller == controller.name()) {
        last.entry((entry.head.about.namespace, entry.head.about.name)).and_modify(|last| *last = Some(entry));
    }

    let kind = program.manifest.primary().map_or("key".to_owned(), |source| {
        format!("{}.{}", source.kind.kind, source.kind.group()).trim_end_matches('.').to_owned()
    });
    html!(out, r#"<table class="troubled"><tr><th>Key</th><th>State</th><th>Cause</th><th>Next</th></tr>"#);
    for (key, waits) in &keys {
        let namespace = key.namespace().unwrap_or_default();
        let link =
            serde_urlencoded::to_string([("object", &*format!("{kind}/{}", key.name())), ("namespace", namespace)]);
        let steps = last[&(namespace, key.name())].map(|entry| Episode::of(&entry).steps).unwrap_or_default();
        let cause = steps.into_iter().rfind(|step| step.is_trouble()).map(|step| step.text).unwrap_or_default();
        let (class, state) = if waits.slowed { ("held", "looping") } else { ("bad", "failing") };
        html!(out, r#"<tr><td><a href="?{}">{}</a></td>"#, link.unwrap_or_default(), key);
        html!(out, r#"<td><span class="state {}">{}</span></td>"#, class, state);
        html!(out, "<td>{}</td><td>{}</td></tr>", cause, next_run(controller, key));
    }
    html!(out, "</table>");
    if more > 0 {
        html!(out, r#"<p class="note">and {} more keys</p>"#, Count(more as u64));
    }
}
