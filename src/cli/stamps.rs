//! Remembers the copies that frit made for the user, to tell later whether they were touched.
//!
//! The file is a version line, then fields that each end in a NUL: for each copy its path, the
//! digest of what it holds, its fingerprint, the paths inside it, and an empty field.

use std::cell::{Cell, OnceCell};
use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::digest::{Digest, Hashing};

const VERSION: &[u8] = b"frit-stamps-1\n";

/// Later in a long run, the user has had time to edit a copy, so it is checked again.
const SURVEY_LIFE: Duration = Duration::from_secs(5);

pub(super) struct Stamp {
    holds: Digest,
    fingerprint: Digest,
    inside: Vec<PathBuf>,
    /// A survey has found the copy untouched.
    confirmed: bool,
}

impl Stamp {
    pub(super) fn take(path: &Path, holds: Digest, inside: Vec<PathBuf>) -> Option<Self> {
        Some(Self { holds, fingerprint: fingerprint(path, &inside)?, inside, confirmed: false })
    }

    pub(super) fn is_untouched(&self, path: &Path) -> bool {
        fingerprint(path, &self.inside) == Some(self.fingerprint)
    }
}

/// The stamps, read on another thread while the run is planned, and perhaps checked there too.
pub(super) struct Survey {
    reading: Cell<Option<JoinHandle<HashMap<PathBuf, Stamp>>>>,
    stamps: OnceCell<HashMap<PathBuf, Stamp>>,
    began: Instant,
}

impl Survey {
    pub(super) fn begin(file: PathBuf, check_all: bool) -> Self {
        let reading = std::thread::spawn(move || {
            let mut stamps = read(&file);
            for (path, stamp) in stamps.iter_mut().filter(|_| check_all) {
                stamp.confirmed = stamp.is_untouched(path);
            }
            stamps
        });
        Self { reading: Some(reading).into(), stamps: OnceCell::new(), began: Instant::now() }
    }

    fn stamps(&self) -> &HashMap<PathBuf, Stamp> {
        self.stamps.get_or_init(|| {
            self.reading.take().and_then(|reading| reading.join().ok()).unwrap_or_default()
        })
    }

    /// Whether `path` is an untouched copy of `holds`.
    pub(super) fn is_current(&self, path: &Path, holds: Digest) -> bool {
        self.stamps().get(path).filter(|stamp| stamp.holds == holds).is_some_and(|stamp| {
            (stamp.confirmed && self.began.elapsed() < SURVEY_LIFE) || stamp.is_untouched(path)
        })
    }

    pub(super) fn into_stamps(self) -> HashMap<PathBuf, Stamp> {
        self.stamps();
        self.stamps.into_inner().unwrap_or_default()
    }
}

/// No one can set a change time, and a folder's moves whenever it gains or loses an entry.
fn fingerprint(path: &Path, inside: &[PathBuf]) -> Option<Digest> {
    let mut hashing = Hashing::new(std::io::sink());
    for path in std::iter::once(path.to_owned()).chain(inside.iter().map(|inner| path.join(inner)))
    {
        let found = std::fs::symlink_metadata(path).ok()?;
        for number in [found.ino(), found.len(), found.ctime() as u64, found.ctime_nsec() as u64] {
            hashing.write_all(&number.to_le_bytes()).ok()?;
        }
    }
    Some(hashing.digest())
}

/// What cannot be read is left out, which only costs a copy.
fn read(file: &Path) -> HashMap<PathBuf, Stamp> {
    let bytes = std::fs::read(file).unwrap_or_default();
    let mut fields = bytes.strip_prefix(VERSION).unwrap_or_default().split(|&byte| byte == 0);
    let path = |field: &[u8]| PathBuf::from(OsStr::from_bytes(field));
    let digest = |field: &[u8]| std::str::from_utf8(field).ok()?.parse().ok();
    std::iter::from_fn(|| {
        let (at, holds, fingerprint) =
            (path(fields.next()?), digest(fields.next()?)?, digest(fields.next()?)?);
        let inside = fields.by_ref().take_while(|field| !field.is_empty()).map(path).collect();
        Some((at, Stamp { holds, fingerprint, inside, confirmed: false }))
    })
    .collect()
}

pub(super) fn write(file: &Path, stamps: &HashMap<PathBuf, Stamp>) -> std::io::Result<()> {
    let mut bytes = VERSION.to_vec();
    for (at, Stamp { holds, fingerprint, inside, .. }) in stamps {
        bytes.extend(at.as_os_str().as_bytes());
        write!(bytes, "\0{holds}\0{fingerprint}\0")?;
        for inner in inside {
            bytes.extend(inner.as_os_str().as_bytes().iter().chain(&[0]));
        }
        bytes.push(0);
    }
    fs_err::write(file, bytes)
}
