//! Questions about many objects, which the host answers itself or in pages.

use crate::json::{list, quoted, write_string};
use crate::{Context, Filter, Follow, Key, Kind, Object, Query, Result};

/// Pages double from the first size to the last, so that taking a few results is cheap and taking all is too.
const FIRST_PAGE: u32 = 16;
const LARGEST_PAGE: u32 = 1024;

/// A question about objects that may be too many or too large to hold. It needs a host with interface 1.1.
///
/// The [`Query`], the name, the owner's kind and the walk decide what the host reads. It reads that once in a call, so
/// all pages, counts and sums of it agree, whatever their filters. Each object read is a dependency, and may be a
/// plan's target. Every path must be among the fields that the policy [needs](crate::Needs).
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let set = |name: &str, size: u32| Object::new(STATEFUL_SET, format!("shop/{name}")).with("spec.replicas", size);
/// let cx = Context::fake([&set("db-1", 3), &set("db-2", 5), &set("db-old-1", 9)]);
///
/// let shards = cx.search(STATEFUL_SET, Query::all().namespace("shop")).numbered("db-");
/// assert_eq!((shards.count()?, shards.sum(["spec.replicas"])?), (2, 8.0));
/// assert_eq!(shards.descending(["spec.replicas"]).objects()?.next().unwrap().name(), "db-2");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Search<'a> {
    cx: &'a Context,
    kind: Kind,
    query: Query,
    /// The prefix, and whether digits alone follow it.
    name: Option<(String, bool)>,
    owner_kind: Option<Kind>,
    filters: Vec<Filter>,
    /// Members of the document, as JSON.
    walk: Option<String>,
    order: Option<String>,
    fields: Option<String>,
}

impl Context {
    /// Starts a [`Search`] among the objects that match. Nothing is read until it is asked for a result.
    pub fn search(&self, kind: Kind, query: Query) -> Search<'_> {
        let (name, owner_kind, filters, walk, order, fields) = Default::default();
        Search { cx: self, kind, query, name, owner_kind, filters, walk, order, fields }
    }
}

impl<'a> Search<'a> {
    /// Only names that start with `prefix`.
    pub fn name_prefix(self, prefix: impl Into<String>) -> Self {
        Self { name: Some((prefix.into(), false)), ..self }
    }

    /// Only names that are `prefix` and then digits: `data-db-` finds `data-db-17` and not `data-db-internal-0`.
    pub fn numbered(self, prefix: impl Into<String>) -> Self {
        Self { name: Some((prefix.into(), true)), ..self }
    }

    /// Only objects with an owner of a kind of this name, in whichever group.
    pub fn owner_kind(self, kind: Kind) -> Self {
        Self { owner_kind: Some(kind), ..self }
    }

    /// Only objects that a chain of owner references leads up from to `owner`. Unlike [`Context::descendants`], the
    /// chain may pass through the kind that is searched. It passes through every cached kind that the manifest lists
    /// for the namespace, so a policy that names its fields asks for [`owner_chains`](crate::Needs::owner_chains).
    pub fn below(self, owner: &Object, follow: Follow) -> Self {
        Self { walk: Some(walk("below", owner, "[]", follow)), ..self }
    }

    /// Only objects that a chain of owner references leads up to from `object`, which need not exist any more.
    pub fn above(self, object: &Object, follow: Follow) -> Self {
        let owners = Some(object.in_metadata("ownerReferences")).filter(|owners| !owners.is_empty());
        Self { walk: Some(walk("above", object, owners.unwrap_or("[]"), follow)), ..self }
    }

    /// Only objects that pass. Filters add up.
    pub fn filter(mut self, filter: Filter) -> Self {
        self.filters.push(filter);
        self
    }

