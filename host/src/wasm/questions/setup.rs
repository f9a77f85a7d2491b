//! What the walks need to know of a policy's manifest.

use crate::model::{Kind, scan};

#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// Each with the namespaces that it is bound to. None means all.
    pub(super) readable: Vec<(Kind, Vec<String>)>,
    pub(super) uncached: Vec<Kind>,
}

impl Setup {
    /// From the document that `configure` is given, which the host wrote.
    pub fn of(context: &str) -> Self {
        let items = |parent, name| scan::items(scan::at(parent, &[name]).unwrap_or_default());
        let kind = |entry| {
            let text = |name| scan::string_at(entry, &[name]).unwrap_or_default();
            Kind::new(&text("apiVersion"), &text("kind"))
        };
        let namespaces = |entry| items(entry, "namespaces").filter_map(scan::string).map(String::from).collect();
        Self {
            readable: items(context, "readable").map(|entry| (kind(entry), namespaces(entry))).collect(),
            uncached: items(context, "uncached").map(kind).collect(),
        }
    }
}
