//! Makes the tree of a commit, with its submodules, and with a work tree's edits laid over it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::blobs::{BlobReader, Blobs};
use super::gitmodules::{self, is_on_this_machine};
use super::mirror::Mirror;
use super::partial::PartialClone;
use super::repository::{Repository, records};
use crate::model::derivation::Builtin;
use crate::model::digest::Digest;
use crate::model::tree::{Builder, LinkTarget, Name, Node, Tree, TreePath};
use crate::source::error::shown;
use crate::source::lock::{Commit, GitPin, Pin};
use crate::source::own_files::OwnFiles;
use crate::source::program::without_passwords;
use crate::source::select::{Leaf, Selected, Selection, joined};
use crate::source::{Context, Error, Result, VERSION};
use crate::sys;

const MAX_NESTING: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Revision {
    pub(crate) commit: String,
    /// The source has edits that the commit lacks.
    pub(crate) dirty: bool,
    /// Of the commit, in seconds since 1970.
    pub(crate) time: u64,
}

#[derive(Clone)]
pub(super) enum Home {
    Local(PathBuf),
    Remote(String),
}

#[derive(Clone)]
pub(super) struct Checkout {
    home: Home,
    commit: Commit,
    /// By their paths in this repository.
    pub(super) edits: BTreeMap<TreePath, Edit>,
}

#[derive(Clone)]
pub(super) enum Edit {
    Remove,
    /// A file's bytes are in the store.
    Put(Leaf),
    Submodule(Checkout),
}

impl Checkout {
    pub(super) fn of(home: Home, commit: Commit) -> Self {
        Self { home, commit, edits: BTreeMap::new() }
    }

    fn describe_edits(&self) -> Value {
        let describe = |edit: &Edit| match edit {
            Edit::Remove => json!("removed"),
            Edit::Put(Leaf::Folder) => json!("folder"),
            Edit::Put(Leaf::File(file)) => json!(file),
            Edit::Put(Leaf::Link(target)) => {
                json!({"link": target.as_bytes().escape_ascii().to_string()})
            }
            Edit::Submodule(inner) => {
                json!({"commit": inner.commit, "edits": inner.describe_edits()})
            }
        };
        let name = |path: &TreePath| joined(path.names()).escape_ascii().to_string();
        Value::Object(self.edits.iter().map(|(path, edit)| (name(path), describe(edit))).collect())
    }
}

pub(in crate::source) struct Export {
    pub(in crate::source) revision: Revision,
    checkout: Checkout,
    submodules: bool,
    selection: Selection,
    pin: Option<GitPin>,
    /// The paths that are left out of the commit, sorted.
    pub(super) without: Vec<Vec<u8>>,
    /// Where a file with the commit's name and time is added.
    pub(in crate::source) commit_file: Option<TreePath>,
}

impl Export {
    pub(super) fn new(
        checkout: Checkout,
        time: u64,
        submodules: bool,
        selection: Selection,
        pin: Option<GitPin>,
    ) -> Self {
        let revision = Revision {
            commit: checkout.commit.to_string(),
            dirty: !checkout.edits.is_empty(),
            time,
        };
        Self {
            revision,
            checkout,
            submodules,
            selection,
            pin,
            without: Vec::new(),
            commit_file: None,
        }
    }

    /// A commit that is known already, from the store's mirror of `url`.
    pub(in crate::source) fn of_commit(
        url: &str,
        commit: Commit,
        time: u64,
        submodules: bool,
        selection: Selection,
    ) -> Self {
        Self::new(
            Checkout::of(Home::Remote(url.to_owned()), commit),
            time,
            submodules,
            selection,
            None,
        )
    }