    /// Sorts by the greatest value at these paths: none first, then numbers, then text. Ties, and a search with no
    /// order, go by namespace and then name.
    pub fn ascending(self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { order: Some(format!(r#""order":{{"paths":{}}}"#, texts(paths))), ..self }
    }

    /// The opposite of [`ascending`](Self::ascending), but ties go the same way.
    pub fn descending(self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { order: Some(format!(r#""order":{{"paths":{},"descending":true}}"#, texts(paths))), ..self }
    }

    /// Hands over only these fields and the identity of each object.
    pub fn fields(self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { fields: Some(format!(r#""fields":{}"#, texts(paths))), ..self }
    }

    /// How many objects it finds. Here and below, the error describes a malformed search.
    pub fn count(&self) -> Result<usize> {
        Ok(self.cx.backend.count(self.kind, &self.document())? as usize)
    }

    /// The sum of all values at these paths, each of which must be a number. Whole numbers are exact up to 2⁵³.
    pub fn sum(&self, paths: impl IntoIterator<Item = impl Into<String>>) -> Result<f64> {
        self.cx.backend.sum(self.kind, &self.document(), &Vec::from_iter(paths.into_iter().map(Into::into)))
    }

    /// The keys alone.
    pub fn keys(&self) -> Result<Pages<'a, Key>> {
        let (cx, kind, document) = (self.cx, self.kind, self.document());
        // So few keys never fill a page, so fewer than that are all, and need no count.
        let first = cx.backend.keys(kind, &document, 0, FIRST_PAGE)?;
        let next = first.len() as u32;
        let count = if next < FIRST_PAGE { next } else { cx.backend.count(kind, &document)? };
        let fetch: Fetch<Key> = |pages, limit| pages.cx.backend.keys(pages.kind, &pages.document, pages.next, limit);
        Ok(Pages { cx, kind, document, fetch, page: first.into_iter(), next, count, limit: 2 * FIRST_PAGE })
    }

    /// The objects.
    pub fn objects(&self) -> Result<Pages<'a, Object>> {
        let (cx, kind, document) = (self.cx, self.kind, self.document());
        let count = cx.backend.count(kind, &document)?;
        let fetch: Fetch<Object> =
            |pages, limit| pages.cx.backend.objects(pages.kind, &pages.document, pages.next, limit);
        Ok(Pages { cx, kind, document, fetch, page: Vec::new().into_iter(), next: 0, count, limit: FIRST_PAGE })
    }

    fn document(&self) -> String {
        let Query { namespace, labels, owner_uid, fields } = &self.query;
        let fields = list(fields.iter().map(|(path, value)| list([quoted(path), quoted(value)])));
        let mut document = String::with_capacity(128 + self.walk.as_ref().map_or(0, String::len));
        document.extend([r#"{"query":{"fields":"#, &fields]);
        let terms = [
            ("namespace", namespace.as_deref()),
            ("labels", labels.as_deref()),
            ("ownerUid", owner_uid.as_deref()),
            ("ownerKind", self.owner_kind.map(Kind::name)),
            ("namePrefix", self.name.as_ref().map(|(prefix, _)| prefix.as_str())),
        ];
        for (name, term) in terms {
            if let Some(term) = term {
                document.extend([",\"", name, "\":", &quoted(term)]);
            }
        }
        if let Some((_, true)) = self.name {
            document.push_str(r#","numbered":true"#);
        }
        document.push('}');
        if !self.filters.is_empty() {
            document.extend([r#","filter":"#, &Filter::all(self.filters.clone()).json]);
        }
        for member in [&self.walk, &self.order, &self.fields].into_iter().flatten() {
            document.extend([",", member]);
        }
        document + "}"
    }
}

fn texts(texts: impl IntoIterator<Item = impl Into<String>>) -> String {
    list(texts.into_iter().map(|text| quoted(&text.into())))
}

fn walk(direction: &str, start: &Object, owners: &str, follow: Follow) -> String {
    let mut json = String::with_capacity(256 + owners.len());
    json.extend(["\"", direction, r#"":{"object":{"#]);
    for (before, text) in [
        (r#""apiVersion":"#, Some(start.kind().api_version())),
        (r#","kind":"#, Some(start.kind().name())),
        (r#","metadata":{"namespace":"#, start.namespace()),
        (r#","name":"#, Some(start.name())),
        (r#","uid":"#, Some(start.uid())),
    ] {
        json.push_str(before);
        match text {
            Some(text) => write_string(&mut json, text),
            None => json.push_str("null"),
        }
    }
    let follow = if follow == Follow::All { "all" } else { "controller" };
    json.extend([r#","ownerReferences":"#, owners, r#"}},"follow":""#, follow, r#""}"#]);
    json
}

type Fetch<T> = fn(&Pages<'_, T>, u32) -> Result<Vec<T>>;

/// The results of a [`Search`]. It holds one page at a time, and never fetches those that it is told to skip.
pub struct Pages<'a, T> {
    cx: &'a Context,
    kind: Kind,
    document: String,
    fetch: Fetch<T>,
    page: std::vec::IntoIter<T>,
    /// The position that follows `page`.
    next: u32,
    count: u32,
    limit: u32,
}

impl<T> Iterator for Pages<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        if self.page.len() == 0 && self.next < self.count {
            let page = (self.fetch)(self, self.limit).expect("the host has counted this search, so it is well formed");
            self.next += page.len() as u32;
            self.limit = LARGEST_PAGE.min(2 * self.limit);
            self.page = page.into_iter();
        }
        self.page.next()
    }

    fn nth(&mut self, n: usize) -> Option<T> {
        let Some(unfetched) = n.checked_sub(self.page.len()) else { return self.page.nth(n) };
        self.page = Vec::new().into_iter();
        self.next += unfetched.min((self.count - self.next) as usize) as u32;
        self.next()
    }

    fn last(mut self) -> Option<T> {
        self.nth(self.len().checked_sub(1)?)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.page.len() + (self.count - self.next) as usize;
        (left, Some(left))
    }
}

impl<T> ExactSizeIterator for Pages<'_, T> {}
