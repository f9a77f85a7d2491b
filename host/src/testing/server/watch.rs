//! Brings the server's changes to an informer, as a list and a watch would.

use std::sync::Arc;

use super::store::Server;
use crate::cache::{Informer, Scope};
use crate::model::{Fields, Object};

pub struct MemoryWatch {
    pub informer: Arc<Informer>,
    pub fields: Fields,
    /// The index in the server's log of the next change to bring.
    pub position: usize,
}

impl MemoryWatch {
    /// Its informer is filled.
    pub fn start(server: &Server, scope: &Scope, fields: &Fields) -> Self {
        let mut watch = Self { informer: Informer::new(scope.clone()), fields: fields.clone(), position: 0 };
        watch.list(server)();
        watch
    }

    /// Reads the server now. The result fills the informer, whose listeners may use the server.
    pub fn list(&mut self, server: &Server) -> impl FnOnce() + use<> {
        let scope = &self.informer.scope;
        let listed = server.list(&scope.kind).filter(|object| scope.matches(object));
        let listed = listed.map(|object| self.trimmed(object)).collect();
        self.position = server.log().len();
        let (informer, version) = (self.informer.clone(), server.version());
        move || informer.replace(listed, version)
    }

    /// Takes the next change that concerns this watch. The result brings it to the informer.
    pub fn next(&mut self, server: &Server) -> Option<impl FnOnce() + use<>> {
        let scope = &self.informer.scope;
        let (object, present) = loop {
            let commit = server.log().get(self.position)?;
            self.position += 1;
            if commit.kind == scope.kind
                && let Some(change) = commit.seen_through(|object| scope.matches(object))
            {
                break (self.trimmed(&commit.object), change.after().is_some());
            }
        };
        let informer = self.informer.clone();
        Some(move || if present { informer.put(object) } else { informer.remove(&object) })
    }

    fn trimmed(&self, object: &Object) -> Object {
        if self.fields == Fields::All {
            return object.clone();
        }
        Object::parse(&self.informer.scope.kind, &object.show(&Fields::All), &self.fields)
            .unwrap_or_else(|| object.clone())
    }
}
