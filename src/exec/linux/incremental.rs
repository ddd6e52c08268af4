//! The `/build` that `--incremental` keeps for a cell.
//!
//! Build tools see only that a file is newer than what was made from it. So the folder is kept only
//! across edits of files, and only as a passing run left it. Any other change starts clean.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::backup::Backup;
use super::root;
use crate::model::derivation::{Derivation, Script};
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::tree::{self, Builder, Change, Dir, Name, Node, Tree, TreePath};
use crate::store::{At, StateDir, Store};
use crate::sys::{self, remove_tree};

const VERSION: u32 = 2;

const STATE: &str = "state.json";
const BUILD: &str = "build";
const INPUTS: &str = "in";
const COPIES: &str = "backup";
/// Exists from the start of a run until it has passed. It lists the paths in `INPUTS` that were
/// replaced since the last pass, each with a NUL after it.
const UNFINISHED: &str = "unfinished";

/// What the last passing run had, and left.
#[derive(Serialize, Deserialize)]
struct State {
    version: u32,
    /// The key of the script without its inputs' contents.
    setting: Digest,
    /// One folder, with an entry for each input.
    inputs: Digest,
    /// Those of `inputs`, since `gc` may take an old input from the store.
    listings: Vec<String>,
    /// In seconds since 1970.
    finished: u64,
    backup: Backup,
}

/// One cell's `/build`, and its own view of its inputs, in which what changed has a newer time.
pub(crate) struct IncrementalDir {
    folder: StateDir,
    setting: Digest,
    inputs: Tree,
    backup: Backup,
    /// Why the last run's files are of no use to the next, if there are any.
    pub(crate) why_clean: Option<String>,
}

impl IncrementalDir {
    fn new(store: &Store, cell: Digest, script: &Script) -> Result<Self> {
        let names_only =
            script.inputs.keys().map(|name| (name.clone(), Node::Dir(Digest::of(b""))));
        let setting = Script { inputs: names_only.collect(), ..script.clone() };
        Ok(Self {
            folder: store.state_dir("kept", cell)?,
            setting: Derivation::Script(Box::new(setting)).key(),
            inputs: all_inputs(store, &script.inputs)?,
            backup: Backup::default(),
            why_clean: None,
        })
    }

    pub(super) fn open(store: &Store, cell: Digest, script: &Script) -> Result<Self> {
        let mut kept = Self::new(store, cell, script)?;
        match kept.last_state().map(|state| kept.resume(state)) {
            Some(Ok(edits)) => kept.apply(store, script, edits)?,
            unusable => {
                kept.why_clean = unusable.and_then(Result::err);
                kept.start_clean(store, script)?;
            }
        }
        Ok(kept)
    }

    /// For a shell: opens the folder as the last run left it, passed or not, with the edits since.
    /// The next run undoes what the shell does. Returns `None` if no folder is kept.
    pub(crate) fn visit(store: &Store, cell: Digest, script: &Script) -> Result<Option<Self>> {
        let mut kept = Self::new(store, cell, &Script { tainted: true, ..script.clone() })?;
        if !kept.build().exists() {
            return Ok(None);
        }
        kept.begin(&mut BTreeSet::new())?;
        let state = kept.last_state().ok_or_else(|| "no run has passed in it".to_owned());
        match state.and_then(|state| kept.begin_edits(&state)) {
            // Nothing is restored, so the workdir too may hold files of a broken run.
            Ok(Edits { in_view, .. }) => {
                kept.apply(store, script, Edits { since_pass: in_view.clone(), in_view })?;
            }
            Err(reason) => kept.why_clean = Some(reason),
        }
        Ok(Some(kept))
    }

    pub(crate) fn build(&self) -> PathBuf {
        self.path(BUILD)
    }

    /// What a step sees as `/in`.
    pub(crate) fn inputs(&self) -> PathBuf {
        self.path(INPUTS)
    }

