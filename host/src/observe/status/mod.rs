//! The routes that say why: `/explain`, and the status page at `/`.

mod access;
mod candidate_notes;
mod candidates;
mod explain;
mod flow;
mod health;
mod leader;
mod markup;
mod object_query;
mod page;
mod presence;
mod shards;
mod subject;
mod summary;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Query, Request, State};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use http::{StatusCode, header};
use serde::Deserialize;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

pub use self::access::is_local;
use self::explain::{Explainer, Explanation};
pub use self::leader::Election;
use self::markup::{MOST_ROWS, USUAL_LIMIT, USUAL_ROWS, View};
use self::object_query::ExplainError;
use self::page::StatusPage;
pub use self::shards::Informant;
use super::history::History;
use super::roster::Roster;

/// Further questions wait, so that viewers take neither the processor nor the threads that look up names.
const MOST_AT_ONCE: usize = 2;

#[derive(Clone)]
pub struct StatusRoutes {
    pub roster: Arc<Roster>,
    pub history: Option<Arc<History>>,
    pub dry_run: bool,
    /// To peers other than loopback ones.
    pub exposed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StatusParams {
    object: String,
    namespace: String,
    limit: Option<usize>,
    rows: Option<usize>,
    output: String,
}

impl StatusRoutes {
    /// To be called on the controllers' runtime, where live reads then run.
    pub fn into_router(self) -> Router {
        let (work, turns) = (Handle::current(), Arc::new(Semaphore::new(MOST_AT_ONCE)));
        let route = |answer: fn(&Self, StatusParams, &Handle) -> Response| {
            let (work, turns) = (work.clone(), turns.clone());
            get(move |State(routes): State<Self>, Query(params): Query<StatusParams>| async move {
                let turn = turns.acquire_owned().await;
                // Not on the thread of the probes and the Lease. The turn ends before a slow client reads the answer.
                let answered = tokio::task::spawn_blocking(move || {
                    let _turn = turn;
                    answer(&routes, params, &work)
                });
                answered.await.or(Err(StatusCode::INTERNAL_SERVER_ERROR))
            })
        };
        Router::new()
            .route("/", route(Self::page))
            .route("/explain", route(Self::explanation))
            .route_layer(middleware::from_fn_with_state(self.exposed, guard))
            .with_state(self)
    }

    fn explanation(&self, params: StatusParams, work: &Handle) -> Response {
        let (snapshot, history) = (self.roster.snapshot(), self.history.as_deref().map(History::snapshot));
        let explainer = Explainer { snapshot: &snapshot, history: history.as_ref(), work };
        let answer = explainer.explain(&params.object, &params.namespace, params.limit.unwrap_or(USUAL_LIMIT));
        let informants = answer.as_ref().map(|answer| answer.informants.clone()).unwrap_or_default();
        let mut response = match answer.map(Explanation::with_hints) {
            Ok(explanation) if params.output == "json" => Json(explanation).into_response(),
            Ok(explanation) => explanation.to_string().into_response(),
            Err(problem) => (StatusCode::BAD_REQUEST, format!("{problem}\n")).into_response(),
        };
        if let Some(election) = Election::of(&snapshot) {
            election.add_to(response.headers_mut());
        }
        Informant::add_all(&informants, &snapshot, response.headers_mut());
        response
    }

    fn page(&self, params: StatusParams, work: &Handle) -> Response {
        let (snapshot, history) = (self.roster.snapshot(), self.history.as_deref().map(History::snapshot));
        let explainer = Explainer { snapshot: &snapshot, history: history.as_ref(), work };
        let (limit, rows) =
            (params.limit.unwrap_or(USUAL_LIMIT), params.rows.unwrap_or(USUAL_ROWS).clamp(1, MOST_ROWS));
        let mut view = View { object: params.object, namespace: params.namespace, limit, rows };
        let mut answer = (!view.object.is_empty()).then(|| explainer.explain(&view.object, &view.namespace, limit));
        if matches!(answer, Some(Err(ExplainError::TwoNamespaces(..)))) {
            // The namespace's field still holds that of the last search.
            view.namespace.clear();
            answer = Some(explainer.explain(&view.object, "", limit));
        }
        let page = StatusPage { snapshot: &snapshot, history: history.as_ref(), dry_run: self.dry_run, view, answer };
        Html(page.render().into_string()).into_response()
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
