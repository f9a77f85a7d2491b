//! Answers searches from plain reads.
//!
//! Only a search's query and walk reach the view. Its filter, order, pages, count and sum are worked out here from
//! what those read, with no lock held. So recordings, dependencies and the check of a plan know only `get` and `find`,
//! and searches that differ only in the later steps see one state of the cluster.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::reader::CallReader;
use super::walk;
use crate::model::{
    Failure, FieldPath, Fields, Follow, Key, Kind, Object, QueryError, Search, SearchError, SearchPath, Searcher, Walk,
    limits, whole_sum,
};
use crate::scheduler::{checkpoint, give_way};

pub(super) struct Searches<'a> {
    pub reader: CallReader<'a>,
    /// By kind and document, so that a further page costs only its own length.
    results: HashMap<(Kind, String), Arc<Results>>,
    /// By kind, and the text of the start. One walk often serves a sum and a page.
    walks_down: HashMap<(Kind, String, Follow), Vec<Object>>,
}

struct Results {
    objects: Vec<Object>,
    fields: Fields,
}

impl<'a> Searches<'a> {
    pub fn new(reader: CallReader<'a>) -> Self {
        Self { reader, results: HashMap::new(), walks_down: HashMap::new() }
    }

    fn results(&mut self, kind: &Kind, document: &str) -> Result<Arc<Results>, SearchError> {
        self.reader.count_question()?;
        let question = (kind.clone(), document.to_owned());
        if let Some(results) = self.results.get(&question) {
            return Ok(results.clone());
        }
        self.reader.charge_question(document.len())?;
        let search = Search::parse(document)?;
        for SearchPath(path) in search.paths() {
            self.reader.require_needed(kind, path)?;
        }
        let mut objects = self.read(kind, &search)?;
        if let Some(filter) = &search.filter {
            objects.retain(|object| {
                give_way();
                filter.matches(object)
            });
        }
        if let Some(order) = &search.order {
            objects = order.sorted(&objects, give_way);
        }
        objects.shrink_to_fit();
        self.reader.charge(size_of_val(&*objects))?;
        let fields = match &search.fields {
            Some(paths) => Fields::identity_and(paths.iter().map(|SearchPath(path)| path)),
            None => self.reader.policy.fields_of(kind).clone(),
        };
        let results = Arc::new(Results { objects, fields });
        self.results.insert(question, results.clone());
        Ok(results)
    }

    /// What the query and the walk choose, in key order.
    fn read(&mut self, kind: &Kind, search: &Search) -> Result<Vec<Object>, SearchError> {
        let mut objects = match (&search.below, &search.above) {
            (None, None) => return self.reader.find(kind, search.query.clone()),
            (Some(start), None) => self.below(kind, start)?,
            (None, Some(start)) => walk::above(&mut self.reader, kind, start)?,
            (Some(_), Some(_)) => return Err(QueryError::TwoWalks.into()),
        };
        // The walk's reads are the dependency, and they wake the key only for a change in the policy's fields.
        let query = self.reader.parse(&[kind], &self.reader.scoped(kind, search.query.clone()))?;
        if !query.labels.is_empty() {
            self.reader.require_needed(kind, &FieldPath::metadata("labels"))?;
        }
        objects.retain(query.matcher(give_way));
        Ok(objects)
    }

    fn below(&mut self, kind: &Kind, start: &Walk) -> Result<Vec<Object>, SearchError> {
        let question = (kind.clone(), start.object.1.content().to_owned(), start.follow);
        if let Some(objects) = self.walks_down.get(&question) {
            return Ok(objects.clone());
        }
        let objects = walk::below(&mut self.reader, kind, start)?;
        self.reader.charge(size_of_val(&*objects))?;
        self.walks_down.insert(question, objects.clone());
        Ok(objects)
    }

    /// `show` gives an object's entry in the page, and that entry's size.
    fn page<T>(
        &mut self,
        kind: &Kind,
        document: &str,
        page: Range<usize>,
        show: impl Fn(&Object, &Fields) -> (T, usize),
    ) -> Result<Vec<T>, SearchError> {
        let results = self.results(kind, document)?;
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for object in results.objects.iter().skip(page.start).take(page.len()) {
            let (entry, size) = show(object, &results.fields);
            entries.push(entry);
            bytes += size;
            if bytes >= limits::PAGE_BYTES {
                break;
            }
        }
        self.reader.charge_answer(bytes)?;
        Ok(entries)
    }
}

impl Searcher for Searches<'_> {
    fn count(&mut self, kind: &Kind, search: &str) -> Result<usize, SearchError> {
        Ok(self.results(kind, search)?.objects.len())
    }

    fn sum(&mut self, kind: &Kind, search: &str, paths: Vec<String>) -> Result<f64, SearchError> {
        if paths.len() > limits::SEARCH_PARTS {
            return Err(QueryError::TooManyParts.into());
        }
        let results = self.results(kind, search)?;
        let paths =
            paths.into_iter().map(SearchPath::try_from).collect::<Result<Vec<_>, _>>().map_err(QueryError::Path)?;
        for SearchPath(path) in &paths {
            self.reader.require_needed(kind, path)?;
        }
        if let Some(sum) = whole_sum(&results.objects, &paths, give_way) {
            return Ok(sum);
        }
        let mut sum = 0.0;
        for path in paths {
            for object in &results.objects {
                checkpoint().map_err(Failure::from)?;
                for raw in path.values_in(object.content()) {
                    let not_a_number = |_| QueryError::NotANumber { path: path.0.clone(), key: object.key().clone() };
                    sum += raw.parse::<f64>().map_err(not_a_number)?;
                }
            }
        }
        Ok(sum)
    }

    fn keys(&mut self, kind: &Kind, search: &str, page: Range<usize>) -> Result<Vec<Key>, SearchError> {
        self.page(kind, search, page, |object, _| {
            let key = object.key();
            (key.clone(), key.namespace().map_or(0, str::len) + key.name().len())
        })
    }

    fn objects(&mut self, kind: &Kind, search: &str, page: Range<usize>) -> Result<Vec<String>, SearchError> {
        self.page(kind, search, page, |object, fields| {
            let json = object.show(fields);
            let size = json.len();
            (json, size)
        })
    }
}
