//! Finds one platform's image among indexes and manifests, wherever those are kept.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::digest::Digest;
use crate::model::system::System;
use crate::source::lock::{Blob, ImagePin};
use crate::source::{Error, Result};

/// For an index, a manifest or a configuration. Registries accept manifests of up to 4 MiB.
pub(super) const MAX_DOCUMENT: u64 = 16 << 20;
/// How many documents are read in the search for a platform.
const MAX_DOCUMENTS: usize = 256;

/// An index or a manifest, of OCI or of Docker.
#[derive(Deserialize)]
pub(super) struct Document {
    pub(super) manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: String,
    size: u64,
    platform: Option<Platform>,
    pub(super) annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Configuration {
    #[serde(flatten)]
    platform: Platform,
    config: Option<Defaults>,
}

#[derive(Deserialize)]
struct Defaults {
    #[serde(rename = "Env")]
    env: Option<Vec<String>>,
}

/// A registry or a layout. Both methods check the bytes against the digest.
pub(super) trait Documents {
    fn manifest(&self, blob: Blob) -> Result<Vec<u8>>;
    fn configuration(&self, blob: Blob) -> Result<Vec<u8>>;
}

pub(super) struct Search<'a> {
    pub(super) name: &'a str,
    pub(super) wanted: &'a Platform,
}

impl Search<'_> {
    /// The first image for the platform, starting from the document `top`, which has that digest.
    pub(super) fn run(
        &self,
        documents: &dyn Documents,
        top: (Digest, Document),
    ) -> Result<ImagePin> {
        let (mut next, mut ahead, mut others) = (Some(top), Vec::new(), BTreeSet::new());
        for _ in 0..MAX_DOCUMENTS {
            let Some((sha256, document)) = next else { return Err(self.lacks_platform(others)) };
            match document {
                Document { manifests: Some(listed), .. } => {
                    let fits =
                        |it: &Descriptor| it.platform.as_ref().is_none_or(|it| it.is(self.wanted));
                    let (fitting, unfit): (Vec<_>, Vec<_>) = listed.into_iter().partition(fits);
                    others
                        .extend(unfit.into_iter().filter_map(|it| Some(it.platform?.to_string())));
                    ahead.extend(fitting.into_iter().rev());
                }
                Document { config: Some(config), layers, .. } => {
                    let bytes = documents.configuration(config.document()?)?;
                    let configuration: Configuration = parse("configuration", &bytes)?;
                    if configuration.platform.is(self.wanted) {
                        let layers = layers.iter().flatten().map(Descriptor::layer);
                        return self.pin(sha256, configuration, layers.collect::<Result<_>>()?);
                    }
                    others.insert(configuration.platform.to_string());
                }
                _ => {
                    let text = "the manifest is neither OCI's nor of Docker's schema 2";
                    return Err(Error::malformed(text.to_owned()));
                }
            }
            let read =
                |blob: Blob| Ok((blob.sha256, parse("manifest", &documents.manifest(blob)?)?));
            next = ahead.pop().map(|it: Descriptor| it.document().and_then(read)).transpose()?;
        }
        Err(Error::malformed(format!("the image has more than {MAX_DOCUMENTS} manifests")))
    }

    pub(super) fn pin(
        &self,
        sha256: Digest,
        configuration: Configuration,
        layers: Vec<Blob>,
    ) -> Result<ImagePin> {
        if !configuration.platform.is(self.wanted) {
            return Err(self.lacks_platform([configuration.platform.to_string()].into()));
        }
        let env = configuration.config.and_then(|defaults| defaults.env).unwrap_or_default();
        Ok(ImagePin {
            name: self.name.to_owned(),
            platform: self.wanted.to_string(),
            sha256,
            env,
            layers,
        })
    }

    fn lacks_platform(&self, mut others: BTreeSet<String>) -> Error {
        // BuildKit lists its attestations under this one.
        others.remove("unknown/unknown");
        let others =
            if others.is_empty() { "none".into() } else { Vec::from_iter(others).join(", ") };
        let reason = format!("is not there for {}; its platforms are: {others}", self.wanted);
        Error::no_such_image(self.name, reason)
    }
}

impl Descriptor {
    fn blob(&self) -> Result<Blob> {
        let sha256 = self.digest.strip_prefix("sha256:").and_then(|digest| digest.parse().ok());
        let blob = sha256.filter(|_| i64::try_from(self.size).is_ok());
        blob.map(|sha256| Blob { sha256, size: self.size }).ok_or_else(|| {
            Error::malformed(format!(
                "`{}` of {} bytes is no blob with a SHA-256",
                self.digest, self.size
            ))
        })
    }

    fn document(&self) -> Result<Blob> {
        if self.size > MAX_DOCUMENT {
            return Err(Error::malformed(format!(
                "{} is larger than 16 MiB, which is the limit",
                self.digest
            )));
        }
        self.blob()
    }

    fn layer(&self) -> Result<Blob> {
        if !self.media_type.contains(".tar") || self.media_type.ends_with("+encrypted") {
            return Err(Error::malformed(format!(
                "frit cannot unpack a layer of type `{}`",
                self.media_type
            )));
        }
        self.blob()
    }
}

impl Platform {
    pub(super) fn of(system: &System) -> Self {
        let (architecture, variant) = match system.arch() {
            "x86_64" => ("amd64", None),
            "aarch64" => ("arm64", None),
            "i686" => ("386", None),
            "armv7l" | "armv7" => ("arm", Some("v7")),
            "powerpc64le" => ("ppc64le", None),
            "loongarch64" => ("loong64", None),
            same => (same, None),
        };
        Self {
            os: system.os().into(),
            architecture: architecture.into(),
            variant: variant.map(Into::into),
        }
    }

    /// A variant such as `amd64/v3` needs more of the processor than a system promises.
    fn is(&self, wanted: &Self) -> bool {
        let is_baseline = matches!(
            (&*self.architecture, self.variant.as_deref()),
            (_, None | Some("")) | ("amd64", Some("v1")) | ("arm64", Some("v8"))
        );
        (&self.os, &self.architecture) == (&wanted.os, &wanted.architecture)
            && (is_baseline || self.variant == wanted.variant)
    }
}

impl std::fmt::Display for Platform {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.os, self.architecture)?;
        self.variant.iter().try_for_each(|variant| write!(f, "/{variant}"))
    }
}

pub(super) fn parse<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|cause| Error::malformed(format!("the image's {what} is damaged: {cause}")))
}
