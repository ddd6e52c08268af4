//! How an exported file is compressed.

use std::io::Write;
use std::path::Path;

use crate::model::fault::Result;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    /// Returns `None` if the name promises a compression that frit does not write.
    pub(super) fn for_name(path: &Path) -> Option<Self> {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("gz" | "tgz") => Some(Self::Gzip),
            Some("zst" | "tzst") => Some(Self::Zstd),
            Some("xz" | "txz" | "bz2" | "tbz2" | "zip") => None,
            _ => Some(Self::None),
        }
    }

    /// Calls `write` with a writer that compresses into `out`.
    pub(super) fn wrap<T>(
        self,
        out: &mut dyn Write,
        write: impl FnOnce(&mut dyn Write) -> Result<T>,
    ) -> Result<T> {
        match self {
            Self::None => write(out),
            Self::Gzip => {
                let mut out = flate2::write::GzEncoder::new(out, flate2::Compression::default());
                write(&mut out).and_then(|written| Ok(out.finish().map(|_| written)?))
            }
            Self::Zstd => {
                let mut out = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                write(&mut out).and_then(|written| Ok(out.finish().map(|_| written)?))
            }
        }
    }
}
