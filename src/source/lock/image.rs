//! The pin of an image, for one platform.

use serde::{Deserialize, Serialize};

use crate::model::digest::Digest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::source) struct ImagePin {
    /// As the recipe names it. A path is relative to the project.
    pub(in crate::source) name: String,
    pub(in crate::source) platform: String,
    /// Of its manifest. An old `docker save` file has none, and gives that of its configuration.
    pub(in crate::source) sha256: Digest,
    /// Each is `NAME=VALUE`.
    pub(in crate::source) env: Vec<String>,
    /// Lowest first.
    pub(in crate::source) layers: Vec<Blob>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::source) struct Blob {
    pub(in crate::source) sha256: Digest,
    #[serde(deserialize_with = "super::format::writable")]
    pub(in crate::source) size: u64,
}
