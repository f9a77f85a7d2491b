//! Requests to one repository, with one login.
//!
//! The `Authorization` header goes to the registry's own origin and never on through a redirect. The login also goes to
//! the token realm that the registry itself names, since that is often another host. Nobody else can ask for it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use docker_credential::DockerCredential;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, StatusCode};
use http_auth::ChallengeRef;
use reqwest::{RequestBuilder, Response, Url};
use serde_json::Value;
use tokio::task::block_in_place;

use super::credentials::Credentials;
use super::error::RequestError;
use super::layout::Descriptor;
use super::reference::{Reference, digest_of};
use super::transport::{SILENCE, check_lead, client_for, read_body, unreachable, within};

/// For an OCI manifest, a list of referrers, or a part of a signature.
pub(super) const METADATA_BYTES: u64 = 1 << 20;
const REDIRECTS: usize = 5;
const UPLOAD_TIME: Duration = Duration::from_secs(600);
/// Also the forms that we refuse, which a registry would otherwise report as missing.
const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json, */*";

/// Its media type and content.
pub(super) type Payload = (&'static str, Bytes);

pub(super) struct Session {
    reference: Reference,
    credentials: Credentials,
    /// Of the token: `pull`, or `pull,push`.
    actions: &'static str,
    /// `None` until it is known whether the registry speaks TLS.
    origin: Option<Url>,
    authorization: Option<HeaderValue>,
    has_login: bool,
}

impl Session {
    pub fn new(reference: &Reference, credentials: &Credentials, actions: &'static str) -> Self {
        let (reference, credentials) = (reference.clone(), credentials.clone());
        Self { reference, credentials, actions, origin: None, authorization: None, has_login: false }
    }

    /// Of a path in the repository, such as `manifests/v1`.
    pub async fn url(&mut self, path: &str) -> Result<Url, RequestError> {
        let mut url = self.origin().await?;
        url.set_path(&format!("/v2/{}/{path}", self.reference.repository()));
        Ok(url)
    }

    async fn origin(&mut self) -> Result<Url, RequestError> {
        if let Some(origin) = &self.origin {
            return Ok(origin.clone());
        }
        let host =
            if self.reference.registry() == "docker.io" { "registry-1.docker.io" } else { self.reference.registry() };
        let with = |scheme| Url::parse(&format!("{scheme}://{host}/v2/")).expect("a reference has a valid host");
        let (mut origin, plain) = (with("https"), with("http"));
        if self.reference.is_loopback() {
            // A server that wants TLS answers 400, or hangs up.
            match perform(client_for(&plain).get(plain.clone()), &plain, SILENCE).await {
                Ok(response) if response.status() != StatusCode::BAD_REQUEST => origin = plain,
                Err(error @ RequestError::Timeout(_)) => return Err(error),
                _ => {}
            }
        }
        Ok(self.origin.insert(origin).clone())
    }

    /// A successful answer. It logs in when it is asked to, as when a token has expired.
    pub async fn send(&mut self, method: Method, url: Url, payload: Option<Payload>) -> Result<Response, RequestError> {
        let origin = self.origin().await?;
        let result = async {
            let mut response = self.follow(&origin, &method, url.clone(), &payload).await?;
            if response.status() == StatusCode::UNAUTHORIZED && response.url().origin() == origin.origin() {
                self.authorization = self.log_in(&origin, response).await?;
                response = self.follow(&origin, &method, url, &payload).await?;
            }
            if response.status().is_success() { Ok(response) } else { Err(self.refusal(&origin, response).await) }
        };
        let result = result.await;
        if result.as_ref().is_err_and(|error| !error.is_not_found()) {
            // The next try may meet another server, or find a new password.
            (self.origin, self.authorization) = (None, None);
        }
        result
    }

    async fn follow(
        &self,
        origin: &Url,
        method: &Method,
        mut url: Url,
        payload: &Option<Payload>,
    ) -> Result<Response, RequestError> {
        for _ in 0..=REDIRECTS {
            check_lead(origin, &url)?;
            let mut request = client_for(&url).request(method.clone(), url.clone()).header(ACCEPT, ACCEPTED);
            if let Some(authorization) = self.authorization.as_ref().filter(|_| url.origin() == origin.origin()) {
                request = request.header(AUTHORIZATION, authorization.clone());
            }
            if let Some((media_type, content)) = payload {
                request = request.header(CONTENT_TYPE, *media_type).header(CONTENT_LENGTH, content.len());
                request = request.body(content.clone());
            }
            let response = perform(request, &url, if *method == Method::PUT { UPLOAD_TIME } else { SILENCE }).await?;
            if !response.status().is_redirection() {
                return Ok(response);
            }
            url = location(&response)?;
        }
        Err(RequestError::Protocol("is one redirect after another"))
    }

    /// https://distribution.github.io/distribution/spec/auth/token/
    async fn log_in(&mut self, origin: &Url, refusal: Response) -> Result<Option<HeaderValue>, RequestError> {
        let (credentials, reference) = (self.credentials.clone(), self.reference.clone());
        let found = tokio::task::spawn_blocking(move || credentials.login(&reference));
        let login = within(SILENCE, async { Ok::<_, RequestError>(found.await.expect("it does not panic")?) }).await?;
        self.has_login = login.is_some();
        let basic = match &login {
            Some(DockerCredential::UsernamePassword(user, password)) => {
                Some(secret_header("Basic", &BASE64_STANDARD.encode(format!("{user}:{password}")))?)
            }
            _ => None,
        };
        let Some((realm, service)) = bearer_challenge(&refusal) else { return Ok(basic) };
        let realm = Url::parse(&realm).map_err(|_| RequestError::Protocol("names a token realm that is no URL"))?;
        check_lead(origin, &realm)?;

        let scope = format!("repository:{}:{}", self.reference.repository(), self.actions);
        let mut fields = vec![("scope", scope)];
        fields.extend(service.map(|service| ("service", service)));
        let mut request = match login {
            Some(DockerCredential::IdentityToken(token)) => {
                fields.extend([("grant_type", "refresh_token".into()), ("client_id", "trimtab".into())]);
                fields.push(("refresh_token", token));
                let form = serde_urlencoded::to_string(&fields).expect("they are pairs of strings");
                let request = client_for(&realm).post(realm.clone());
                request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
            }
            _ => client_for(&realm).get(realm.clone()).query(&fields),
        };
        if let Some(basic) = basic {
            request = request.header(AUTHORIZATION, basic);
        }
        let response = perform(request, &realm, SILENCE).await?;
        if !response.status().is_success() {
            return Err(self.refusal(origin, response).await);
        }
        let answer: Value = serde_json::from_slice(&read_body(response, METADATA_BYTES).await?).unwrap_or_default();
        let token =
            ["token", "access_token"].iter().filter_map(|key| answer[key].as_str()).find(|token| !token.is_empty());
        secret_header("Bearer", token.ok_or(RequestError::Protocol("to a login has no token"))?).map(Some)
    }

    async fn refusal(&self, origin: &Url, response: Response) -> RequestError {
        let (status, is_own) = (response.status(), response.url().origin() == origin.origin());
        match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if self.has_login => return RequestError::Denied(status),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => return RequestError::NoLogin(status),
            _ => {}
        }
        let mut detail = String::new();
        if is_own
            && let Ok(body) = read_body(response, 64 << 10).await
            && let Ok(answer) = serde_json::from_slice::<Value>(&body)
            && let Some(message) = answer["errors"][0]["message"].as_str()
        {
            detail = format!(": {}", String::from_iter(message.chars().filter(|c| !c.is_control()).take(200)));
        }
        RequestError::Status { status, detail }
    }

    pub async fn get(&mut self, path: &str, limit: u64) -> Result<Bytes, RequestError> {
        let url = self.url(path).await?;
        read_body(self.send(Method::GET, url, None).await?, limit).await
    }

    pub async fn head(&mut self, path: &str) -> Result<Response, RequestError> {
        let url = self.url(path).await?;
        self.send(Method::HEAD, url, None).await
    }

    /// By a tag, or by a digest that it is then held to.
    pub async fn manifest(&mut self, version: &str) -> Result<Bytes, RequestError> {
        let content = self.get(&format!("manifests/{version}"), METADATA_BYTES).await?;
        if version.starts_with("sha256:") { verified(content, version) } else { Ok(content) }
    }

    /// The caller has checked the descriptor's size. Its `urls` are never followed.
    pub async fn blob(&mut self, blob: &Descriptor) -> Result<Bytes, RequestError> {
        match self.get(&format!("blobs/{}", blob.digest), blob.size).await {
            Err(RequestError::Large(_)) => Err(RequestError::Altered(blob.digest.clone())),
            other => verified(other?, &blob.digest),
        }
    }
}

fn verified(content: Bytes, digest: &str) -> Result<Bytes, RequestError> {
    if block_in_place(|| digest_of(&content)) == digest {
        Ok(content)
    } else {
        Err(RequestError::Altered(digest.to_owned()))
    }
}

async fn perform(request: RequestBuilder, url: &Url, patience: Duration) -> Result<Response, RequestError> {
    within(patience, async { request.send().await.map_err(|error| unreachable(url, &error)) }).await
}

pub(super) fn location(response: &Response) -> Result<Url, RequestError> {
    let text = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
    text.and_then(|text| response.url().join(text).ok()).ok_or(RequestError::Protocol("lacks a valid Location"))
}

/// Its realm and service.
fn bearer_challenge(refusal: &Response) -> Option<(String, Option<String>)> {
    let headers = refusal.headers().get_all(WWW_AUTHENTICATE).into_iter().filter_map(|value| value.to_str().ok());
    let mut challenges = headers.filter_map(|text| http_auth::parse_challenges(text).ok()).flatten();
    let ChallengeRef { params, .. } = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
    let param = |name: &str| Some(params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.to_unescaped());
    Some((param("realm")?, param("service")))
}

fn secret_header(scheme: &str, secret: &str) -> Result<HeaderValue, RequestError> {
    let value = HeaderValue::try_from(format!("{scheme} {secret}"));
    let mut value = value.map_err(|_| RequestError::Protocol("to a login has a token that fits in no header"))?;
    value.set_sensitive(true);
    Ok(value)
}
