//! Downloads a file of known digest into the store, from the first mirror that has it.

use std::fmt;
use std::io::{self, Read, Write};
use std::time::{Duration, SystemTime};

use percent_encoding::percent_decode_str;
use reqwest::header::{CONTENT_RANGE, DATE, RANGE, RETRY_AFTER};
use reqwest::{Response, StatusCode};
use url::Url;

use super::unserved::{Refusal, Unserved};
use super::web::{Web, explained};
use super::{Context, Error, Result, VERSION};
use crate::model::derivation::Builtin;
use crate::model::digest::Digest;
use crate::model::event::Direction;
use crate::model::size::ByteSize;
use crate::model::tree::{Dir, File, Name, Node};
use crate::store::NewFile;

/// The waits before a mirror is asked again. A try that got further than any before does not count.
const RETRIES: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_millis(800), Duration::from_secs(2)];
/// A server that asks for a longer wait is given up on.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

/// An `http:`, `https:` or `file:` URL. It is shown without its password and its query.
#[derive(Clone)]
pub(super) struct Location {
    url: Url,
    bearer_token: Option<String>,
}

impl Location {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let url =
            Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "file"));
        let expected = "an `http:`, `https:` or `file:` URL";
        url.map(|url| Self { url, bearer_token: None })
            .ok_or_else(|| Error::invalid(text, expected))
    }

    /// The file at `path` inside this folder.
    pub(super) fn join(&self, path: &str) -> Self {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path.split('/'));
        }
        Self { url, ..self.clone() }
    }

    /// The token goes to this server alone, and not to one that it redirects to.
    pub(super) fn with_bearer_token(self, token: Option<String>) -> Self {
        Self { bearer_token: token, ..self }
    }

    pub(super) fn url(&self) -> &Url {
        &self.url
    }

    pub(super) fn file_name(&self) -> Vec<u8> {
        percent_decode_str(self.url.path().rsplit('/').next().unwrap_or_default()).collect()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use url::Position::{AfterPath, BeforeHost};
        write!(f, "{}://{}", self.url.scheme(), &self.url[BeforeHost..AfterPath])
    }
}

/// A failure of one mirror, or one that no other mirror would cure.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum Failure {
    Mirror(#[from] Refusal),
    Here(#[from] Error),
}

pub(super) struct Download<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) web: &'a Web,
    pub(super) sha256: Digest,
    pub(super) size: Option<u64>,
}

