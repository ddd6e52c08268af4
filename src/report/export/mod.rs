//! An output in the formats of other tools: tar, OCI, SLSA provenance and SPDX.
//!
//! Nothing here reads the clock or the host, so the same records give the same bytes anywhere.

mod archive;
mod image;
mod materials;
mod provenance;
mod sbom;

pub(crate) use archive::{Compression, write_tar};
pub(crate) use image::Image;
pub(crate) use materials::materials;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub(crate) use provenance::provenance;
pub(crate) use sbom::sbom;

use crate::history::Time;
use crate::model::digest::Digest;
use crate::model::record::Record;

/// A file that has been written, and how its contents came about.
pub(crate) struct Exported<'a> {
    pub(crate) file_name: String,
    pub(crate) sha256: Digest,
    /// For an image: the digest that a registry will know it by.
    pub(crate) manifest: Option<Digest>,
    pub(crate) project: &'a str,
    /// With a value for every axis.
    pub(crate) reference: String,
    /// What `--set` gave.
    pub(crate) variables: &'a [(String, String)],
    pub(crate) record: Record,
    pub(crate) materials: Vec<materials::Material>,
}

fn timestamp(seconds: u64) -> String {
    Time::from_seconds(seconds).to_second()
}

/// `text` as one part of a URI.
fn escaped(text: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':');
    utf8_percent_encode(text, RESERVED).to_string()
}
