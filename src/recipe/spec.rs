//! What one cell of a step asks for, with every expression filled in and no trace of the file.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::digest::Digest;
use crate::model::size::ByteSize;
use crate::model::system::System;
use crate::model::tree::{Name, TreePath};

/// The kind of a step: the first word of its table's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Source,
    Packages,
    Fetch,
    Build,
    Test,
    Bench,
    Diff,
}

impl Kind {
    pub(crate) const ALL: [Self; 7] = [
        Self::Source,
        Self::Packages,
        Self::Fetch,
        Self::Build,
        Self::Test,
        Self::Bench,
        Self::Diff,
    ];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Packages => "packages",
            Self::Fetch => "fetch",
            Self::Build => "build",
            Self::Test => "test",
            Self::Bench => "bench",
            Self::Diff => "diff",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Everything about a cell but its references.
#[derive(Clone, Debug)]
pub(crate) enum Spec {
    Source(Arc<Source>),
    Packages(Arc<Packages>),
    Script(Arc<ScriptSpec>),
    Diff(Arc<DiffSpec>),
}

/// A snapshot of files. The fields apply in the order in which they stand here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub origin: Origin,
    pub unpack: bool,
    pub strip: u32,
    /// Empty for the whole tree.
    pub subdir: TreePath,
    /// Globs, known to be well formed.
    pub only: Vec<String>,
    pub skip: Vec<String>,
    /// Where a git source gets a file with its commit's name and time.
    pub commit_file: Option<TreePath>,
    /// Absolute paths.
    pub patches: Vec<PathBuf>,
    /// Set if the origin is the commit of this one of `Project::included`.
    pub included: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// An absolute path.
    Path(PathBuf),
    /// At least one `http:`, `https:` or absolute `file:` URL.
    Url {
        mirrors: Vec<String>,
        sha256: Digest,
    },
    Git {
        /// A URL, or the absolute path of a local repository.
        url: String,
        /// As the recipe spells it, which does not change when the project moves.
        written: String,
        reference: String,
        submodules: bool,
    },
    Debian {
        package: String,
        suite: String,
        version: Option<String>,
    },
    Image(Image),
    /// Written as a `packages` step.
    Conda(Conda),
}

impl Source {
    /// All that `origin` has, as it is.
    pub(super) fn whole(origin: Origin) -> Self {
        let (subdir, only, skip, patches) = Default::default();
        Self {
            origin,
            unpack: true,
            strip: 0,
            subdir,
            only,
            skip,
            patches,
            commit_file: None,
            included: None,
        }
    }

    /// The system that the files are for, if the origin has them for several.
    pub(crate) fn system(&self) -> Option<&System> {
        match &self.origin {
            Origin::Conda(Conda { system, .. }) | Origin::Image(Image { system, .. }) => {
                Some(system)
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Image {
    pub written: String,
    pub place: ImagePlace,
    pub system: System,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ImagePlace {
    Registry(oci_client::Reference),
    /// An OCI layout folder, or a tar file. The path is absolute.
    Local {
        path: PathBuf,
        tag: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Conda {
    /// Sorted, each once.
    pub specs: Vec<String>,
    /// At least one; an earlier one wins.
    pub channels: Vec<CondaChannel>,
    pub system: System,
    pub dependencies: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CondaChannel {
    /// A name, a URL with no credentials, or a folder.
    pub written: String,
    /// The absolute path of a channel on this disk.
    pub folder: Option<PathBuf>,
}

/// A root of Debian packages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Packages {
    /// Of Debian's own archive; `None` for `suite = false`.
    pub suite: Option<String>,
    pub repositories: Vec<Repository>,
    /// Sorted, each name once.
    pub install: Vec<String>,
    pub system: System,
    pub base: bool,
}

/// An apt repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Repository {
    /// An `http:`, `https:` or absolute `file:` URL. It may hold a password.
    pub url: String,
    /// The URL without credentials or a last slash. It does not change when the project moves.
    pub name: String,
    /// That of a flat repository ends in a slash.
    pub suite: String,
    /// Sorted, each name once. A flat repository has none.
    pub components: Vec<String>,
    /// The absolute path of the keys that sign it.
    pub key: PathBuf,
}

/// A `fetch`, `build`, `test` or `bench` step, without the keys that name other steps.
/// Keys that its kind does not have are at their defaults.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ScriptSpec {
    pub run: Arc<str>,
    /// The command that is given the script's file; `None` for `/bin/sh -eu`.
    pub shell: Option<Vec<String>>,
    /// The input that `/build` starts as a copy of.
    pub workdir: Option<Name>,
    pub env: BTreeMap<String, String>,
    pub system: System,
    /// Sorted, each label once.
    pub requires: Vec<String>,
    /// Whether `host` lists `cpu`.
    pub host_cpu: bool,
    /// Sorted, each name once.
    pub profiles: Vec<String>,
    /// The project names an emulator for its system.
    pub has_emulator: bool,
    /// Relative to `/out`; `None` for `metrics.jsonl`.
    pub metrics: Option<TreePath>,
    pub cores: Cores,
    pub memory: Option<ByteSize>,
    pub timeout: Option<Duration>,
    pub incremental: bool,
    /// Sorted, each name once; each is fit to be a folder's name.
    pub caches: Vec<String>,
    /// Those of `caches` that travel.
    pub shared_caches: Vec<String>,
    /// Reports, relative to `/out`; empty if the exit status alone decides.
    pub results: Vec<TreePath>,
    /// At least 1.
    pub shards: u32,
    pub retries: u32,
    /// Only the entries whose `when` matches the cell.
    pub xfail: Vec<Xfail>,
    /// Sorted, each name once.
    pub devices: Vec<String>,
    /// At least 1.
    pub rounds: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cores {
    /// At least 1.
    Count(u32),
    All,
}

impl Default for Cores {
    fn default() -> Self {
        Self::Count(1)
    }
}

impl Cores {
    /// How many that is, of `available`.
    pub(crate) fn of(self, available: u32) -> u32 {
        match self {
            Self::Count(count) => count.min(available),
            Self::All => available,
        }
    }
}

/// Tests that are expected to fail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Xfail {
    /// A glob over the names of tests, known to be well formed.
    pub tests: String,
    /// Empty if the recipe gives none.
    pub reason: String,
    /// Which table of the step's `xfail_file` it comes from, if it does.
    pub table: Option<usize>,
}

/// A `diff` step, without the step that it compares.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DiffSpec {
    pub axis: String,
    pub base: String,
    /// At least one.
    pub heads: Vec<String>,
    pub group: Vec<String>,
    /// For each metric, the fraction by which its total may worsen: 0.005 for `"0.5%"`.
    pub fail_above: BTreeMap<String, f64>,
    /// The same for each single row.
    pub fail_row_above: BTreeMap<String, f64>,
    pub max_differing: Option<u32>,
    /// As written; a format may have a default.
    pub max_missing: Option<f64>,
    /// The metrics whose total is a geometric mean.
    pub geomeans: Vec<String>,
    /// A program and its first arguments. Empty if there is none.
    pub replay: Vec<String>,
}

impl DiffSpec {
    pub(crate) fn is_gated(&self) -> bool {
        !self.fail_above.is_empty()
            || !self.fail_row_above.is_empty()
            || self.max_differing.is_some()
            || self.max_missing.is_some()
    }
}
