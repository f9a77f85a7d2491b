//! The means of seeing why: their flags, observers and routes.

mod access;
mod explain;
mod flow;
mod html;
mod page;
mod subject;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use axum::extract::{ConnectInfo, Query, Request, State};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use http::{StatusCode, header};
use serde::Deserialize;

use self::explain::Explanation;
use self::page::Page;
use self::subject::Subject;
use super::roster::Roster;
use crate::controller::Observer;
use crate::observe::dry_run::Preview;
use crate::observe::history::{History, Past};
use crate::observe::recording::Recorder;

const USUAL_LIMIT: usize = 10;

#[derive(clap::Args)]
#[group(id = "insight")]
pub struct Options {
    /// The memory for the history behind `explain` and the status page; 0 turns it off
    #[arg(long, default_value = "4Mi", value_name = "SIZE", value_parser = size)]
    history_size: u64,
    /// Serve the status page and explanations to every peer, not only to loopback ones
    #[arg(long)]
    expose_status: bool,
    /// The form of a dry run's plans; JSON is one plan a line
    #[arg(short, long, value_parser = ["text", "json"], value_name = "FORMAT", requires = "dry_run")]
    output: Option<String>,
    /// Store every decision in this directory, for `trimtab replay`
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// The most that the recording may take; its oldest records make room
    #[arg(long, default_value = "256Mi", value_name = "SIZE", value_parser = record_size, requires = "record")]
    record_size: u64,
    /// Record Secrets' data too, so that every decision can be replayed; guard the recording as you do them
    #[arg(long, requires = "record")]
    record_secrets: bool,
}

fn size(text: &str) -> Result<u64, String> {
    crate::manifest::parse_bytes(text.trim_end_matches('B'))
        .ok_or_else(|| "expected a size such as 4Mi or 1Gi".to_owned())
}

fn record_size(text: &str) -> Result<u64, String> {
    Some(size(text)?).filter(|bytes| *bytes > 0).ok_or_else(|| "must be more than 0".to_owned())
}

pub struct Insight {
    observers: Vec<Arc<dyn Observer>>,
    sight: Arc<Sight>,
    exposed: bool,
}

/// What the routes answer from.
struct Sight {
    roster: Arc<Roster>,
    history: Option<Arc<History>>,
    dry_run: bool,
}

impl Insight {
    pub fn new(options: &Options, dry_run: bool, roster: &Arc<Roster>) -> anyhow::Result<Self> {
        let history =
            (options.history_size > 0).then(|| Arc::new(History::new(options.history_size as usize, dry_run)));
        let mut observers = Vec::<Arc<dyn Observer>>::new();
        if let Some(history) = &history {
            observers.push(history.clone());
        }
        if dry_run {
            observers.push(Arc::new(Preview::new(options.output.as_deref() == Some("json"))));
        }
        if let Some(directory) = &options.record {
            let recorder = Recorder::new(directory, options.record_size, options.record_secrets);
            observers.push(Arc::new(recorder.with_context(|| format!("cannot record in {}", directory.display()))?));
        }
        let sight = Arc::new(Sight { roster: roster.clone(), history, dry_run });
        Ok(Self { observers, sight, exposed: options.expose_status })
    }

    /// For every controller.
    pub fn observers(&self) -> Vec<Arc<dyn Observer>> {
        self.observers.clone()
    }

    pub fn routes(&self) -> Router {
        let route = |answer: fn(&Sight, &Question) -> Response| {
            get(move |State(sight): State<Arc<Sight>>, Query(question): Query<Question>| async move {
                // Reading through the history takes too long for the threads that serve the watches.
                let answered = tokio::task::spawn_blocking(move || answer(&sight, &question)).await;
                answered.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
            })
        };
        Router::new()
            .route("/", route(Sight::page))
            .route("/explain", route(Sight::explanation))
            .route_layer(middleware::from_fn_with_state(self.exposed, guard))
            .with_state(self.sight.clone())
    }
}

async fn guard(State(exposed): State<bool>, peer: ConnectInfo<SocketAddr>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).map(|host| host.to_str().unwrap_or_default());
    if !exposed && !access::is_local(peer.ip(), host) {
        let why = "only loopback peers are answered here: use `kubectl port-forward` and localhost, \
                   or run the host with --expose-status\n";
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    let headers = [
        (header::CONTENT_SECURITY_POLICY, page::CONTENT_POLICY.as_str()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, next.run(request).await).into_response()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Question {
    object: String,
    namespace: String,
    limit: Option<usize>,
    output: String,
}

impl Sight {
    fn explain(&self, question: &Question, past: Option<&Past>) -> Result<Explanation, String> {
        let subject = Subject::parse(&question.object, &question.namespace)?;
        explain::explain(&subject, &self.roster.members(), past, question.limit.unwrap_or(USUAL_LIMIT))
    }

    fn explanation(&self, question: &Question) -> Response {
        match self.explain(question, self.history.as_deref().map(History::past).as_ref()) {
            Ok(explanation) if question.output == "json" => Json(explanation).into_response(),
            Ok(explanation) => explanation.to_string().into_response(),
            Err(problem) => (StatusCode::BAD_REQUEST, problem + "\n").into_response(),
        }
    }

    fn page(&self, question: &Question) -> Response {
        let past = self.history.as_deref().map(History::past);
        let page = Page {
            members: &self.roster.members(),
            obstacles: &self.roster.obstacles(),
            history: self.history.as_deref().zip(past.as_ref()),
            dry_run: self.dry_run,
            question: (&question.object, &question.namespace),
            answer: (!question.object.is_empty()).then(|| self.explain(question, past.as_ref())),
        };
        Html(page.render()).into_response()
    }
}
