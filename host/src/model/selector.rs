//! Label and field selectors, as the API server understands them.

use std::borrow::Cow;
use std::fmt;

use super::{FieldPath, Kind, Object, limits};

/// A label selector. Its requirements are sorted, so that equal selectors compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Selector(Vec<(String, Test)>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

impl Selector {
    /// Takes what `kubectl -l` takes. The empty selector matches everything.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > limits::TEXT_BYTES {
            return Err(format!("a label selector is longer than {} bytes", limits::TEXT_BYTES));
        }
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        let parsed: Result<Vec<_>, _> = terms.map(|term| requirement(term.trim())).collect();
        let mut requirements = parsed.map_err(|cause| format!("label selector `{text}`: {cause}"))?;
        requirements.sort();
        requirements.dedup();
        Ok(Self(requirements))
    }

    /// Whether an object could carry this label.
    pub fn check_label(name: &str, value: &str) -> Result<(), String> {
        label_name(name).and_then(|_| label_value(value)).map(drop)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.matches_labels(|name| object.label(name))
    }

    pub fn matches_labels<'a>(&self, label: impl Fn(&str) -> Option<Cow<'a, str>>) -> bool {
        self.0.iter().all(|(name, test)| {
            let value = label(name);
            let among = |values: &[String]| value.as_ref().is_some_and(|value| values.iter().any(|one| one == value));
            let number = || value.as_ref().and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::In(values) => among(values),
                Test::NotIn(values) => !among(values),
                Test::Exists => value.is_some(),
                Test::Absent => value.is_none(),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }

    /// Selectors that together match the same: the first small set of values, if there is one, becomes equalities.
    pub fn alternatives(&self) -> Vec<Self> {
        let set = self.0.iter().enumerate().find_map(|(index, (_, test))| match test {
            Test::In(values) if (2..=16).contains(&values.len()) => Some((index, values)),
            _ => None,
        });
        let Some((index, values)) = set else { return vec![self.clone()] };
        let with = |value: &String| {
            let pinned = (self.0[index].0.clone(), Test::In(vec![value.clone()]));
            Self([&self.0[..index], &[pinned], &self.0[index + 1..]].concat())
        };
        values.iter().map(with).collect()
    }

    /// Whether `equalities` says all there is to say.
    pub fn is_only_equalities(&self) -> bool {
        self.equalities().count() == self.0.len()
    }

    /// The labels that must have exactly one value.
    pub fn equalities(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(name, test)| match test {
            Test::In(values) if values.len() == 1 => Some((name.as_str(), values[0].as_str())),
            _ => None,
        })
    }
}

fn requirement(term: &str) -> Result<(String, Test), String> {
    if let Some(name) = term.strip_prefix('!') {
        return Ok((label_name(name.trim())?, Test::Absent));
    }
    let (name, rest) =
        term.split_at(term.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(term.len()));
    let (name, rest) = (label_name(name)?, rest.trim());
    let number =
        |text: &str| label_value(text)?.parse().map_err(|_| format!("`{}` is not a whole number", text.trim()));
    let test = if rest.is_empty() {
        Test::Exists
    } else if let Some(value) = rest.strip_prefix("==").or_else(|| rest.strip_prefix('=')) {
        Test::In(vec![label_value(value)?])
    } else if let Some(value) = rest.strip_prefix("!=") {
        Test::NotIn(vec![label_value(value)?])
    } else if let Some(value) = rest.strip_prefix('>') {
        Test::Above(number(value)?)
    } else if let Some(value) = rest.strip_prefix('<') {
        Test::Below(number(value)?)
    } else if let Some(values) = rest.strip_prefix("notin") {
        Test::NotIn(value_set(values)?)
    } else if let Some(values) = rest.strip_prefix("in") {
        Test::In(value_set(values)?)
    } else {
        return Err(format!("expected =, !=, in or notin after `{name}`"));
    };
    Ok((name, test))
}

fn value_set(text: &str) -> Result<Vec<String>, String> {
    let inner = text.trim().strip_prefix('(').and_then(|text| text.strip_suffix(')'));
    let inner = inner.ok_or("`in` and `notin` take values in parentheses")?;
    let mut values = inner.split(',').map(label_value).collect::<Result<Vec<_>, _>>()?;
    values.sort();
    values.dedup();
    Ok(values)
}

fn is_token(text: &str, longest: usize, inner: impl Fn(char) -> bool) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest && text.starts_with(edge) && text.ends_with(edge) && text.chars().all(inner)
}

fn is_label_token(text: &str) -> bool {
    is_token(text, 63, |c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn label_name(text: &str) -> Result<String, String> {
    let is_dns = |part: &str| is_token(part, 253, |c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    let valid = match text.split_once('/') {
        Some((prefix, name)) => prefix.len() <= 253 && prefix.split('.').all(is_dns) && is_label_token(name),
        None => is_label_token(text),
    };
    if valid { Ok(text.to_owned()) } else { Err(format!("`{text}` is not a label name")) }
}

fn label_value(text: &str) -> Result<String, String> {
    let text = text.trim();
    if text.is_empty() || is_label_token(text) {
        Ok(text.to_owned())
    } else {
        Err(format!("`{text}` is not a label value"))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, test)) in self.0.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "," })?;
            match test {
                Test::In(values) if values.len() == 1 => write!(f, "{name}={}", values[0]),
                Test::NotIn(values) if values.len() == 1 => write!(f, "{name}!={}", values[0]),
                Test::In(values) => write!(f, "{name} in ({})", values.join(",")),
                Test::NotIn(values) => write!(f, "{name} notin ({})", values.join(",")),
                Test::Exists => write!(f, "{name}"),
                Test::Absent => write!(f, "!{name}"),
                Test::Above(bound) => write!(f, "{name}>{bound}"),
                Test::Below(bound) => write!(f, "{name}<{bound}"),
            }?;
        }
        Ok(())
    }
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
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut escaped = false;
        let terms = text.split(|c| {
            let splits = c == ',' && !escaped;
            escaped = c == '\\' && !escaped;
            splits
        });
        let parsed: Result<Vec<_>, _> = terms.map(str::trim).filter(|term| !term.is_empty()).map(field_test).collect();
        let mut tests = parsed.map_err(|cause| format!("field selector `{text}`: {cause}"))?;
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

fn field_test(term: &str) -> Result<FieldTest, String> {
    let (left, right) = term.split_once('=').ok_or_else(|| format!("`{term}` has no = or !="))?;
    let (path, equal, right) = match left.strip_suffix('!') {
        Some(path) => (path, false, right),
        None => (left, true, right.strip_prefix('=').unwrap_or(right)),
    };
    let mut value = String::new();
    let mut chars = right.trim().chars();
    while let Some(c) = chars.next() {
        value.push(match c {
            '\\' => chars.next().filter(|c| "\\,=".contains(*c)).ok_or("a backslash escapes only \\, a comma or =")?,
            '=' => return Err("an = in a value needs a backslash before it".into()),
            c => c,
        });
    }
    let path = path.trim();
    if !path.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        return Err(format!("`{path}` is not a field that the API server can select by"));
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
