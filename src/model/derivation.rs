//! A cell with its inputs resolved, and the one encoding that its key is taken over.
//!
//! The encoding is JSON: fields in the order written here, maps sorted, and fields that are empty
//! or false left out, so that a new optional field changes no existing key.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::digest::Digest;
use crate::model::recipe_format::RecipeFormat;
use crate::model::system::System;
use crate::model::tree::Node;

const KEY_PREFIX: &[u8] = b"frit-derivation-1\n";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Derivation {
    Script(Box<Script>),
    Builtin(Builtin),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ScriptKind {
    Fetch,
    #[default]
    Build,
    Test,
    Bench,
}

/// All that a script can see, and all that decides what is made of its output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Script {
    pub(crate) kind: ScriptKind,
    /// [`RecipeFormat::sandbox_version`] of the script's project.
    pub(crate) sandbox: u32,
    pub(crate) system: System,
    pub(crate) run: Arc<str>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) shell: Vec<String>,
    /// Layers, lowest first.
    pub(crate) root: Vec<Digest>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) inputs: BTreeMap<String, Node>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) workdir: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) requires: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) results: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) metrics: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) shard: Option<Shard>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rounds: Option<u32>,
    /// What was probed of the host: `cpu`, `emulator`, and `device NAME` for each device.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) host: BTreeMap<String, Value>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) incremental: bool,
    /// Made in a kept build folder, or from something that was.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) tainted: bool,
    /// For a partial run of a test, the patterns of the cases that are judged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) cases: Vec<String>,
}

impl Script {
    /// The format of the script's project. A worker refuses a script of an unknown one beforehand.
    pub(crate) fn format(&self) -> RecipeFormat {
        RecipeFormat::from_sandbox_version(self.sandbox).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Shard {
    pub(crate) index: u32,
    pub(crate) of: u32,
}

/// Work that frit does itself: unpacking a source, installing packages, comparing metrics.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Builtin {
    pub(crate) tool: String,
    /// Raised when the same parameters and inputs would give another output.
    pub(crate) version: u32,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) parameters: BTreeMap<String, Value>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) inputs: BTreeMap<String, Node>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) tainted: bool,
}

impl Builtin {
    pub(crate) fn new(tool: &str, version: u32) -> Self {
        let (parameters, inputs) = Default::default();
        Self { tool: tool.to_owned(), version, parameters, inputs, tainted: false }
    }

    pub(crate) fn with(mut self, parameter: &str, value: impl Into<Value>) -> Self {
        let mut value = value.into();
        value.sort_all_objects();
        self.parameters.insert(parameter.to_owned(), value);
        self
    }
}

impl Derivation {
    pub(crate) fn key(&self) -> Digest {
        let mut bytes = Vec::with_capacity(512);
        bytes.extend(KEY_PREFIX);
        serde_json::to_writer(&mut bytes, self).expect("a derivation holds no link");
        Digest::of(&bytes)
    }

    /// What the lock files a `fetch` step's pin under: its key in format 1. So a project keeps its
    /// pins when it changes its format.
    pub(crate) fn pin_key(&self) -> Digest {
        let Self::Script(script) = self else { return self.key() };
        let sandbox = RecipeFormat::One.sandbox_version();
        Self::Script(Box::new(Script { sandbox, ..Script::clone(script) })).key()
    }

    pub(crate) fn encode(&self) -> Box<serde_json::value::RawValue> {
        serde_json::value::to_raw_value(self).expect("a derivation holds no link")
    }

    /// The key of an encoded derivation, which a later version of frit may have written.
    pub(crate) fn key_of(encoded: &str) -> Digest {
        Digest::of(&[KEY_PREFIX, encoded.as_bytes()].concat())
    }

    pub(crate) fn is_tainted(&self) -> bool {
        match self {
            Self::Script(script) => script.tainted,
            Self::Builtin(builtin) => builtin.tainted,
        }
    }

    /// The trees and files whose bytes the work reads.
    pub(crate) fn needs(&self) -> Vec<Node> {
        match self {
            Self::Script(script) => {
                let layers = script.root.iter().copied().map(Node::Dir);
                layers.chain(script.inputs.values().cloned()).collect()
            }
            Self::Builtin(builtin) => builtin.inputs.values().cloned().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::tree::File;

    /// If these change, every store and cache in use goes cold.
    #[test]
    fn keys_are_pinned() {
        let digest = Digest::of(b"");
        let file = Node::File(File { digest, size: 0, executable: true });
        let least = Script { sandbox: 1, run: "true".into(), ..Script::default() };
        let most = Script {
            kind: ScriptKind::Test,
            shell: vec!["bash".into(), "-e".into()],
            root: vec![digest],
            inputs: [("b".into(), file), ("a".into(), Node::Dir(digest))].into(),
            workdir: Some("a".into()),
            env: [("NAME".into(), "é\"\n".into())].into(),
            requires: ["gpu".into()].into(),
            results: vec!["junit.xml".into()],
            metrics: Some("m.csv".into()),
            shard: Some(Shard { index: 1, of: 2 }),
            rounds: Some(3),
            host: [("cpu".into(), "model".into())].into(),
            incremental: true,
            tainted: true,
            ..least.clone()
        };
        let builtin = Builtin::new("unpack", 1).with("z", serde_json::json!({"b": 1, "a": [true]}));
        let all = [
            Derivation::Script(least.into()),
            Derivation::Script(most.into()),
            Derivation::Builtin(builtin),
        ];
        for derivation in &all {
            let encoded = derivation.encode();
            assert_eq!(Derivation::key_of(encoded.get()), derivation.key());
            assert_eq!(&serde_json::from_str::<Derivation>(encoded.get()).unwrap(), derivation);
        }
        let pinned = [
            "44e83abc07a151418f56975a1a0d64946465c757df3811cc439054e7e53ce1e9",
            "446159826a13ab7e63b76161d807afe8db0e3bcfafb8708a5b914f3b4ccd7e02",
            "0961702ac633630277b2f42e833f47ca9536f8084ca2bf43aa0ef75d7c1c4846",
        ];
        assert_eq!(all.map(|one| one.key().to_string()), pinned);
    }
}
