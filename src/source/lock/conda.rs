//! The pin of a set of conda packages.

use serde::{Deserialize, Serialize};

use crate::model::digest::Digest;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::source) struct CondaQuestion {
    pub(in crate::source) channels: Vec<String>,
    pub(in crate::source) platform: String,
    pub(in crate::source) specs: Vec<String>,
    pub(in crate::source) dependencies: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::source) struct CondaPin {
    channels: Vec<String>,
    pub(in crate::source) platform: String,
    specs: Vec<String>,
    dependencies: bool,
    /// Sorted by name, each name once.
    #[serde(deserialize_with = "by_name")]
    pub(in crate::source) files: Vec<CondaFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CondaFile {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) build: String,
    /// One of the pin's `channels`.
    pub(crate) channel: String,
    /// From the top of the channel: `SUBDIR/FILE`.
    pub(crate) path: String,
    pub(crate) size: i64,
    pub(crate) sha256: Digest,
}

impl CondaPin {
    pub(in crate::source) fn new(question: CondaQuestion, mut files: Vec<CondaFile>) -> Self {
        let CondaQuestion { channels, platform, specs, dependencies } = question;
        files.sort_by(|a, b| a.name.cmp(&b.name));
        Self { channels, platform, specs, dependencies, files }
    }

    pub(super) fn question(&self) -> CondaQuestion {
        let mut specs = self.specs.clone();
        specs.sort();
        CondaQuestion {
            channels: self.channels.clone(),
            platform: self.platform.clone(),
            specs,
            dependencies: self.dependencies,
        }
    }
}

impl CondaFile {
    /// As in the file's name. A version has no `-`.
    pub(in crate::source) fn version_and_build(&self) -> String {
        format!("{}-{}", self.version, self.build)
    }
}

fn by_name<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<CondaFile>, D::Error> {
    let mut files = Vec::<CondaFile>::deserialize(deserializer)?;
    files.sort_by(|a, b| a.name.cmp(&b.name));
    match files.windows(2).find(|pair| pair[0].name == pair[1].name) {
        Some(pair) => Err(serde::de::Error::custom(format!(
            "one pin lists `{}` twice; delete one of the lines",
            pair[0].name
        ))),
        None => Ok(files),
    }
}
