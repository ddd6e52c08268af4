//! The places where a cache can live, behind one small interface of named objects.

mod folder;
mod http;
mod s3;

use std::ops::Range;
use std::sync::OnceLock;
use std::time::Duration;

pub(crate) use self::http::token_for;
use bytes::Bytes;
pub(crate) use folder::Folder;
use tokio::runtime::Runtime;
use url::Url;

use super::error::{Error, Result, quoted};
use crate::model::event::Events;
use crate::settings::Settings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server may stay silent.
const READ_TIMEOUT: Duration = Duration::from_secs(20);
/// The most that any transfer may take.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(300);

/// An upload gives no sign of life until it ends, so it is given a second more for each 15 KiB.
fn upload_time(bytes: usize) -> Duration {
    TRANSFER_TIMEOUT.min(READ_TIMEOUT + Duration::from_secs(bytes as u64 / (15 << 10)))
}

/// Changes whenever an object's bytes do: an entity tag, with its quotes.
pub(crate) type Version = String;

#[derive(Clone, Debug)]
pub(crate) enum Condition {
    Always,
    Absent,
    Unchanged(Version),
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Listed {
    pub(crate) name: String,
    pub(crate) size: u64,
    /// Milliseconds since 1970.
    pub(crate) modified: u64,
    /// Differs after the object was replaced, even within one second.
    pub(crate) stamp: String,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    /// Worth another try, after the wait that the server asked for, if any.
    #[error("{0}")]
    Transient(String, Option<Duration>),
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    Refused(String),
    /// A folder cannot be used, and another try would change nothing.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is cut short")]
    Short,
    #[error("interrupted")]
    Interrupted,
}

/// What a read has yielded so far. It outlives a broken try, so that the next can go on from there.
pub(crate) struct Download<'a> {
    pub(super) bytes: Vec<u8>,
    /// Whether `range` is wanted exactly. Otherwise its end is only a limit.
    pub(super) exact: bool,
    pub(super) range: Range<u64>,
    pub(super) count: &'a dyn Fn(u64),
}

impl Download<'_> {
    /// The range to ask the server for, unless that is the whole object.
    fn wanted(&self) -> Option<Range<u64>> {
        self.exact.then(|| self.range.start + self.bytes.len() as u64..self.range.end)
    }

    fn room(&self) -> u64 {
        self.range.end - self.range.start - self.bytes.len() as u64
    }

    /// Takes the piece of a response that starts at `position` in the object, and moves that on.
    /// False once the response has gone past all that is wanted.
    fn accept(&mut self, position: &mut u64, piece: &[u8]) -> bool {
        (self.count)(piece.len() as u64);
        let skip = (self.range.start + self.bytes.len() as u64).saturating_sub(*position);
        let rest = piece.get(skip as usize..).unwrap_or_default();
        self.bytes.extend(&rest[..rest.len().min(self.room() as usize)]);
        *position += piece.len() as u64;
        *position <= self.range.end
    }
}

/// One try of each operation. An absent object is `None`, not a fault.
pub(crate) trait Backend: Send + Sync {
    fn get(&self, name: &str, download: &mut Download) -> Result<Option<Version>, Fault>;

    fn size(&self, name: &str) -> Result<Option<u64>, Fault>;

    /// All or nothing. `None` if the condition does not hold.
    fn put(&self, name: &str, bytes: Bytes, when: &Condition) -> Result<Option<Version>, Fault>;

    fn delete(&self, name: &str) -> Result<(), Fault>;

    /// All objects under one of the top folders. Only `gc` needs this.
    fn list(&self, folder: &str) -> Result<Vec<Listed>, Fault>;
}

/// Whether a cache's location is a path, and not a URL.
pub(crate) fn is_folder(location: &str) -> bool {
    !location.contains("://") && !location.starts_with("file:")
}

/// The back end for a location, and the location in the form that is shown and stored.
pub(super) fn open(
    location: &str,
    settings: &Settings,
    events: &Events,
) -> Result<(Box<dyn Backend>, String)> {
    // Whatever comes before an `@` or after a `?` may be a secret.
    let shown = location.split('?').next().unwrap_or_default();
    let shown = match (shown.split_once("://"), shown.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, host))) => format!("{scheme}://...@{host}"),
        _ => shown.to_owned(),
    };
    let wrong = |why: &str| Error::Location { url: quoted(&shown), why: why.to_owned() };
    let folder = |path: &std::path::Path| {
        let path = std::path::absolute(path).map_err(|error| wrong(&error.to_string()))?;
        Ok((Box::new(Folder::new(&path)) as Box<dyn Backend>, path.display().to_string()))
    };
    if is_folder(location) {
        return folder(location.as_ref());
    }
    let url = Url::parse(location).map_err(|error| wrong(&error.to_string()))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(wrong("credentials do not go in a URL; put a token in FRIT_TOKENS"));
    }
    if url.query().is_some() || url.fragment().is_some() {
        return Err(wrong("it may have no `?` or `#` part"));
    }
    let backend: Box<dyn Backend> = match url.scheme() {
        "file" => return folder(&url.to_file_path().map_err(|()| wrong("it names a host"))?),
        "http" | "https" => Box::new(http::Http::new(&url, settings, events)?),
        "s3" => Box::new(s3::S3::new(&url, events).map_err(|why| wrong(&why))?),
        _ => return Err(wrong("write a folder, or a URL with http://, https:// or s3://")),
    };
    Ok((backend, url.as_str().trim_end_matches('/').to_owned()))
}

/// Runs a request on the calling thread, until it ends or the user interrupts the run.
fn wait<T>(events: &Events, request: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let start =
        || tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = RUNTIME.get_or_init(start).as_ref();
    let runtime = runtime.map_err(|error| std::io::Error::other(error.to_string()))?;
    let interrupted = async {
        loop {
            // The pause comes first, so that a lease can still be released on the way out.
            tokio::time::sleep(Duration::from_millis(500)).await;
            if events.is_interrupted() {
                return Err(Fault::Interrupted);
            }
        }
    };
    runtime.block_on(async {
        tokio::select! { result = request => result, result = interrupted => result }
    })
}

/// The innermost cause, which is the one that tells what happened.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    quoted(&causes.last().unwrap_or(error).to_string())
}
