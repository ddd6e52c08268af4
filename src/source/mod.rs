//! Gets trees in from outside: folders, downloads, git, apt repositories, conda channels, and images.
//!
//! Each takes two moves. Resolving finds out exactly what is meant, and gives a derivation; with a
//! pin in the lock it needs no network. Storing gets the bytes, and is left out when a record of
//! that derivation is at hand.

mod archive;
mod compression;
mod conda;
mod context;
mod debian;
mod download;
mod entries;
mod error;
#[cfg(test)]
mod fuzz;
mod git;
mod image;
mod included;
mod lock;
mod lzw;
mod network;
mod own_files;
mod patch;
mod path;
mod program;
mod select;
mod sparse;
mod unserved;
mod version;
mod web;

use archive::Packed;
use conda::Conda;
use context::Context;
pub(crate) use context::Memo;
use debian::Debian;
pub(crate) use debian::{Installation, Installer};
use download::{Download, Location};
pub(crate) use error::Error;
use error::Result;
pub(crate) use git::{Ancestor, Lineage, Revision, checked_out, uncommitted};
use image::Images;
pub(crate) use included::IncludedCommits;
pub(crate) use lock::{CondaFile, Lock, Options};
pub(crate) use network::host_network;
use own_files::OwnFiles;
use patch::Patch;
use path::Snapshot;
pub(crate) use program::without_passwords;
use select::Selection;
use version::VERSION;

use crate::model::derivation::{Builtin, Derivation};
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::recipe_format::RecipeFormat;
use crate::recipe::{Origin, Packages, Project, Source};
use crate::settings::Settings;
use crate::store::Store;

/// The sources of one project in one run, for any number of threads.
pub(crate) struct Sources<'a> {
    context: Context<'a>,
    debian: Debian,
    conda: Conda,
    images: Images,
    project: &'a Project,
    own_files: OwnFiles,
    /// What a `git` source leaves out of a commit. Format 1 leaves out only `xfail` files.
    own_files_in_commits: Option<OwnFiles>,
}

/// A source or a root of packages, known exactly.
pub(crate) struct Resolved {
    pub(crate) derivation: Derivation,
    /// Made of files on this disk, so not worth a look-up in a cache, or a push.
    pub(crate) local: bool,
    /// For a git source.
    pub(crate) revision: Option<Revision>,
    work: Work,
    patches: Vec<Patch>,
}

/// How to get the tree, before any patches.
enum Work {
    Snapshot(Snapshot),
    Url(Packed, Vec<Location>),
    LocalArchive(Packed, Snapshot),
    Git(git::Export),
    Conda(conda::Pinned),
    Image(image::Pinned),
    DebianSource(Packed, lock::SourcePin),
    Packages(debian::Root),
}

impl<'a> Sources<'a> {
    /// Reads the project's lock.
    pub(crate) fn new(
        store: &'a Store,
        memo: &'a dyn Memo,
        settings: &Settings,
        events: Events,
        project: &'a Project,
        options: Options,
    ) -> Result<Self> {
        let lock = Lock::of_project(project, &options, events.clone())?;
        let xfail_files = Vec::from_iter(project.xfail_files.values().map(|it| it.path.clone()));
        let recipes_and_lock = [&project.files[..], &xfail_files, &[lock.path().into()]].concat();
        let with_store = [&recipes_and_lock[..], &[store.path().to_owned()]].concat();
        let in_commits =
            if project.format >= RecipeFormat::Two { recipes_and_lock } else { xfail_files };
        let in_commits = Some(in_commits).filter(|files| !files.is_empty());
        let mut context = Context::new(store, memo, settings, events, lock, options.offline);
        context.reread = options.reread;
        context.copies = project.commits.iter().map(|copy| copy.top.clone()).collect();
        Ok(Self {
            own_files: OwnFiles(with_store),
            own_files_in_commits: in_commits.map(OwnFiles),
            project,
            debian: Debian::new(settings),
            conda: Conda::new(settings),
            images: Images::new(settings),
            context,
        })
    }

    pub(crate) fn resolve_source(&self, step: &str, source: &Source) -> Result<Resolved> {
        let patches = source.patches.iter().map(|path| Patch::read(path));
        let patches = patches.collect::<Result<_, _>>()?;
        Ok(Resolved::new(self.work_for(step, source)?, patches))
    }

    pub(crate) fn resolve_packages(&self, step: &str, packages: &Packages) -> Result<Resolved> {
        let format = self.project.format_of(step);
        let root = self.debian.pin_packages(&self.context, step, packages, format)?;
        Ok(Resolved::new(Work::Packages(root), Vec::new()))
    }

