//! Questions about the objects of one kind.

use std::fmt::Display;

use crate::Object;

/// What [`Context::find`](crate::Context::find) looks for. All that is given must match.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let app = Object::new(DEPLOYMENT, "shop/web");
/// let pod = |key: &str, node: &str| Object::new(POD, key).with_label("app", "web").with("spec.nodeName", node);
/// let cx = Context::fake([&pod("shop/a", "one"), &pod("shop/b", "two"), &pod("blog/c", "one")]);
///
/// let found = cx.find(POD, Query::beside(&app).labels("app in (web, api)").field("spec.nodeName", "one"))?;
/// assert_eq!(found.iter().map(Object::name).collect::<Vec<_>>(), ["a"]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Query {
    pub(crate) namespace: Option<String>,
    pub(crate) labels: Option<String>,
    pub(crate) owner_uid: Option<String>,
    pub(crate) fields: Vec<(String, String)>,
}

impl Query {
    /// Every object, in every namespace that the manifest grants.
    pub fn all() -> Self {
        Self::default()
    }

    /// The objects in the namespace of `object`; all of them if it is cluster-scoped.
    pub fn beside(object: &Object) -> Self {
        Self { namespace: object.namespace().map(Into::into), ..Self::all() }
    }

    /// The objects that name `owner` in any owner reference.
    pub fn owned_by(owner: &Object) -> Self {
        Self::beside(owner).owner_uid(owner.uid())
    }

    /// Only in this namespace.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Only with this UID among the owner references.
    pub fn owner_uid(self, uid: impl Into<String>) -> Self {
        Self { owner_uid: Some(uid.into()), ..self }
    }

    /// Only with these labels: a [`Selector`](crate::Selector), or text as `kubectl -l` takes it. Selectors add up.
    pub fn labels(self, selector: impl Display) -> Self {
        let mut terms: Vec<String> = self.labels.into_iter().chain([selector.to_string()]).collect();
        terms.retain(|term| !term.trim().is_empty());
        Self { labels: Some(terms.join(",")), ..self }
    }

    /// Only with this value at a path that the policy is handed. `""` matches an absent field.
    pub fn field(mut self, path: impl Into<String>, value: impl Display) -> Self {
        self.fields.push((path.into(), value.to_string()));
        self
    }
}
