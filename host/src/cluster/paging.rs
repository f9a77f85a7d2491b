//! The requests of a list that comes in pages.

use kube::core::params::ListParams;

use super::api::{HttpRequest, accept_metadata};
use super::discovery::ServedResource;
use crate::cache::Scope;
use crate::model::ApiError;

pub(super) const PAGE_SIZE: u32 = 500;

/// It never names a `resourceVersion`, so a list has every write that was finished when it was asked for.
pub(super) struct Pager {
    /// `None` asks for the whole list in one reply.
    limit: Option<u32>,
    token: Option<String>,
}

impl Pager {
    pub fn with_limit(limit: u32) -> Self {
        Self { limit: Some(limit), token: None }
    }

    pub fn request(
        &self,
        resource: &ServedResource,
        scope: &Scope,
        only_metadata: bool,
    ) -> Result<HttpRequest, ApiError> {
        let params = ListParams {
            label_selector: parameter(&scope.labels),
            field_selector: parameter(&scope.field_selector),
            limit: self.limit,
            continue_token: self.token.clone(),
            ..ListParams::default()
        };
        let request = resource.requests(scope.namespace.as_deref()).list(&params)?;
        Ok(if only_metadata { accept_metadata(request, "PartialObjectMetadataList") } else { request })
    }

    pub fn turn(&mut self, token: String) {
        self.token = Some(token);
    }

    /// Returns the error, unless it says that the snapshot behind the pages has expired. The next one might before
    /// its last page too, so the list then starts over in one piece.
    pub fn start_over(&mut self, error: ApiError) -> Result<(), ApiError> {
        if error.code() != Some(410) || self.token.is_none() {
            return Err(error);
        }
        *self = Self { limit: None, token: None };
        Ok(())
    }
}

/// An empty selector is left out of the query.
pub(super) fn parameter(selector: &impl ToString) -> Option<String> {
    Some(selector.to_string()).filter(|text| !text.is_empty())
}
