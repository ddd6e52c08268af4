//! Build folders that outlive their step: for `--incremental`, and for `frit shell --failed`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::model::derivation::{Derivation, Script};
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::tree::{self, Builder, Dir, Name, Node, Tree};
use crate::store::{At, StateDir, Store};
use crate::sys::remove_tree;

const VERSION: u32 = 1;

/// What the kept folders were last brought up to. It has its own copy of the listings, since `gc`
/// may take those of an old input.
#[derive(Serialize, Deserialize)]
struct State {
    version: u32,
    /// The key of the script without its inputs' contents.
    setting: Digest,
    /// One folder, with an entry for each input.
    inputs: Digest,
    listings: Vec<String>,
}

/// One cell's `/build`, and its own view of its inputs, in which what changed has a newer time.
pub(super) struct IncrementalDir(StateDir);

impl IncrementalDir {
    pub(super) fn open(store: &Store, cell: Digest, script: &Script) -> Result<Self> {
        let kept = Self(store.state_dir("kept", cell)?);
        let (state_file, build, views) =
            (kept.0.path().join("state.json"), kept.build(), kept.inputs());
        let names_only =
            script.inputs.keys().map(|name| (name.clone(), Node::Dir(Digest::of(b""))));
        let setting =
            Derivation::Script(Box::new(Script { inputs: names_only.collect(), ..script.clone() }))
                .key();
        let old = last_inputs(&state_file, setting);
        // If this is cut short, the next run must start clean.
        remove_tree(&state_file).at("remove", &state_file)?;
        if old.is_none() {
            for folder in [&build, &views] {
                remove_tree(folder).at("remove", folder)?;
                fs_err::create_dir(folder)?;
            }
        }
        let new = all_inputs(store, &script.inputs)?;
        store.update_for_step(old.as_ref(), &new, &views, false)?;
        let copied = |inputs: &Tree| match script
            .workdir
            .as_ref()
            .map(|name| inputs.dir(inputs.digest()).get(&Name::new(name).ok()?))
        {
            None => Ok(Builder::default().finish()),
            Some(Some(Node::Dir(digest))) => inputs.subtree(*digest).map_err(Fault::step),
            Some(_) => Err(Fault::step("the workdir is a file, not a folder")),
        };
        store.update_for_step(
            old.as_ref().map(copied).transpose()?.as_ref(),
            &copied(&new)?,
            &build,
            true,
        )?;
        let listings = new.dirs().map(|(_, dir)| BASE64_STANDARD.encode(dir.encode())).collect();
        let state = State { version: VERSION, setting, inputs: new.digest(), listings };
        fs_err::write(&state_file, serde_json::to_vec(&state).map_err(Fault::machine)?)?;
        Ok(kept)
    }

    pub(super) fn build(&self) -> PathBuf {
        self.0.path().join("build")
    }

    /// What a step sees as `/in`.
    pub(super) fn inputs(&self) -> PathBuf {
        self.0.path().join("in")
    }
}

/// The inputs of the last run, or `None` if the folders must start clean.
fn last_inputs(state_file: &Path, setting: Digest) -> Option<Tree> {
    let state: State = serde_json::from_slice(&std::fs::read(state_file).ok()?).ok()?;
    if (state.version, state.setting) != (VERSION, setting) {
        return None;
    }
    let decode = |text| {
        Dir::decode(&BASE64_STANDARD.decode(text).ok()?).ok().map(|dir| (dir.digest(), dir.into()))
    };
    let dirs: HashMap<_, std::sync::Arc<Dir>> =
        state.listings.iter().map(decode).collect::<Option<_>>()?;
    Tree::load::<tree::Error>(state.inputs, |digest| Ok(dirs.get(&digest).cloned())).ok()
}

fn all_inputs(store: &Store, inputs: &BTreeMap<String, Node>) -> Result<Tree> {
    let entries =
        inputs.iter().map(|(name, node)| Ok((Name::new(name).map_err(Fault::user)?, node.clone())));
    Ok(store.tree(store.add_dir(Dir(entries.collect::<Result<_>>()?))?)?)
}

/// The `/build` that a cell's last failure left. A plain `frit gc` removes it.
pub(crate) struct FailedBuildDir(StateDir);

impl FailedBuildDir {
    pub(crate) fn open(store: &Store, cell: Digest) -> Result<Self> {
        Ok(Self(store.state_dir(crate::store::gc::DISPOSABLE, cell)?))
    }

    pub(super) fn keep(&self, build: &Path, script: &Script) -> Result<()> {
        let (derivation, place) = (self.0.path().join("derivation.json"), self.build());
        for old in [&derivation, &place] {
            remove_tree(old).at("remove", old)?;
        }
        fs_err::rename(build, &place)?;
        Ok(fs_err::write(
            derivation,
            serde_json::to_vec(&(VERSION, script)).map_err(Fault::machine)?,
        )?)
    }

    /// The script that failed, if one did.
    pub(crate) fn script(&self) -> Option<Script> {
        let stored =
            serde_json::from_slice(&std::fs::read(self.0.path().join("derivation.json")).ok()?);
        stored
            .ok()
            .and_then(|(version, script): (u32, Script)| (version == VERSION).then_some(script))
    }

    pub(crate) fn build(&self) -> PathBuf {
        self.0.path().join("build")
    }
}