    /// Makes `/build` what the next run starts from. Call it once the script has passed. If this
    /// fails or is cut short, the run counts as a broken one.
    pub(super) fn keep(&self) -> io::Result<()> {
        let listing = |(_, dir): (_, &Arc<Dir>)| BASE64_STANDARD.encode(dir.encode());
        let state = State {
            version: VERSION,
            setting: self.setting,
            inputs: self.inputs.digest(),
            listings: self.inputs.dirs().map(listing).collect(),
            finished: sys::now(),
            backup: self.backup.renewed(&self.build(), &self.path(COPIES))?,
        };
        let new = self.path("state.new");
        fs_err::write(&new, serde_json::to_vec(&state)?)?;
        // Or after a power cut, the state could vouch for objects that never reached the disk.
        rustix::fs::syncfs(fs_err::File::open(&new)?.file())?;
        fs_err::rename(new, self.path(STATE))?;
        state.backup.prune(&self.path(COPIES))?;
        remove_tree(&self.path(UNFINISHED))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn last_state(&self) -> Option<State> {
        let state: State = serde_json::from_slice(&std::fs::read(self.path(STATE)).ok()?).ok()?;
        (state.version == VERSION).then_some(state)
    }

    /// Brings `/build` to where the last passing run left it, and returns what was edited since.
    /// The error says why the run must start clean.
    fn resume(&mut self, state: State) -> Result<Edits, String> {
        let was_broken = self.path(UNFINISHED).exists();
        let edits = self.begin_edits(&state)?;
        if was_broken {
            state.backup.restore(&self.build(), &self.path(COPIES)).map_err(not_undone)?;
        }
        self.backup = state.backup;
        Ok(edits)
    }

    /// Returns what was edited since the run of `state`, and notes that it is about to be replaced.
    fn begin_edits(&self, state: &State) -> Result<Edits, String> {
        if state.setting != self.setting {
            return Err("its root, script, environment or list of inputs has changed".into());
        }
        let old = state.input_tree().ok_or("its kept state is damaged")?;
        let since_pass = old.changes_to(&self.inputs);
        if let Some(reason) = since_pass.iter().find_map(unseen_by_times) {
            return Err(reason);
        }
        let mut in_view: BTreeSet<_> = since_pass.iter().map(|edit| edit.path.clone()).collect();
        self.begin(&mut in_view).map_err(not_undone)?;
        wait_until_after(state.finished)?;
        let edit = |path| Ok(Change { new: Some(self.inputs.get(&path)?), old: None, path });
        let in_view = in_view.into_iter().map(edit).collect::<Result<_, tree::Error>>();
        Ok(Edits { since_pass, in_view: in_view.map_err(|_| "its kept state is damaged")? })
    }

    /// Notes durably that a run has begun and will replace `paths`. Adds those of broken runs.
    fn begin(&self, paths: &mut BTreeSet<TreePath>) -> io::Result<()> {
        let mut options = fs_err::OpenOptions::new();
        let mut file = options.create(true).read(true).append(true).open(self.path(UNFINISHED))?;
        let (mut earlier, mut added) = (Vec::new(), Vec::new());
        file.read_to_end(&mut earlier)?;
        let earlier = earlier.split(|&byte| byte == 0).filter(|path| !path.is_empty());
        let earlier: Result<BTreeSet<_>, _> = earlier.map(TreePath::parse).collect();
        let mut earlier = earlier.map_err(io::Error::other)?;
        for path in paths.difference(&earlier) {
            added.extend(sys::bytes_of(&path.to_path_buf()).iter().chain(&[0]));
        }
        paths.append(&mut earlier);
        file.write_all(&added)?;
        file.sync_all()?;
        fs_err::File::open(self.folder.path())?.sync_all()
    }

    fn apply(&self, store: &Store, script: &Script, edits: Edits) -> Result<()> {
        store.update_for_step(&edits.in_view, &self.inputs())?;
        let in_workdir = |edit: Change| {
            let (input, inner) = edit.path.names().split_first()?;
            let is_copied = script.workdir.as_ref()?.as_bytes() == input.as_bytes();
            is_copied.then(|| Change { path: inner.into(), old: None, new: edit.new })
        };
        let in_workdir: Vec<_> = edits.since_pass.into_iter().filter_map(in_workdir).collect();
        Ok(store.update_for_step(&in_workdir, &self.build())?)
    }

    fn start_clean(&self, store: &Store, script: &Script) -> Result<()> {
        // The state goes first: if this is cut short, the next run must start clean too.
        for path in [STATE, UNFINISHED, COPIES, BUILD, INPUTS].map(|name| self.path(name)) {
            remove_tree(&path).at("remove", &path)?;
        }
        [self.build(), self.inputs()].iter().try_for_each(fs_err::create_dir)?;
        store.link_for_step(&root::parts(&script.root), &self.inputs, &self.inputs())?;
        let workdir = match script.workdir.as_ref().map(|name| script.inputs.get(name)) {
            None => Builder::default().finish(),
            Some(Some(Node::Dir(digest))) => store.tree(*digest)?,
            Some(_) => return Err(Fault::step("the workdir is a file, not a folder")),
        };
        Ok(store.copy_for_step(&workdir, &self.build())?)
    }
}

fn not_undone(error: io::Error) -> String {
    format!("its last run could not be undone: {error}")
}

/// The files to replace, by their paths in `/in`.
struct Edits {
    since_pass: Vec<Change>,
    /// Also those that a broken run had replaced.
    in_view: Vec<Change>,
}

impl State {
    fn input_tree(&self) -> Option<Tree> {
        let decode = |text| {
            let dir = Dir::decode(&BASE64_STANDARD.decode(text).ok()?).ok()?;
            Some((dir.digest(), Arc::new(dir)))
        };
        let dirs: HashMap<_, _> = self.listings.iter().map(decode).collect::<Option<_>>()?;
        Tree::load::<tree::Error>(self.inputs, |digest| Ok(dirs.get(&digest).cloned())).ok()
    }
}

/// Describes a change that a newer time would not make a build tool act on. A deleted source stays
/// in its archive, a new header hides an old one, and a link has the time of what it leads to.
fn unseen_by_times(change: &Change) -> Option<String> {
    let what = match (&change.old, &change.new) {
        (Some(Node::File(old)), Some(Node::File(new))) if old.executable == new.executable => {
            return None;
        }
        (Some(Node::File(_)), Some(Node::File(_))) => "has another mode",
        (Some(Node::Link(_)), Some(Node::Link(_))) => "has another target",
        (Some(_), Some(_)) => "is of another kind",
        (Some(_), None) => "is gone",
        (None, _) => "is new",
    };
    Some(format!("/in/{} {what}", change.path))
}

/// Waits until the second `finished` is over. Python's bytecode, rsync and some shells compare
/// whole seconds, and would miss an edit within it.
fn wait_until_after(finished: u64) -> Result<(), String> {
    /// File times come from a clock that lags by up to one tick.
    const TICK: Duration = Duration::from_millis(20);

    if finished > sys::now() {
        return Err("the clock was set back".into());
    }
    let over = UNIX_EPOCH + Duration::from_secs(finished + 1) + TICK;
    std::thread::sleep(over.duration_since(SystemTime::now()).unwrap_or_default());
    Ok(())
}

fn all_inputs(store: &Store, inputs: &BTreeMap<String, Node>) -> Result<Tree> {
    let entries =
        inputs.iter().map(|(name, node)| Ok((Name::new(name).map_err(Fault::user)?, node.clone())));
    Ok(store.tree(store.add_dir(Dir(entries.collect::<Result<_, Fault>>()?))?)?)
}
