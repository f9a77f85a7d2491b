//! Label selectors.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use crate::{Error, Object, Result};

/// A label selector: parsed from text as `kubectl -l` takes it, or deserialised from `matchLabels` and
/// `matchExpressions`. The empty one matches everything.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let web = Object::new(DEPLOYMENT, "shop/web").with("spec.selector", json!({
///     "matchLabels": {"app": "web"},
///     "matchExpressions": [{"key": "track", "operator": "NotIn", "values": ["canary", "test"]}],
/// }));
/// let selector: Selector = web.field("spec.selector")?;
///
/// assert_eq!(selector.to_string(), "app=web,track notin (canary,test)");
/// assert_eq!(selector, "app = web, track notin (canary, test)".parse()?);
/// assert!(selector.matches(&Object::new(POD, "shop/web-0").with_label("app", "web")));
/// assert!(Selector::from_labels([("app", "web,tier=db")]).is_err());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Selector {
    /// Requires each of these labels, as a Service's `selector` does. A malformed name or value is an error.
    pub fn from_labels(labels: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Result<Self> {
        let each =
            labels.into_iter().map(|(key, value)| Requirement::new(key.as_ref(), Operator::In, &[value.as_ref()]));
        each.map(Requirement::checked).collect::<Result<_>>().map(Self)
    }

    /// Whether it requires nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the object's labels satisfy it.
    pub fn matches(&self, object: &Object) -> bool {
        self.0.iter().all(|requirement| requirement.holds(object.label(&requirement.key)))
    }
}

impl Requirement {
    fn new(key: &str, operator: Operator, values: &[&str]) -> Self {
        Self { key: key.into(), operator, values: values.iter().map(|value| (*value).into()).collect() }
    }

    fn parse(term: &str) -> Result<Self> {
        if let Some(key) = term.strip_prefix('!') {
            return Self::new(key.trim(), Operator::DoesNotExist, &[]).checked();
        }
        let end = term.find(|c: char| c.is_whitespace() || matches!(c, '=' | '!' | '<' | '>' | '('));
        let Some((key, test)) = end.map(|end| term.split_at(end)) else {
            return Self::new(term, Operator::Exists, &[]).checked();
        };
        use Operator::{Gt, In, Lt, NotIn};
        let signs = [("==", In), ("=", In), ("!=", NotIn), (">", Gt), ("<", Lt), ("in", In), ("notin", NotIn)];
        let parsed = signs.into_iter().find_map(|(sign, operator)| {
            let operand = test.trim().strip_prefix(sign)?.trim();
            if !sign.ends_with("in") {
                return Some(Self::new(key, operator, &[operand]));
            }
            let values: Vec<_> = operand.strip_prefix('(')?.strip_suffix(')')?.split(',').map(str::trim).collect();
            Some(Self::new(key, operator, &values))
        });
        parsed.ok_or_else(|| Error::new(format_args!("expected =, !=, in (…) or notin (…) after `{key}`")))?.checked()
    }

    fn checked(self) -> Result<Self> {
        let (prefix, name) = self.key.split_once('/').unwrap_or(("none", &self.key));
        let is_domain = prefix.len() <= 253
            && prefix.split('.').all(|part| is_word(part, b"-") && !part.bytes().any(|byte| byte.is_ascii_uppercase()));
        let is_label = |text: &str| text.len() <= 63 && is_word(text, b"-_.");
        if !is_domain || !is_label(name) {
            return Err(Error::new(format_args!("`{}` is not a label name", self.key)));
        }
        if let Some(value) = self.values.iter().find(|value| !value.is_empty() && !is_label(value)) {
            return Err(Error::new(format_args!("`{value}` is not a label value")));
        }
        let (fits, wanted) = match self.operator {
            Operator::In | Operator::NotIn => (!self.values.is_empty(), "at least one value"),
            Operator::Exists | Operator::DoesNotExist => (self.values.is_empty(), "no values"),
            Operator::Gt | Operator::Lt => (self.values.len() == 1 && self.bound().is_some(), "one whole number"),
        };
        if fits { Ok(self) } else { Err(Error::new(format_args!("the test of `{}` takes {wanted}", self.key))) }
    }

    fn bound(&self) -> Option<i64> {
        self.values.first()?.parse().ok()
    }

    fn holds(&self, label: Option<&str>) -> bool {
        let listed = self.values.iter().any(|value| Some(value.as_str()) == label);
        let order = || Some(label?.parse::<i64>().ok()?.cmp(&self.bound()?));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
        }
    }
}

/// Letters and digits, with `marks` allowed between them.
fn is_word(text: &str, marks: &[u8]) -> bool {
    let bytes = text.as_bytes();
    [bytes.first(), bytes.last()].iter().all(|edge| edge.is_some_and(u8::is_ascii_alphanumeric))
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(byte))
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut requirements = Vec::new();
        let mut rest = Some(text).filter(|text| !text.trim().is_empty());
        while let Some(terms) = rest {
            // A comma inside parentheses separates values.
            let from = match terms.find([',', '(']) {
                Some(at) if terms[at..].starts_with('(') => terms.find(')').unwrap_or(terms.len()),
                _ => 0,
            };
            let end = terms[from..].find(',').map(|comma| from + comma);
            let requirement = Requirement::parse(terms[..end.unwrap_or(terms.len())].trim());
            requirements.push(requirement.map_err(|error| error.context(format_args!("label selector `{text}`")))?);
            rest = end.map(|end| &terms[end + 1..]);
        }
        Ok(Self(requirements))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.0.iter().map(|Requirement { key, operator, values }| {
            let (single, values) = (values.len() == 1, values.join(","));
            match operator {
                Operator::In if single => format!("{key}={values}"),
                Operator::In => format!("{key} in ({values})"),
                Operator::NotIn => format!("{key} notin ({values})"),
                Operator::Exists => key.clone(),
                Operator::DoesNotExist => format!("!{key}"),
                Operator::Gt => format!("{key}>{values}"),
                Operator::Lt => format!("{key}<{values}"),
            }
        });
        f.write_str(&terms.collect::<Vec<_>>().join(","))
    }
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A plain map of labels must not pass for the selector that matches everything.
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct LabelSelector {
            match_labels: Option<BTreeMap<String, String>>,
            match_expressions: Option<Vec<Requirement>>,
        }
        let stated = LabelSelector::deserialize(deserializer)?;
        let labels =
            stated.match_labels.iter().flatten().map(|(key, value)| Requirement::new(key, Operator::In, &[value]));
        let all = labels.chain(stated.match_expressions.into_iter().flatten()).map(Requirement::checked);
        all.collect::<Result<_>>().map(Self).map_err(serde::de::Error::custom)
    }
}
