//! A cache over HTTP: any static server for reading, and `frit serve` for writing too.

use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, Response, StatusCode};
use url::Url;

use super::network::{
    CONNECT_TIMEOUT, READ_TIMEOUT, retry_after, root_cause, upload_time, wait, within,
};
use super::{Backend, BackendError, Condition, Download, Listed, Tried, Version};
use crate::cache::error::{Error, Result, quoted};
use crate::cache::layout::{FORMAT, PEEK_HEADER};
use crate::model::event::Events;
use crate::settings::Settings;

const TOKENS: &str = "FRIT_TOKENS";
const MAX_REDIRECTS: usize = 10;
const MAX_LISTING: u64 = 1 << 30;

pub(super) struct Http {
    /// Ends with the format's folder and a slash.
    base: Url,
    token: Option<HeaderValue>,
    /// Made on first use: reading the system's certificates would slow a run with nothing to do.
    client: OnceLock<Result<Client, String>>,
    events: Events,
}

impl Http {
    pub(super) fn new(url: &Url, settings: &Settings, events: &Events) -> Result<Self> {
        let mut base = url.clone();
        base.set_path(&format!("{}/{FORMAT}/", url.path().trim_end_matches('/')));
        let token = token_for(url, settings)?;
        Ok(Self { base, token, client: OnceLock::new(), events: events.clone() })
    }

    fn client(&self) -> Tried<&Client> {
        let build = || {
            let adjust = |builder: reqwest::ClientBuilder| {
                builder.redirect(reqwest::redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT)
            };
            crate::http::client(adjust).map_err(|error| root_cause(&error))
        };
        self.client.get_or_init(build).as_ref().map_err(|why| BackendError::Refused(why.clone()))
    }

    /// Follows redirects itself, so that the token goes to the cache's own origin and no other.
    async fn send(
        &self,
        method: Method,
        name: &str,
        headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Tried<Response> {
        let mut url =
            self.base.join(name).map_err(|error| BackendError::Refused(error.to_string()))?;
        let time_limit = body.as_ref().map_or(READ_TIMEOUT, |body| upload_time(body.len()));
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.client()?.request(method.clone(), url.clone());
            request = request.headers(headers.clone());
            if let Some(token) = self.token.as_ref().filter(|_| url.origin() == self.base.origin())
            {
                request = request.header(header::AUTHORIZATION, token.clone());
            }
            if let Some(body) = &body {
                request = request.body(body.clone());
            }
            let response = answer_within(time_limit, request.send()).await?;
            let target = text(&response, header::LOCATION).and_then(|to| url.join(to).ok());
            match target {
                Some(target) if response.status().is_redirection() => url = target,
                _ => return Ok(response),
            }
        }
        Err(BackendError::Transient(format!("it redirects more than {MAX_REDIRECTS} times"), None))
    }

    /// Turns an unexpected answer into an error.
    async fn fault(&self, mut response: Response) -> BackendError {
        let status = response.status();
        let origin = self.base.origin().ascii_serialization();
        match status.as_u16() {
            401 | 403 if self.token.is_some() => BackendError::Denied(format!(
                "{status}; the token for {origin} does not allow this"
            )),
            401 | 403 => BackendError::Denied(format!("{status}; set {TOKENS}={origin}=TOKEN")),
            405 | 501 => BackendError::Refused(format!("{status}; the server is read-only")),
            413 => BackendError::Refused(format!(
                "{status}; a proxy in front of it must take uploads of 20 MiB"
            )),
            507 => BackendError::Full(status.to_string()),
            408 | 429 | 500.. => {
                BackendError::Transient(status.to_string(), retry_after(response.headers()))
            }
            _ => {
                let said = answer_within(READ_TIMEOUT, response.chunk()).await.ok().flatten();
                let mut said = String::from_utf8_lossy(&said.unwrap_or_default()).into_owned();
                // A server may echo the request.
                if let Some(token) = self.token.as_ref().and_then(|token| token.to_str().ok()) {
                    said = said.replace(token.trim_start_matches("Bearer "), "...");
                }
                BackendError::Refused(format!("{status}: {}", quoted(said.trim())))
            }
        }
    }

    async fn download(&self, name: &str, download: &mut Download<'_>) -> Tried<Option<Version>> {
        let mut headers = match download.wanted() {
            Some(range) => {
                let range = value(&format!("bytes={}-{}", range.start, range.end - 1))?;
                HeaderMap::from_iter([(header::RANGE, range)])
            }
            None => uncached(),
        };
        if download.peek {
            headers.insert(PEEK_HEADER, HeaderValue::from_static("1"));
        }
        let mut response = self.send(Method::GET, name, headers, None).await?;
        let mut position = match response.status() {
            // Some servers ignore `Range`; what comes before it is then passed over.
            StatusCode::OK => 0,
            StatusCode::PARTIAL_CONTENT => {
                let asked = download.wanted().map_or(0, |range| range.start);
                let start = text(&response, header::CONTENT_RANGE).and_then(range_start);
                start.filter(|start| *start <= asked).ok_or(BackendError::Short)?
            }
            StatusCode::NOT_FOUND | StatusCode::GONE => return Ok(absent(response).await),
            StatusCode::RANGE_NOT_SATISFIABLE => return Err(BackendError::Short),
            _ => return Err(self.fault(response).await),
        };
        let version = version(&response);
        while let Some(piece) = answer_within(READ_TIMEOUT, response.chunk()).await? {
            if !download.accept(&mut position, &piece) {
                break;
            }
        }
        Ok(Some(version))
    }
}

