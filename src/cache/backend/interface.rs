//! What every back end offers: named objects, conditional writes, and reads that can be resumed.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;

/// How one try of a request went.
pub(crate) type Tried<T> = Result<T, BackendError>;

/// Changes whenever an object's bytes do: an entity tag with its quotes, or a generation.
pub(crate) type Version = String;

/// An entity tag that no object has.
pub(super) fn stale_tag() -> Version {
    format!("\"{:032}\"", 0)
}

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
pub(crate) enum BackendError {
    /// Worth another try, after the wait that the server asked for, if any.
    #[error("{0}")]
    Transient(String, Option<Duration>),
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    Refused(String),
    /// The cache is set up or named wrongly.
    #[error("{0}")]
    Unusable(String),
    /// Its disk or its quota has no room.
    #[error("{0}")]
    Full(String),
    /// A folder cannot be used, and another try would change nothing.
    #[error(transparent)]
    Io(std::io::Error),
    #[error("it is cut short")]
    Short,
    #[error("interrupted")]
    Interrupted,
}

impl From<std::io::Error> for BackendError {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        match error.kind() {
            StorageFull | QuotaExceeded => Self::Full(error.to_string()),
            _ => Self::Io(error),
        }
    }
}

/// What a read has yielded so far. It outlives a broken try, so that the next can go on from there.
pub(crate) struct Download<'a> {
    pub(in crate::cache) bytes: Vec<u8>,
    /// Whether `range` is wanted exactly. Otherwise its end is only a limit.
    pub(in crate::cache) exact: bool,
    pub(in crate::cache) range: Range<u64>,
    pub(in crate::cache) count: &'a dyn Fn(u64),
    /// The read is no use of the object, and must not make it look younger.
    pub(in crate::cache) peek: bool,
}

impl<'a> Download<'a> {
    /// Of a whole object. One past `limit` is cut one byte later.
    pub(in crate::cache) fn whole(limit: u64, count: &'a dyn Fn(u64)) -> Self {
        Self { bytes: Vec::new(), exact: false, range: 0..limit + 1, count, peek: false }
    }

    /// The range to ask the server for, unless that is the whole object.
    pub(super) fn wanted(&self) -> Option<Range<u64>> {
        self.exact.then(|| self.range.start + self.bytes.len() as u64..self.range.end)
    }

    pub(super) fn room(&self) -> u64 {
        self.range.end - self.range.start - self.bytes.len() as u64
    }

    /// Takes the piece of a response that starts at `position` in the object, and moves that on.
    /// Returns false once the response has gone past all that is wanted.
    pub(super) fn accept(&mut self, position: &mut u64, piece: &[u8]) -> bool {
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
    fn get(&self, name: &str, download: &mut Download) -> Tried<Option<Version>>;

    fn size(&self, name: &str) -> Tried<Option<u64>>;

    /// All or nothing. `None` if the condition does not hold.
    fn put(&self, name: &str, bytes: Bytes, when: &Condition) -> Tried<Option<Version>>;

    /// A version that no object has.
    fn stale_version(&self) -> Version {
        stale_tag()
    }

    fn delete(&self, name: &str) -> Tried<()>;

    /// All objects under one of the top folders. Only `gc` needs this.
    fn list(&self, folder: &str) -> Tried<Vec<Listed>>;
}
