//! The top of the status page: how the host fares, and then all that is wrong.

use jiff::Timestamp;
use maud::{Markup, html};

use super::health::{Concern, ControllerHealth, Health, TroubledKey};
use super::leader::Election;
use super::markup::{MOST_ROWS, View, class, pill, time};
use crate::observe::history::Tone;
use crate::observe::roster::Snapshot;
use crate::observe::text::{counted, span};

pub fn overview(health: &Health, snapshot: &Snapshot) -> Markup {
    html! {
        section #summary class={ "is-" (class(health.tone)) } {
            .headline {
                h2 class=(class(health.tone)) {
                    @if health.tone == Tone::Bad { a href="#problems" { (health.headline) } } @else { (health.headline) }
                }
                p.note {
                    @if snapshot.leading == Some(true) { "This host leads. " }
                    "As of " (time(Timestamp::now(), "%F %T"))
                }
            }
            ul.roster {
                @for ControllerHealth { name, tone, state, .. } in &health.controllers {
                    @let part = if *tone == Tone::Bad || snapshot.member(name).is_none() { "problems" } else { "controller" };
                    li data-key=(name) { a href={ "#" (part) "-" (name) } { (name) " " (pill(*tone, state)) } }
                }
            }
            @if let Some(election) = Election::of(snapshot).filter(|election| !election.leading) {
                (standby(&election, snapshot.has_shards()))
            }
        }
    }
}

fn standby(election: &Election, has_shards: bool) -> Markup {
    html! {
        p #leader {
            @if has_shards {
                "This host does not lead: it reconciles only its own shards, and does not know which other keys fail. "
            } @else {
                "This host is a standby: it reconciles nothing, and does not know which keys fail. "
            }
            @if let Some(identity) = &election.identity {
                "The leader is " b { (identity) }
                @if let Some(pod) = &election.pod { ", in Pod " (pod) }
                @if let Some(authority) = election.authority() { ", and listens on " code { (authority) } }
                ". " code { "trimtab explain" } " finds it from here."
                @if let Some(command) = election.port_forward() { " To see its page, run " code.command { (command) } }
            }
        }
    }
}

pub fn problems(health: &Health, view: &View) -> Markup {
    let troubled = Vec::from_iter(health.controllers.iter().filter(|controller| controller.problems().is_some()));
    html! {
        @if !health.concerns.is_empty() || !troubled.is_empty() {
            section #problems aria-label="Problems" {
                @if !health.concerns.is_empty() { div #host { h2 { "This host" } (concerns(&health.concerns, view)) } }
                @for controller in troubled {
                    @let keys = &controller.keys;
                    div id={ "problems-" (controller.name) } {
                        h2 { (controller.name) " " small { (Vec::from_iter(keys.totals()).join(", ")) } }
                        (concerns(&controller.concerns, view))
                        @if !keys.shown.is_empty() {
                            table.troubled {
                                thead { tr { th { "Key" } th { "State" } th { "Cause" } th { "Next" } } }
                                tbody { @for key in &keys.shown { (row(key)) } }
                            }
                        }
                        (more(keys.count() - keys.shown.len(), "more key", "more keys", view))
                    }
                }
            }
        }
    }
}

fn concerns(concerns: &[Concern], view: &View) -> Markup {
    html! {
        ul.concerns {
            @for concern in concerns.iter().take(view.rows) {
                li data-key=(concern.label) {
                    (pill(concern.tone, concern.label)) " "
                    div {
                        @if let Some(place) = &concern.place { code.place { (place) } " " }
                        span.cause { (concern.cause) }
                        @if let Some(effect) = &concern.effect { " " small { (effect) } }
                    }
                }
            }
        }
        (more(concerns.len().saturating_sub(view.rows), "more problem", "more problems", view))
    }
}

fn row(troubled: &TroubledKey) -> Markup {
    html! {
        tr data-key=(troubled.key) {
            td { a href=(View::of(&troubled.address).link()) { (troubled.key) } }
            td { (pill(Tone::Bad, troubled.label())) }
            td.cause { (troubled.trouble.cause) }
            td { (troubled.next) " " small { "in trouble for " (span(troubled.lasted)) } }
        }
    }
}

pub fn more(count: usize, one: &str, many: &str, view: &View) -> Markup {
    html! {
        @if count > 0 {
            p.note.more {
                "And " (counted(count, one, many)) ". "
                @if view.rows < MOST_ROWS {
                    a href=(View { rows: (view.rows * 10).min(MOST_ROWS), ..view.clone() }.link()) { "Show more" }
                }
            }
        }
    }
}