impl Download<'_> {
    /// The file stays in the store, so steps that share it download it once.
    pub(super) fn from(&self, mirrors: &[Location]) -> Result<File> {
        self.locating(|| Ok(mirrors.to_vec()))
    }

    /// Asks for the mirrors only if the store lacks the file.
    pub(super) fn locating(&self, mirrors: impl Fn() -> Result<Vec<Location>>) -> Result<File> {
        let store = self.context.store;
        let work = Builtin::new("download", VERSION).with("sha256", self.sha256.to_string());
        let holder = self.context.once(work, || {
            let entry = (Name::fixed("file"), Node::File(self.try_each(&mirrors()?)?));
            Ok(store.add_dir(Dir([entry].into()))?)
        })?;
        let file = store.tree(holder)?.files().pop();
        Ok(file.ok_or(crate::store::Error::Missing(self.sha256))?)
    }

    fn try_each(&self, mirrors: &[Location]) -> Result<File> {
        let name = mirrors.first().map(Location::file_name).unwrap_or_default();
        let name = super::error::shown(&name);
        let usable = |mirror: &&Location| !self.context.offline || mirror.url.scheme() == "file";
        let mut unserved = Unserved { name, sha256: self.sha256, answers: Vec::new() };
        for mirror in mirrors.iter().filter(usable) {
            match self.try_one(mirror, &unserved.name) {
                Ok(file) => {
                    if unserved.had_wrong_bytes() {
                        self.context.events.warn(format!("{unserved}\n{mirror} has it"));
                    }
                    return Ok(file);
                }
                Err(Failure::Mirror(refusal)) => {
                    unserved.answers.push((mirror.to_string(), refusal))
                }
                Err(Failure::Here(error)) => return Err(error),
            }
        }
        if unserved.answers.is_empty() {
            return Err(Error::Offline(format!("downloading {}", unserved.name)));
        }
        Err(Error::Unserved(unserved))
    }

    fn try_one(&self, mirror: &Location, name: &str) -> Result<File, Failure> {
        let mut file = self.new_file()?;
        if mirror.url.scheme() == "file" {
            self.copy(mirror, &mut file)?;
        } else {
            self.get_with_retries(mirror, name, &mut file)?;
        }
        if file.digest() != self.sha256 {
            return Err(Refusal::WrongDigest(file.digest()).into());
        }
        Ok(file.keep(false).map_err(Error::from)?)
    }

    fn copy(&self, mirror: &Location, file: &mut NewFile) -> Result<(), Failure> {
        let refusal = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => Refusal::Absent("no such file".to_owned()),
            _ => Refusal::Failed(error.to_string()),
        };
        let path = mirror.url.to_file_path();
        let path = path.map_err(|()| Refusal::Failed("it is not on this machine".to_owned()))?;
        let mut source = std::fs::File::open(path).map_err(refusal)?;
        let mut buffer = vec![0; 256 << 10];
        loop {
            match source.read(&mut buffer).map_err(refusal)? {
                0 => return Ok(()),
                count => self.append(file, &buffer[..count])?,
            }
        }
    }

    fn get_with_retries<'s>(
        &'s self,
        mirror: &Location,
        name: &str,
        file: &mut NewFile<'s>,
    ) -> Result<(), Failure> {
        let (mut waits, mut furthest) = (RETRIES.iter(), 0);
        loop {
            match self.web.pause_left(&mirror.url) {
                Duration::ZERO => {}
                left if left > MAX_RETRY_AFTER => {
                    return Err(Refusal::Busy(Duration::from_secs(left.as_secs())).into());
                }
                left => self.sleep(left)?,
            }
            let reason = match self.get(mirror, name, file) {
                Err(Failure::Mirror(Refusal::Transient(reason))) => reason,
                other => return other,
            };
            if file.len() > furthest {
                furthest = file.len();
                continue;
            }
            self.sleep(*waits.next().ok_or(Refusal::Failed(reason))?)?;
        }
    }

    /// Asks for what `file` still lacks, and starts it anew if the server sends the whole.
    fn get<'s>(
        &'s self,
        mirror: &Location,
        name: &str,
        file: &mut NewFile<'s>,
    ) -> Result<(), Failure> {
        let mut request = self.web.client().map_err(Refusal::Failed)?.get(mirror.url.clone());
        if let Some(token) = &mirror.bearer_token {
            request = request.bearer_auth(token);
        }
        if file.len() > 0 {
            request = request.header(RANGE, format!("bytes={}-", file.len()));
        }
        let mut response = self.wait(async { request.send().await })?.map_err(broken)?;
        let resumes = header(&response, CONTENT_RANGE)
            .is_some_and(|range| range.starts_with(&format!("bytes {}-", file.len())));
        match response.status() {
            StatusCode::PARTIAL_CONTENT if resumes => {}
            StatusCode::OK if file.len() == 0 => {}
            StatusCode::OK => *file = self.new_file()?,
            StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => {
                *file = self.new_file()?;
                let reason = "it does not resume downloads".to_owned();
                return Err(Refusal::Transient(reason).into());
            }
            status => {
                let refusal = refusal_of(status);
                if let (Refusal::Transient(_), Some(wait)) = (&refusal, retry_after(&response)) {
                    self.web.pause(&mirror.url, wait);
                }
                return Err(refusal.into());
            }
        }
        let transfer =
            self.context.events.transfer(Direction::Down, name, response.content_length());
        while let Some(chunk) = self.wait(response.chunk())?.map_err(broken)? {
            self.append(file, &chunk)?;
            transfer.advance(chunk.len() as u64);
        }
        Ok(())
    }

    fn new_file(&self) -> Result<NewFile<'_>> {
        Ok(self.context.store.new_file()?)
    }

    fn append(&self, file: &mut NewFile, bytes: &[u8]) -> Result<(), Failure> {
        self.context.check_interrupt()?;
        // Some room past the known size, so that a small wrong file is reported with its digest.
        let limit =
            self.size.map_or(self.context.max_unpacked.0, |size| size.saturating_add(1 << 20));
        if file.len() + bytes.len() as u64 > limit {
            return Err(Refusal::TooLong(ByteSize(limit)).into());
        }
        Ok(file.write_all(bytes).map_err(Error::Io)?)
    }

    fn sleep(&self, time: Duration) -> Result<(), Failure> {
        self.wait(async { tokio::time::sleep(time).await })
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        Ok(self.context.events.token().block_on(work).map_err(|_| Error::Interrupted)?)
    }
}

fn header(response: &Response, name: reqwest::header::HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn refusal_of(status: StatusCode) -> Refusal {
    let reason = status.to_string();
    match status.as_u16() {
        404 | 410 => Refusal::Absent(reason),
        408 | 429 | 500..=599 => Refusal::Transient(reason),
        _ => Refusal::Failed(reason),
    }
}

/// The header holds seconds, or a date by the server's own clock.
fn retry_after(response: &Response) -> Option<Duration> {
    let date = |name| httpdate::parse_http_date(header(response, name)?).ok();
    match header(response, RETRY_AFTER)?.parse::<u32>() {
        Ok(seconds) => Some(Duration::from_secs(seconds.into())),
        Err(_) => {
            date(RETRY_AFTER)?.duration_since(date(DATE).unwrap_or_else(SystemTime::now)).ok()
        }
    }
}

fn broken(error: reqwest::Error) -> Refusal {
    if error.is_builder() || error.is_redirect() {
        return Refusal::Failed(explained(error));
    }
    Refusal::Transient(explained(error))
}