    /// Leaves out those of `own_files` that lie in the work tree of a local repository.
    pub(in crate::source) fn leave_out(
        &mut self,
        context: &Context,
        own_files: &OwnFiles,
    ) -> Result {
        let Home::Local(folder) = &self.checkout.home else { return Ok(()) };
        match Repository::at(folder, &context.events).top() {
            Ok(top) => self.without = own_files.inside(&top).0,
            // A bare repository has no work tree.
            Err(Error::NotRepository { .. }) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn leaves_out(&self, path: &[Name]) -> bool {
        !self.without.is_empty() && self.without.binary_search(&joined(path)).is_ok()
    }

    /// Holds no URL: a commit is the same wherever it comes from.
    pub(in crate::source) fn builtin(&self) -> Builtin {
        let mut builtin =
            Builtin::new("git", VERSION).with("commit", self.checkout.commit.as_str());
        if self.submodules {
            builtin = builtin.with("submodules", true);
        }
        if self.revision.dirty {
            builtin = builtin.with("edits", self.checkout.describe_edits());
        }
        if !self.without.is_empty() {
            let paths = self.without.iter().map(|path| path.escape_ascii().to_string());
            builtin = builtin.with("without", Vec::from_iter(paths));
        }
        if let Some(path) = &self.commit_file {
            let path = joined(path.names()).escape_ascii().to_string();
            builtin = builtin.with("commit_file", path).with("time", self.revision.time);
        }
        self.selection.add_to(builtin)
    }

    pub(in crate::source) fn store(&self, context: &Context) -> Result<Digest> {
        let mut exporting =
            Exporting { context, export: self, selected: Selected::new(&self.selection) };
        let submodules =
            exporting.files(&self.checkout, &[]).map_err(|error| match (&self.pin, error) {
                (Some(pin), gone @ Error::NoSuchCommit { .. })
                    if pin.reference != pin.commit.as_str() =>
                {
                    context.lock.expire(&Pin::Git(pin.clone()), gone)
                }
                (_, other) => other,
            })?;
        exporting.submodules(submodules, 0)?;
        let mut tree = exporting.selected.finish()?;
        if let Some(path) = &self.commit_file {
            tree = self.with_commit_file(context, &tree, path)?;
        }
        Ok(context.store.add_tree(&tree)?)
    }

    /// A committed file of that name is replaced, as a project may keep one for other builds.
    fn with_commit_file(&self, context: &Context, tree: &Tree, path: &TreePath) -> Result<Tree> {
        if matches!(tree.get(path), Ok(Node::Dir(_))) {
            return Err(Error::invalid(
                path,
                "a place for `commit_file`: the source has such a folder",
            ));
        }
        let Revision { commit, dirty, time } = &self.revision;
        let text = format!("{commit}{}\n{time}\n", if *dirty { "-dirty" } else { "" });
        let mut builder = Builder::default();
        builder.add_tree(&[], tree)?;
        builder.add_file(path.names(), context.store.add_bytes(text.as_bytes(), false)?)?;
        Ok(builder.finish())
    }
}

struct Exporting<'a> {
    context: &'a Context<'a>,
    export: &'a Export,
    selected: Selected<'a>,
}

/// Submodules, each with its path from the top of the whole source.
type Submodules = Vec<(Vec<Name>, Checkout)>;

impl Exporting<'_> {
    fn submodules(&mut self, submodules: Submodules, nesting: usize) -> Result {
        for (path, checkout) in submodules {
            let failure = |reason: String| Error::Submodule { path: shown(&joined(&path)), reason };
            if nesting >= MAX_NESTING {
                return Err(failure("submodules are nested too deeply".to_owned()));
            }
            match self.files(&checkout, &path) {
                Err(gone @ Error::NoSuchCommit { .. }) => return Err(failure(gone.to_string())),
                inner => self.submodules(inner?, nesting + 1)?,
            }
        }
        Ok(())
    }

    /// Adds one repository's entries at `at`. Its submodules are left until its mirror is free
    /// again, since one of them may live in the same repository.
    fn files(&mut self, checkout: &Checkout, at: &[Name]) -> Result<Submodules> {
        let (local, mirror);
        let (repository, id) = match &checkout.home {
            Home::Local(folder) => {
                local = Repository::at(folder, &self.context.events);
                (&local, Digest::of(sys::bytes_of(&folder)))
            }
            Home::Remote(url) => {
                let repository = without_passwords(url);
                let id = Digest::of(repository.as_bytes());
                mirror = Mirror::open(self.context, url)?;
                if !mirror.get(&checkout.commit)? {
                    let commit = checkout.commit.to_string();
                    return Err(Error::NoSuchCommit { repository, commit });
                }
                (&mirror.repository, id)
            }
        };
        let mut blobs = Blobs::open(self.context, id)?;
        let mut submodules = self.committed(checkout, repository, &mut blobs, at)?;
        blobs.save()?;
        for (inner, edit) in &checkout.edits {
            let path = [at, inner.names()].concat();
            match edit {
                Edit::Remove => {}
                Edit::Put(leaf) => self.selected.offer(&path, leaf.clone())?,
                Edit::Submodule(inner) => {
                    self.selected.offer(&path, Leaf::Folder)?;
                    submodules.push((path, inner.clone()));
                }
            }
        }
        Ok(submodules)
    }

