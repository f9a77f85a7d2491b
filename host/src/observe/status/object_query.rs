//! What an explanation is asked about, as people write it for kubectl.

use crate::manifest::{Source, kinds};
use crate::model::Key;

const SHORT_NAMES: [(&str, &str); 18] = [
    ("cj", "cronjob"),
    ("cm", "configmap"),
    ("crd", "customresourcedefinition"),
    ("deploy", "deployment"),
    ("ds", "daemonset"),
    ("ep", "endpoints"),
    ("hpa", "horizontalpodautoscaler"),
    ("ing", "ingress"),
    ("no", "node"),
    ("ns", "namespace"),
    ("pdb", "poddisruptionbudget"),
    ("po", "pod"),
    ("pv", "persistentvolume"),
    ("pvc", "persistentvolumeclaim"),
    ("rs", "replicaset"),
    ("sa", "serviceaccount"),
    ("sts", "statefulset"),
    ("svc", "service"),
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExplainError {
    #[error("expected KIND/NAME or KIND/NAMESPACE/NAME, such as pod/web-0")]
    Malformed,
    #[error("two namespaces are given: {0} and {1}")]
    TwoNamespaces(String, String),
    #[error("`{0}` could be {1} or {2}; write one of those")]
    AmbiguousKind(String, String, String),
    #[error("there are several of that name, such as {0} and {1}; give a namespace")]
    AmbiguousName(Key, Key),
}

#[derive(Debug, PartialEq, Eq)]
pub struct ObjectQuery<'a> {
    /// As it was written.
    pub kind: &'a str,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> ObjectQuery<'a> {
    /// `KIND/NAME` or `KIND/NAMESPACE/NAME`.
    pub fn parse(text: &'a str, namespace: &'a str) -> Result<Self, ExplainError> {
        let namespace = Some(namespace.trim()).filter(|namespace| !namespace.is_empty());
        let parts: Vec<_> = text.trim().splitn(3, '/').collect();
        match (&parts[..], namespace) {
            _ if parts.contains(&"") => Err(ExplainError::Malformed),
            (&[kind, name], _) => Ok(Self { kind, namespace, name }),
            (&[_, own, _], Some(given)) if own != given => Err(ExplainError::TwoNamespaces(own.into(), given.into())),
            (&[kind, own, name], _) => Ok(Self { kind, namespace: Some(own), name }),
            _ => Err(ExplainError::Malformed),
        }
    }

    /// Whether it is a key of a controller without `for`, and no object.
    pub fn is_key(&self) -> bool {
        self.kind.eq_ignore_ascii_case("key")
    }

    /// The kind may be singular, plural or short, in any case, and may end in `.GROUP` or `.VERSION.GROUP`.
    pub fn is_of(&self, source: &Source) -> bool {
        let written = self.kind.to_ascii_lowercase();
        let (name, group) = written.split_once('.').map_or((&*written, None), |(name, group)| (name, Some(group)));
        let long = SHORT_NAMES.iter().find(|(short, _)| *short == name).map_or(name, |(_, long)| long);
        let (kind, version) = (&source.kind, source.kind.api_version.rsplit('/').next().unwrap_or_default());
        let is_group =
            |group: &str| group == kind.group() || group == format!("{version}.{}", kind.group()).trim_end_matches('.');
        let is_named = [name, long].iter().any(|name| kind.kind.eq_ignore_ascii_case(name))
            || source.resource.clone().unwrap_or_else(|| kinds::plural(kind)) == name;
        is_named && group.is_none_or(is_group)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_namespace_comes_from_either_place() {
        let wanted = Ok(ObjectQuery { kind: "pod", namespace: Some("shop"), name: "web" });
        for (text, namespace) in [("pod/web", "shop"), (" pod/shop/web ", ""), ("pod/shop/web", "shop")] {
            assert_eq!(ObjectQuery::parse(text, namespace), wanted);
        }
        for (text, namespace) in [("web", ""), ("pod/", ""), ("/web", ""), ("", ""), ("pod/shop/web", "other")] {
            assert!(ObjectQuery::parse(text, namespace).is_err(), "{text}");
        }
    }
}