    fn work_for(&self, step: &str, source: &Source) -> Result<Work> {
        let Self { context, debian, project, own_files, own_files_in_commits, .. } = self;
        let format = &project.format_of(step);
        let home = source.included.map(|index| &project.included[index]);
        let files_of_home = home.map(OwnFiles::of_included);
        let own_files = files_of_home.as_ref().unwrap_or(own_files);
        let selection = Selection::of(source)?;
        Ok(match &source.origin {
            Origin::Path(path) if source.unpack && archive::is_archive_file(path, *format) => {
                let snapshot = Snapshot::take(context, own_files, path, &Selection::default())?;
                let sha256 = snapshot.only_file().ok_or(Error::Changed(path.clone()))?.digest;
                Work::LocalArchive(Packed::archive(sha256, selection), snapshot)
            }
            Origin::Path(path) => {
                Work::Snapshot(Snapshot::take(context, own_files, path, &selection)?)
            }
            Origin::Url { mirrors, sha256 } => {
                let mirrors = mirrors.iter().map(|mirror| Location::parse(mirror));
                let mirrors = mirrors.collect::<Result<Vec<_>, _>>()?;
                let names: Vec<_> = mirrors.iter().map(Location::file_name).collect();
                Work::Url(
                    Packed::named(*sha256, &names, source.unpack, *format, selection),
                    mirrors,
                )
            }
            Origin::Git { url, written, reference, submodules } => {
                let wanted = git::Wanted { url, written, reference, submodules: *submodules };
                let mut export = match home {
                    Some(home) => git::resolve_included(context, home, &wanted, selection)?,
                    None => git::resolve(context, own_files, step, &wanted, selection)?,
                };
                if let Some(own_files) = own_files_in_commits {
                    export.leave_out(context, own_files)?;
                }
                export.commit_file.clone_from(&source.commit_file);
                Work::Git(export)
            }
            Origin::Image(image) => Work::Image(self.images.pin(context, step, image, selection)?),
            Origin::Conda(wanted) => Work::Conda(self.conda.pin(context, step, wanted)?),
            Origin::Debian { package, suite, version } => {
                let pin = debian.pin_source(context, step, package, suite, version.as_deref())?;
                let names = [pin.file.file_name().as_bytes().to_vec()];
                let packed =
                    Packed::named(pin.file.sha256, &names, source.unpack, *format, selection);
                Work::DebianSource(packed, pin)
            }
        })
    }

    /// Puts the whole tree in the store. After an error that `is_stale`, resolve the step again.
    pub(crate) fn store(&self, resolved: &Resolved, installer: &dyn Installer) -> Result<Digest> {
        let Resolved { work, patches, .. } = resolved;
        if patches.is_empty() {
            return self.unpatched(work, installer);
        }
        // A base and a head often differ by a patch alone, and then share the unpacking.
        let tree = self.context.once(work.builtin(), || self.unpatched(work, installer))?;
        patch::apply(self.context.store, tree, patches)
    }

    fn unpatched(&self, work: &Work, installer: &dyn Installer) -> Result<Digest> {
        let Self { context, debian, .. } = self;
        match work {
            Work::Snapshot(snapshot) => snapshot.store(context),
            Work::Url(packed, mirrors) => {
                let (web, sha256) = (&context.web, packed.sha256);
                packed.unpack(context, Download { context, web, sha256, size: None }.from(mirrors)?)
            }
            Work::LocalArchive(packed, snapshot) => {
                snapshot.store(context)?;
                packed.unpack(context, snapshot.only_file().expect("resolving found the file"))
            }
            Work::Git(export) => export.store(context),
            Work::Image(pinned) => self.images.store(context, pinned),
            Work::Conda(pinned) => self.conda.install(context, pinned),
            Work::DebianSource(packed, pin) => {
                packed.unpack(context, debian.download_source(context, pin)?)
            }
            Work::Packages(root) => debian.make_root(context, root, installer),
        }
    }

    /// The commits that `references` name in a git repository now, whatever the lock says.
    pub(crate) fn commits(&self, url: &str, references: &[&str]) -> Result<Vec<String>> {
        git::commits(&self.context, url, references)
    }

    /// `tip` and its first parents, oldest first, less all that `known` descend from.
    pub(crate) fn first_parents(
        &self,
        url: &str,
        tip: &str,
        known: &[String],
    ) -> Result<Vec<Ancestor>> {
        git::first_parents(&self.context, url, tip, known)
    }

    pub(crate) fn lineage(&self, url: &str, commit: &str) -> Lineage {
        git::lineage(&self.context, url, commit)
    }

    /// The project's `frit.lock`, as this run sees it.
    pub(crate) fn lock(&self) -> &Lock {
        &self.context.lock
    }
}

impl Resolved {
    fn new(work: Work, patches: Vec<Patch>) -> Self {
        let mut builtin = work.builtin();
        if !patches.is_empty() {
            let digests = patches.iter().map(|patch| patch.digest().to_string());
            builtin = builtin.with("patches", digests.collect::<Vec<_>>());
        }
        let (local, revision) = match &work {
            Work::Snapshot(_) | Work::LocalArchive(..) => (true, None),
            Work::Git(export) => (export.revision.dirty, Some(export.revision.clone())),
            _ => (false, None),
        };
        Self { derivation: Derivation::Builtin(builtin), local, revision, work, patches }
    }
}

impl Work {
    fn builtin(&self) -> Builtin {
        match self {
            Self::Snapshot(snapshot) => {
                Builtin::new("snapshot", VERSION).with("tree", snapshot.digest().to_string())
            }
            Self::Url(packed, _)
            | Self::LocalArchive(packed, _)
            | Self::DebianSource(packed, _) => packed.builtin(),
            Self::Git(export) => export.builtin(),
            Self::Image(pinned) => pinned.builtin(),
            Self::Conda(pinned) => pinned.builtin(),
            Self::Packages(root) => root.builtin(),
        }
    }
}
