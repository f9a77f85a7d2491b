//! The routes that say why: `/explain`, and the status page at `/`.

mod access;
mod explain;
mod flow;
mod object_query;
mod page;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Query, Request, State};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use http::{StatusCode, header};
use serde::Deserialize;

use self::explain::Explanation;
use self::object_query::{ExplainError, ObjectQuery};
use self::page::StatusPage;
use super::history::{History, HistorySnapshot};
use super::roster::Roster;

const USUAL_LIMIT: usize = 10;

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
    output: String,
}

impl StatusRoutes {
    pub fn into_router(self) -> Router {
        let route = |answer: fn(&Self, &StatusParams) -> Response| {
            get(move |State(routes): State<Self>, Query(params): Query<StatusParams>| async move {
                // Reading through the history takes too long for the thread of the probes.
                let answered = tokio::task::spawn_blocking(move || answer(&routes, &params)).await;
                answered.or(Err(StatusCode::INTERNAL_SERVER_ERROR))
            })
        };
        Router::new()
            .route("/", route(Self::page))
            .route("/explain", route(Self::explanation))
            .route_layer(middleware::from_fn_with_state(self.exposed, guard))
            .with_state(self)
    }

    fn explain(&self, params: &StatusParams, history: Option<&HistorySnapshot>) -> Result<Explanation, ExplainError> {
        let query = ObjectQuery::parse(&params.object, &params.namespace)?;
        explain::explain(&query, &self.roster.members(), history, params.limit.unwrap_or(USUAL_LIMIT))
    }

    fn explanation(&self, params: &StatusParams) -> Response {
        match self.explain(params, self.history.as_deref().map(History::snapshot).as_ref()) {
            Ok(explanation) if params.output == "json" => Json(explanation).into_response(),
            Ok(explanation) => explanation.to_string().into_response(),
            Err(problem) => (StatusCode::BAD_REQUEST, format!("{problem}\n")).into_response(),
        }
    }

    fn page(&self, params: &StatusParams) -> Response {
        let history = self.history.as_deref().map(History::snapshot);
        let page = StatusPage {
            members: &self.roster.members(),
            obstacles: &self.roster.obstacles(),
            history: history.as_ref(),
            dry_run: self.dry_run,
            object: &params.object,
            namespace: &params.namespace,
            answer: (!params.object.is_empty()).then(|| self.explain(params, history.as_ref())),
        };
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
