//! Field selectors, as the API server understands them.

use std::fmt;

use super::{FieldPath, Kind, PathError};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("field selector `{text}`: {cause}")]
pub struct FieldSelectorError {
    text: String,
    cause: FieldTestError,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum FieldTestError {
    #[error("`{0}` has no = or !=")]
    NoOperator(String),
    #[error("a backslash escapes only \\, a comma or =")]
    BadEscape,
    #[error("an = in a value needs a backslash before it")]
    BareEquals,
    #[error("`{0}` is not a field that the API server can select by")]
    NotSelectable(String),
    #[error(transparent)]
    Path(#[from] PathError),
}

/// A field selector: `spec.nodeName=a,status.phase!=Failed`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FieldSelector(Vec<FieldTest>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct FieldTest {
    name: FieldPath,
    /// Where objects hold it.
    path: FieldPath,
    equal: bool,
    value: String,
}

impl FieldSelector {
    pub fn parse(text: &str) -> Result<Self, FieldSelectorError> {
        let mut escaped = false;
        let terms = text.split(|c| {
            let splits = c == ',' && !escaped;
            escaped = c == '\\' && !escaped;
            splits
        });
        let parsed: Result<Vec<_>, _> = terms.map(str::trim).filter(|term| !term.is_empty()).map(field_test).collect();
        let mut tests = parsed.map_err(|cause| FieldSelectorError { text: text.to_owned(), cause })?;
        tests.sort();
        Ok(Self(tests))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The API server selects a few built-in fields by another name than objects have for them.
    #[must_use]
    pub fn for_kind(mut self, kind: &Kind) -> Self {
        for test in &mut self.0 {
            let path = match (kind.group(), &*kind.kind, test.name.to_string().as_str()) {
                ("batch", "Job", "status.successful") => ["status", "succeeded"],
                ("", "Pod", "spec.host") => ["spec", "nodeName"],
                ("", "Event", "source") => ["source", "component"],
                _ => continue,
            };
            test.path = FieldPath(path.map(str::to_owned).into());
        }
        self
    }

    pub fn paths(&self) -> impl Iterator<Item = &FieldPath> {
        self.0.iter().map(|test| &test.path)
    }

    pub fn matches(&self, json: &str) -> bool {
        self.0.iter().all(|test| {
            let found = test.path.text_in(json);
            // The server compares typed values, in which an omitted field is false or zero.
            (found == test.value || found.is_empty() && matches!(&*test.value, "false" | "0")) == test.equal
        })
    }
}

fn field_test(term: &str) -> Result<FieldTest, FieldTestError> {
    let (left, right) = term.split_once('=').ok_or_else(|| FieldTestError::NoOperator(term.to_owned()))?;
    let (path, equal, right) = match left.strip_suffix('!') {
        Some(path) => (path, false, right),
        None => (left, true, right.strip_prefix('=').unwrap_or(right)),
    };
    let mut value = String::new();
    let mut chars = right.trim().chars();
    while let Some(c) = chars.next() {
        value.push(match c {
            '\\' => chars.next().filter(|c| "\\,=".contains(*c)).ok_or(FieldTestError::BadEscape)?,
            '=' => return Err(FieldTestError::BareEquals),
            c => c,
        });
    }
    let path = path.trim();
    if !path.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        return Err(FieldTestError::NotSelectable(path.to_owned()));
    }
    let name = FieldPath::parse(path)?;
    Ok(FieldTest { path: name.clone(), name, equal, value })
}

impl fmt::Display for FieldSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, FieldTest { name, equal, value, .. }) in self.0.iter().enumerate() {
            let value = value.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
            write!(f, "{}{name}{}{value}", if index == 0 { "" } else { "," }, if *equal { "=" } else { "!=" })?;
        }
        Ok(())
    }
}
