//! The status page: one document, rendered here, with its style and script inside it.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};

use super::explain::Explanation;
use super::flow;
use super::html::html;
use crate::observe::history::{History, Past, Tag};
use crate::observe::roster::Member;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// Lets the page run its own style and script, and fetch itself again.
pub static CONTENT_POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] = [STYLE, SCRIPT].map(|text| STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; connect-src 'self'; \
         img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
});

pub struct Page<'a> {
    pub members: &'a [Member],
    /// What keeps the host from being ready.
    pub obstacles: &'a [String],
    pub history: Option<(&'a History, &'a Past)>,
    pub dry_run: bool,
    /// The search box's object and namespace.
    pub question: (&'a str, &'a str),
    pub answer: Option<Result<Explanation, String>>,
}

impl Page<'_> {
    pub fn render(&self) -> String {
        let mut out = String::new();
        html!(
            out,
            r#"<!doctype html><html lang="en"><head><meta charset="utf-8"><title>trimtab</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">"#
        );
        out.extend(["<style>", STYLE, "</style></head>"]);
        html!(
            out,
            r#"<body><header><h1><a href=".">trimtab</a> <small>{}</small></h1><form role="search" action=".">
<input name="object" value="{}" placeholder="kind/name" aria-label="Object, as kind/name" required>
<input name="namespace" value="{}" placeholder="namespace" aria-label="Namespace"><button>Explain</button></form>
</header><p id="stale" class="banner" role="alert" hidden>The host does not answer. This is its last state.</p><main>"#,
            env!("CARGO_PKG_VERSION"),
            self.question.0,
            self.question.1,
        );
        if self.dry_run {
            html!(out, r#"<p class="banner">Dry run: no write, Event or call is sent.</p>"#);
        }
        if self.history.is_none() {
            html!(out, r#"<p class="banner">The history is off, so most counts stay at zero.</p>"#);
        }
        self.obstacles.iter().for_each(|obstacle| html!(out, r#"<p class="banner">Not ready: {}</p>"#, obstacle));
        match &self.answer {
            Some(Ok(explanation)) => story(&mut out, explanation),
            Some(Err(problem)) => html!(out, r#"<p class="banner">{}</p>"#, problem),
            None => {}
        }
        self.members.iter().for_each(|member| flow::controller(&mut out, member, self.history));
        out.extend(["</main><script type=\"module\">", SCRIPT, "</script></body></html>\n"]);
        out
    }
}

fn story(out: &mut String, explanation: &Explanation) {
    html!(out, r#"<section id="explanation"><h2>{}</h2>"#, explanation.object);
    for standing in &explanation.controllers {
        html!(out, r#"<p class="standing"><b>{}</b> {}"#, standing.name, standing.role);
        standing.next.iter().for_each(|next| html!(out, r#"<span class="next">{}</span>"#, next));
        html!(out, "</p>");
    }
    html!(out, r#"<ol class="story">"#);
    for episode in &explanation.history {
        let class = if episode.tag == Tag::Reconciled { "reconcile" } else { "event" };
        let (time, clock) = (episode.time, episode.time.strftime("%T%.3f"));
        html!(out, r#"<li class="{}"><time title="{}">{}</time><div>"#, class, time, clock);
        html!(out, "<b>{}</b> <small>{}</small><ul>", episode.headline, episode.aside());
        for step in &episode.steps {
            let class = match step.tag {
                _ if step.is_trouble() => "bad",
                Tag::Wrote | Tag::Kept => "good",
                Tag::Dropped | Tag::Unchanged | Tag::Uncached | Tag::Unmapped | Tag::Withheld => "held",
                _ => "plain",
            };
            html!(out, r#"<li class="{}">{}</li>"#, class, step.text);
        }
        html!(out, "</ul></div></li>");
    }
    html!(out, "</ol>");
    explanation.notes.iter().for_each(|note| html!(out, r#"<p class="note">{}</p>"#, note));
    html!(out, "</section>");
}
