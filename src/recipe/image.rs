//! Reads a source's `image`. The prefixes are those of skopeo and podman.

use oci_client::Reference;

use super::fields::Text;
use super::spec::{Image, ImagePlace};
use crate::model::diagnostic::{Diagnostic, Result};
use crate::model::system::System;

const LOCAL_PREFIXES: [&str; 3] = ["oci:", "oci-archive:", "docker-archive:"];
const ARCHIVE_SUFFIXES: [&str; 6] = [".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.zst", ".tar.bz2"];

pub(super) fn read(text: Text<'_>, system: System) -> Result<Image> {
    let written = text.text.trim().to_owned();
    let local = match LOCAL_PREFIXES.iter().find_map(|prefix| written.strip_prefix(prefix)) {
        Some(rest) => Some(rest.split_once(':').map_or((rest, None), |(it, tag)| (it, Some(tag)))),
        None => is_path(&written).then_some((&*written, None)),
    };
    let place = match local {
        Some((path, tag)) => ImagePlace::Local {
            path: Text { text: path.to_owned().into(), origin: text.origin }.host_path()?,
            tag: tag.map(str::to_owned),
        },
        None => ImagePlace::Registry(reference(written.trim_start_matches("docker://"))?),
    };
    Ok(Image { written, place, system })
}

fn is_path(text: &str) -> bool {
    text.starts_with(['.', '/']) || ARCHIVE_SUFFIXES.iter().any(|suffix| text.ends_with(suffix))
}

/// The error does not quote the text, which may hold a password.
fn reference(text: &str) -> Result<Reference> {
    let parsed = text.parse::<Reference>().map_err(|cause| {
        Diagnostic::new(format!("this is not the name of an image: {cause}")).help(
            "write it like \"registry.example.org/team/ci:2026\", \"oci:FOLDER\" or \"ci.tar\"",
        )
    })?;
    match parsed.digest() {
        Some(digest) if !digest.starts_with("sha256:") => {
            Err(Diagnostic::new("the digest of an image must start with `sha256:`"))
        }
        _ => Ok(parsed),
    }
}