    fn committed(
        &mut self,
        checkout: &Checkout,
        repository: &Repository,
        blobs: &mut Blobs,
        at: &[Name],
    ) -> Result<Submodules> {
        let listing =
            repository.read(["ls-tree", "-r", "-z", "--full-tree", checkout.commit.as_str()])?;
        if matches!(checkout.home, Home::Local(_)) {
            self.fetch_absent(checkout, repository, blobs, at, &listing)?;
        }
        let mut reader = BlobReader::start(repository)?;
        let mut submodules = Vec::new();
        for record in records(&listing) {
            let unreadable =
                || Error::Program { doing: "listing a commit".to_owned(), said: shown(record) };
            let (mode, object, inner) = parse_entry(record).ok_or_else(unreadable)?;
            let inner = TreePath::parse(inner)?;
            let path = [at, inner.names()].concat();
            if checkout.edits.contains_key(&inner) {
                continue;
            }
            if mode == "160000" {
                self.selected.offer(&path, Leaf::Folder)?;
                if self.export.submodules && self.export.selection.reaches(&path) {
                    let commit = Commit::try_from(object.to_owned()).map_err(|_| unreadable())?;
                    let home = self.home_of(checkout, repository, &inner, &commit)?;
                    submodules.push((path, Checkout::of(home, commit)));
                }
            } else if self.selected.wants(&path, false) && !self.export.leaves_out(&path) {
                let file = blobs.file(&mut reader, object, mode == "100755")?;
                let leaf = match mode {
                    "120000" if file.size > 4096 => {
                        return Err(crate::model::tree::Error::LinkTarget.into());
                    }
                    "120000" => Leaf::Link(LinkTarget::new(self.context.store.read_file(&file)?)?),
                    _ => Leaf::File(file),
                };
                self.selected.add(&path, leaf)?;
            }
        }
        Ok(submodules)
    }

    /// Gets the blobs of `listing` that are needed and that a partial clone lacks, in one fetch.
    fn fetch_absent(
        &self,
        checkout: &Checkout,
        repository: &Repository,
        blobs: &Blobs,
        at: &[Name],
        listing: &[u8],
    ) -> Result {
        let Some(clone) = PartialClone::of(repository)? else { return Ok(()) };
        let (mut absent, mut needed) = (clone.absent_from(&checkout.commit)?, Vec::new());
        for (mode, object, inner) in records(listing).filter_map(parse_entry) {
            if !absent.contains(object) {
                continue;
            }
            let inner = TreePath::parse(inner)?;
            if !checkout.edits.contains_key(&inner)
                && self.export.selection.place(&[at, inner.names()].concat(), false).is_some()
                && !blobs.holds(object, mode == "100755")?
            {
                absent.remove(object);
                needed.push(object);
            }
        }
        clone.fetch(self.context, &needed)
    }

    /// Where to get a submodule's commit: from a clone on this disk if one has it, else by its URL.
    fn home_of(
        &self,
        parent: &Checkout,
        repository: &Repository,
        path: &TreePath,
        commit: &Commit,
    ) -> Result<Home> {
        let failure =
            |reason: &str| Error::Submodule { path: path.to_string(), reason: reason.to_owned() };
        let (name, url) = gitmodules::declared(repository, &parent.commit, path)?
            .ok_or_else(|| failure("`.gitmodules` gives no URL for it"))?;
        let base = match &parent.home {
            Home::Remote(base) => base.clone(),
            Home::Local(folder) => {
                let checked_out = repository.top().ok().map(|top| top.join(path.to_path_buf()));
                let kept = repository.own_path(OsStr::new(&format!("modules/{name}")))?;
                let clones = checked_out.filter(|folder| folder.join(".git").exists()).into_iter();
                for clone in clones.chain(Some(kept).filter(|kept| kept.join("HEAD").exists())) {
                    let found =
                        Repository::at(&clone, &self.context.events).commit(commit.as_str())?;
                    if found.is_some() {
                        return Ok(Home::Local(clone));
                    }
                }
                match repository.ask(["config", "remote.origin.url"])? {
                    Ok(origin) => String::from_utf8_lossy(&origin).trim().to_owned(),
                    Err(_) => repository.top().unwrap_or(folder.clone()).display().to_string(),
                }
            }
        };
        let url = gitmodules::absolute_url(&base, &url);
        if is_on_this_machine(&url)
            && matches!(&parent.home, Home::Remote(base) if !is_on_this_machine(base))
        {
            return Err(failure("a remote repository may not name one on this machine"));
        }
        Ok(Home::Remote(url))
    }
}

/// The mode, the object's name and the path in a record of `git ls-tree`.
fn parse_entry(record: &[u8]) -> Option<(&str, &str, &[u8])> {
    let tab = record.iter().position(|&byte| byte == b'\t')?;
    let mut fields = str::from_utf8(&record[..tab]).ok()?.split(' ');
    Some((fields.next()?, fields.nth(1)?, &record[tab + 1..]))
}
