//! The status page: one document, rendered here, with its style and script inside it.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::explain::Explanation;
use super::flow;
use super::object_query::ExplainError;
use crate::observe::history::{HistorySnapshot, Tone};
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

pub struct StatusPage<'a> {
    pub members: &'a [Member],
    /// What keeps the host from being ready.
    pub obstacles: &'a [String],
    pub history: Option<&'a HistorySnapshot>,
    pub dry_run: bool,
    /// What is in the search box.
    pub object: &'a str,
    pub namespace: &'a str,
    pub answer: Option<Result<Explanation, ExplainError>>,
}

impl StatusPage<'_> {
    pub fn render(&self) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    title { "trimtab" }
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    header {
                        h1 { a href="." { "trimtab" } " " small { (env!("CARGO_PKG_VERSION")) } }
                        form role="search" action="." {
                            input name="object" value=(self.object) placeholder="kind/name"
                                aria-label="Object, as kind/name" required;
                            input name="namespace" value=(self.namespace) placeholder="namespace" aria-label="Namespace";
                            button { "Explain" }
                        }
                    }
                    p #stale .banner role="alert" hidden { "The host does not answer. This is its last state." }
                    main { (self.main()) }
                    script type="module" { (PreEscaped(SCRIPT)) }
                }
            }
        }
    }

    /// The part that the script fetches again.
    fn main(&self) -> Markup {
        html! {
            @if self.dry_run { p.banner { "Dry run: no write, Event or call is sent." } }
            @if self.history.is_none() { p.banner { "The history is off, so most counts stay at zero." } }
            @for obstacle in self.obstacles { p.banner { "Not ready: " (obstacle) } }
            @match &self.answer {
                Some(Ok(answer)) => (explanation(answer)),
                Some(Err(problem)) => p.banner { (problem) },
                None => {},
            }
            @for member in self.members {
                (flow::controller(member, self.history.unwrap_or(&HistorySnapshot::default())))
            }
        }
    }
}

fn explanation(explanation: &Explanation) -> Markup {
    let class = |tone| match tone {
        Tone::Plain => "plain",
        Tone::Good => "good",
        Tone::Held => "held",
        Tone::Bad => "bad",
    };
    html! {
        section #explanation {
            h2 { (explanation.object) }
            @for status in &explanation.controllers {
                p.standing {
                    b { (status.name) } " " (status.role)
                    @for next in &status.next { span.next { (next) } }
                }
            }
            ol.story {
                @for item in &explanation.history {
                    li class=(if item.took_us.is_some() { "reconcile" } else { "event" }) {
                        time title=(item.time) { (item.time.strftime("%T%.3f")) }
                        div {
                            b { (item.headline) } " " small { (item.aside()) }
                            ul { @for step in &item.steps { li class=(class(step.tone)) { (step.text) } } }
                        }
                    }
                }
            }
            @for note in &explanation.notes { p.note { (note) } }
        }
    }
}
