//! `oci://REGISTRY/REPOSITORY:TAG`, or `@sha256:…`, with an optional `#FILE`.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use reqwest::Url;
use sha2::{Digest, Sha256};

pub const SCHEME: &str = "oci://";

/// Each part is safe in a URL as it stands.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reference {
    registry: String,
    repository: String,
    tag: Option<String>,
    digest: Option<String>,
    file: Option<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReferenceError {
    #[error("expected oci://REGISTRY/REPOSITORY:TAG or oci://REGISTRY/REPOSITORY@sha256:DIGEST")]
    Form,
    #[error("a registry is HOST or HOST:PORT; a login belongs in Docker's config or a pull Secret")]
    Registry,
    #[error("a repository is at most 255 lower-case letters and digits, with `/`, `.`, `_` or `-` between them")]
    Repository,
    #[error("a tag is at most 128 letters, digits, `_`, `.` and `-`, and starts with neither of the last two")]
    Tag,
    #[error("a digest is `sha256:` and 64 lower-case hexadecimal digits")]
    Digest,
    #[error("the version is missing: add :TAG or @sha256:DIGEST")]
    NoVersion,
    #[error("`#` is followed by the name of a module in the package, such as #app.wasm")]
    File,
}

impl FromStr for Reference {
    type Err = ReferenceError;

    fn from_str(text: &str) -> Result<Self, ReferenceError> {
        let (rest, file) = split(text.strip_prefix(SCHEME).ok_or(ReferenceError::Form)?, '#');
        let (registry, rest) = rest.split_once('/').ok_or(ReferenceError::Form)?;
        let (rest, digest) = split(rest, '@');
        let (repository, tag) = split(rest, ':');
        let registry = registry.to_ascii_lowercase();
        if !is_registry(&registry) {
            return Err(ReferenceError::Registry);
        }
        if repository.len() > 255 || !repository.split('/').all(is_path_component) {
            return Err(ReferenceError::Repository);
        }
        if tag.as_deref().is_some_and(|tag| !is_tag(tag)) {
            return Err(ReferenceError::Tag);
        }
        if digest.as_deref().is_some_and(|digest| !is_digest(digest)) {
            return Err(ReferenceError::Digest);
        }
        if tag.is_none() && digest.is_none() {
            return Err(ReferenceError::NoVersion);
        }
        if file.as_deref().is_some_and(|file| !is_file_name(file)) {
            return Err(ReferenceError::File);
        }
        Ok(Self { registry, repository: repository.to_owned(), tag, digest, file })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}/{}", self.registry, self.repository)?;
        for (mark, part) in [(':', &self.tag), ('@', &self.digest), ('#', &self.file)] {
            if let Some(part) = part {
                write!(f, "{mark}{part}")?;
            }
        }
        Ok(())
    }
}

impl Reference {
    /// `HOST` or `HOST:PORT`, in lower case.
    pub fn registry(&self) -> &str {
        &self.registry
    }

    /// Whether the registry is this machine, and so may speak plain HTTP.
    pub fn is_loopback(&self) -> bool {
        Url::parse(&format!("https://{}/", self.registry)).is_ok_and(|url| is_loopback(&url))
    }

    pub fn repository(&self) -> &str {
        &self.repository
    }

    pub fn digest(&self) -> Option<&str> {
        self.digest.as_deref()
    }

    /// The digest, or else the tag. Beside a digest, a tag is only a remark.
    pub fn version(&self) -> &str {
        self.digest.as_ref().or(self.tag.as_ref()).expect("a reference has a version")
    }

    /// Which module of a package is meant.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// The same artifact as a whole.
    pub fn whole(&self) -> Self {
        Self { file: None, ..self.clone() }
    }

    pub fn with_file(&self, file: &str) -> Result<Self, ReferenceError> {
        if is_file_name(file) {
            Ok(Self { file: Some(file.to_owned()), ..self.clone() })
        } else {
            Err(ReferenceError::File)
        }
    }

    pub(super) fn pinned(&self, digest: String) -> Self {
        Self { tag: None, digest: Some(digest), ..self.clone() }
    }

    /// Whether it lies at or below `REGISTRY` or `REGISTRY/PATH`. Only whole names match.
    pub fn is_within(&self, prefix: &str) -> bool {
        let prefix = prefix.strip_prefix(SCHEME).unwrap_or(prefix).trim_end_matches('/').to_ascii_lowercase();
        format!("{}/{}/", self.registry, self.repository).starts_with(&format!("{prefix}/"))
    }
}

pub(super) fn address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok().map(|address: IpAddr| address.to_canonical())
}

pub(super) fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost") || address(url).is_some_and(|address| address.is_loopback())
}

fn split(text: &str, mark: char) -> (&str, Option<String>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after.to_owned())))
}

/// It must be what a URL makes of it, so that `0x7f.1` or `user@host` cannot pass for another host.
fn is_registry(text: &str) -> bool {
    let Ok(url) = Url::parse(&format!("https://{text}/")) else { return false };
    let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(443));
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c));
    is_plain && text.len() <= 255 && (text == host || text == format!("{host}:{port}"))
}

/// https://github.com/opencontainers/distribution-spec/blob/v1.1.0/spec.md#pulling-manifests
fn is_path_component(text: &str) -> bool {
    let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |between: &str| matches!(between, "." | "_" | "__") || between.chars().all(|c| c == '-');
    text.starts_with(is_word) && text.ends_with(is_word) && text.split(is_word).all(is_separator)
}

fn is_tag(text: &str) -> bool {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    is_plain && (1..=128).contains(&text.len()) && !text.starts_with(['.', '-'])
}

pub(super) fn is_digest(text: &str) -> bool {
    let digits = text.strip_prefix("sha256:").unwrap_or_default();
    digits.len() == 64 && digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

/// A name that stays in its directory, whatever unpacks it.
pub(super) fn is_file_name(text: &str) -> bool {
    let is_odd = |c: char| c.is_control() || "/\\:".contains(c);
    (1..=255).contains(&text.len()) && !text.starts_with('.') && !text.contains(is_odd)
}

pub(super) fn digest_of(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}
