//! The end of a running step's log, which its worker keeps in the cache for others to follow.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::cache::Caches;
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};

/// How often it is renewed. A step that is quicker than this costs no request.
pub(crate) const INTERVAL: Duration = Duration::from_secs(2);
/// With its heading, this fits a notice.
const TAIL: u64 = 60 << 10;
const VERSION: u32 = 1;

/// Stored as a line of JSON, and then the bytes.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tail {
    version: u32,
    /// Where in the log the bytes begin.
    pub(crate) offset: u64,
    #[serde(skip)]
    pub(crate) bytes: Vec<u8>,
}

impl Tail {
    pub(crate) fn of(log: &Path) -> std::io::Result<Self> {
        let (mut file, mut bytes) = (std::fs::File::open(log)?, Vec::new());
        let offset = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
        file.take(TAIL).read_to_end(&mut bytes)?;
        Ok(Self { version: VERSION, offset, bytes })
    }

    pub(crate) fn post(&self, caches: &Caches, request: Digest) -> Result<()> {
        let heading = serde_json::to_vec(self).map_err(Fault::machine)?;
        Ok(caches.post_notice(&notice(request), [&heading, &b"\n"[..], &self.bytes].concat())?)
    }

    pub(crate) fn read(caches: &Caches, request: Digest) -> Result<Option<Self>> {
        let decode = |notice: Vec<u8>| {
            let end = notice.iter().position(|&byte| byte == b'\n')?;
            let tail: Self = serde_json::from_slice(&notice[..end]).ok()?;
            (tail.version == VERSION).then(|| Self { bytes: notice[end + 1..].to_vec(), ..tail })
        };
        Ok(caches.notice(&notice(request))?.and_then(decode))
    }
}

fn notice(request: Digest) -> String {
    format!("log of {request}")
}