impl Backend for Http {
    fn get(&self, name: &str, download: &mut Download) -> Tried<Option<Version>> {
        wait(&self.events, self.download(name, download))
    }

    fn size(&self, name: &str) -> Tried<Option<u64>> {
        wait(&self.events, async {
            let response = self.send(Method::HEAD, name, uncached(), None).await?;
            let length = text(&response, header::CONTENT_LENGTH).and_then(|text| text.parse().ok());
            match response.status() {
                StatusCode::OK => Ok(Some(length.unwrap_or(0))),
                StatusCode::NOT_FOUND | StatusCode::GONE => Ok(None),
                _ => Err(self.fault(response).await),
            }
        })
    }

    fn put(&self, name: &str, bytes: Bytes, when: &Condition) -> Tried<Option<Version>> {
        let headers = HeaderMap::from_iter(match when {
            Condition::Always => None,
            Condition::Absent => Some((header::IF_NONE_MATCH, value("*")?)),
            Condition::Unchanged(version) => Some((header::IF_MATCH, value(version)?)),
        });
        wait(&self.events, async {
            let response = self.send(Method::PUT, name, headers, Some(bytes)).await?;
            match response.status() {
                status if status.is_success() => Ok(Some(version(&response))),
                StatusCode::PRECONDITION_FAILED => Ok(absent(response).await),
                _ => Err(self.fault(response).await),
            }
        })
    }

    fn delete(&self, name: &str) -> Tried<()> {
        wait(&self.events, async {
            let response = self.send(Method::DELETE, name, HeaderMap::new(), None).await?;
            let gone = response.status().is_success() || response.status() == StatusCode::NOT_FOUND;
            if gone { Ok(()) } else { Err(self.fault(response).await) }
        })
    }

    fn list(&self, folder: &str) -> Tried<Vec<Listed>> {
        let mut download = Download::whole(MAX_LISTING, &|_| {});
        let cannot =
            || BackendError::Refused("it cannot list its objects, as `frit serve` can".into());
        self.get(&format!("list/{folder}"), &mut download)?.ok_or_else(cannot)?;
        if download.room() == 0 {
            return Err(BackendError::Refused(format!(
                "its list of {folder} is larger than 1 GiB"
            )));
        }
        serde_json::from_slice(&download.bytes).map_err(|_| cannot())
    }
}

/// A token counts for one origin. The variable holds `ORIGIN=TOKEN` pairs, apart by white space.
pub(crate) fn token_for(url: &Url, settings: &Settings) -> Result<Option<HeaderValue>> {
    let wrong = |why: &str| Error::Setting(why.to_owned());
    let variable = std::env::var(TOKENS).unwrap_or_default();
    let pairs = variable.split_whitespace().map(|pair| pair.split_once('='));
    let listed = settings.tokens.iter().map(|(origin, token)| Some((&**origin, &**token)));
    for pair in pairs.chain(listed) {
        let bound = pair.and_then(|(origin, token)| Some((Url::parse(origin).ok()?, token)));
        let (origin, token) = bound.ok_or_else(|| {
            wrong("each token goes with its origin, as in FRIT_TOKENS=https://cache.example=TOKEN")
        })?;
        if origin.origin() == url.origin() && !token.is_empty() {
            let mut header = HeaderValue::from_str(&format!("Bearer {}", token.trim()))
                .map_err(|_| wrong("a token holds a character that HTTP cannot carry"))?;
            header.set_sensitive(true);
            return Ok(Some(header));
        }
    }
    Ok(None)
}

async fn answer_within<T>(
    time_limit: Duration,
    step: impl Future<Output = reqwest::Result<T>>,
) -> Tried<T> {
    let broken =
        |error: reqwest::Error| BackendError::Transient(root_cause(&error.without_url()), None);
    within(time_limit, step).await?.map_err(broken)
}

/// Reads an error page to its end if it is short, which lets the connection be used again.
async fn absent<T>(mut response: Response) -> Option<T> {
    for _ in 0..4 {
        answer_within(READ_TIMEOUT, response.chunk()).await.ok()??;
    }
    None
}

fn text(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn value(text: &str) -> Tried<HeaderValue> {
    HeaderValue::from_str(text).map_err(|error| BackendError::Refused(error.to_string()))
}

/// Asks proxies not to answer from their own copy. All but the bytes of a blob can change.
fn uncached() -> HeaderMap {
    HeaderMap::from_iter([(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"))])
}

/// A proxy may mark the tag as weak, and `If-Match` would then never hold.
fn version(response: &Response) -> Version {
    text(response, header::ETAG).unwrap_or_default().trim_start_matches("W/").to_owned()
}

fn range_start(content_range: &str) -> Option<u64> {
    content_range.strip_prefix("bytes ")?.split_once('-')?.0.parse().ok()
}
