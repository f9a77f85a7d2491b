//! Brings the server's changes to a feed, as a list and a watch would.

use std::sync::Arc;

use super::Server;
use crate::cache::{Feed, Scope};
use crate::model::{Change, Fields, Kind, Object};

/// One change of the server's state.
#[derive(Clone, Debug)]
pub struct Commit {
    pub kind: Kind,
    pub before: Option<Object>,
    /// The new state, or the last one. It has the version of this change.
    pub object: Object,
    pub gone: bool,
}

impl Commit {
    pub fn after(&self) -> Option<&Object> {
        (!self.gone).then_some(&self.object)
    }

    /// The change as a watch tells it, to which leaving its selector is a deletion.
    pub fn seen_through(&self, selects: impl Fn(&Object) -> bool) -> Option<Change> {
        Change::between(self.before.clone().filter(&selects), self.after().cloned().filter(&selects)).next()
    }
}

pub struct Watch {
    pub feed: Arc<Feed>,
    pub fields: Fields,
    /// The index in the server's log of the next change to bring.
    pub position: usize,
}

impl Watch {
    /// Its feed is filled.
    pub fn start(server: &Server, scope: &Scope, fields: &Fields) -> Self {
        let mut watch = Self { feed: Feed::new(scope.clone()), fields: fields.clone(), position: 0 };
        watch.list(server)();
        watch
    }

    /// Reads the server now. The result fills the feed, whose listeners may use the server.
    pub fn list(&mut self, server: &Server) -> impl FnOnce() + use<> {
        let scope = &self.feed.scope;
        let listed = server.list(&scope.kind).filter(|object| scope.matches(object));
        let listed = listed.map(|object| self.trimmed(object)).collect();
        self.position = server.log().len();
        let (feed, version) = (self.feed.clone(), server.version());
        move || feed.replace(listed, version)
    }

    /// Takes the next change that concerns this watch. The result brings it to the feed.
    pub fn next(&mut self, server: &Server) -> Option<impl FnOnce() + use<>> {
        let scope = &self.feed.scope;
        let (object, present) = loop {
            let commit = server.log().get(self.position)?;
            self.position += 1;
            if commit.kind == scope.kind
                && let Some(change) = commit.seen_through(|object| scope.matches(object))
            {
                break (self.trimmed(&commit.object), change.after().is_some());
            }
        };
        let feed = self.feed.clone();
        Some(move || if present { feed.put(object) } else { feed.remove(&object) })
    }

    fn trimmed(&self, object: &Object) -> Object {
        let trim = || Object::parse(&self.feed.scope.kind, &object.show(&Fields::All), &self.fields);
        (self.fields != Fields::All).then(trim).flatten().unwrap_or_else(|| object.clone())
    }
}
