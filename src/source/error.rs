//! What can go wrong with a source, and whose fault it is.

use std::io;
use std::path::PathBuf;

use super::unserved::Unserved;
use crate::model::digest::Digest;
use crate::model::fault::Fault;
use crate::model::size::ByteSize;
use crate::model::tree::{self, TreePath};
use crate::store;

pub(super) type Result<T = (), E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    // The recipe or the lock is wrong.
    #[error("{}:{line}: {message}", path.display())]
    LockSyntax { path: PathBuf, line: usize, message: String },
    #[error("{} has format {version}, which this frit cannot read; upgrade frit", path.display())]
    LockVersion { path: PathBuf, version: i64 },
    #[error("frit.lock has no pin for `{0}`, and --locked forbids a new one; run `frit lock`")]
    Unpinned(String),
    #[error("cannot read the {what} {}: {cause}", path.display())]
    Unreadable { what: &'static str, path: PathBuf, cause: io::Error },
    #[error("`{text}` is not {expected}")]
    Invalid { text: String, expected: &'static str },
    #[error("{repository} has no branch, tag or commit `{reference}`")]
    NoSuchRef { repository: String, reference: String },
    #[error(
        "{repository} has no `{reference}`, but it has `{remote}`, as a CI checkout does; write that"
    )]
    OnlyRemoteRef { repository: String, reference: String, remote: String },
    #[error("{} is not a git repository: {said}", path.display())]
    NotRepository { path: PathBuf, said: String },
    #[error("{} is no file of OpenPGP public keys: {reason}", path.display())]
    NotKeys { path: PathBuf, reason: &'static str },
    #[error("apt cannot resolve {what}:\n{said}")]
    Unresolvable { what: String, said: String },
    #[error("micromamba cannot solve {what}:\n{said}")]
    Unsolvable { what: String, said: String },
    #[error("the image {name} {reason}")]
    NoSuchImage { name: String, reason: String },

    // The step failed: what it names is not what it should be.
    #[error("{0}")]
    Unserved(Unserved),
    #[error("the archive is damaged, or is no tar or zip file: {0}")]
    Archive(io::Error),
    #[error("the archive's entry `{entry}` is refused: {reason}")]
    Entry { entry: String, reason: String },
    #[error(
        "the source unpacks to more than {0}, which is the limit; \
         `max-unpacked` in frit's settings raises it"
    )]
    TooLarge(ByteSize),
    #[error(transparent)]
    Tree(#[from] tree::Error),
    #[error("`subdir` names `{subdir}`, and the source has no such folder{hint}")]
    NoSubdir { subdir: TreePath, hint: &'static str },
    #[error("`strip = {0}` leaves nothing of the source")]
    StrippedAway(usize),
    #[error("the patch {} does not apply: {reason}", path.display())]
    Patch { path: PathBuf, reason: String },
    #[error("cannot get the submodule `{path}`: {reason}")]
    Submodule { path: String, reason: String },
    #[error(
        "`{label}` fetched other files than frit.lock pins\n  pinned:  {pinned}\n  fetched: {fetched}\n\
         if the change is expected, run `frit lock --update {step}`"
    )]
    FetchChanged { label: String, step: String, pinned: Digest, fetched: Digest },
    #[error("in the package `{name}`: {cause}")]
    Package { name: String, cause: Box<Error> },
    #[error(
        "dpkg could not install the packages:\n{0}\n\
         with `base = false` they are only unpacked, and none of their scripts runs"
    )]
    Install(String),
    /// What a package or an image says of itself is wrong.
    #[error("{0}")]
    Malformed(String),

    // The step can be resolved again.
    #[error("{} changed while it was being read", .0.display())]
    Changed(PathBuf),
    #[error("the pin of {0} is no longer served")]
    Expired(String),

    // The machine or the network failed.
    #[error(
        "{cause}\nthe pin is no longer served, and --locked forbids a new one; run `frit lock --update`"
    )]
    Gone { cause: Box<Error> },
    #[error(
        "{cause}\nthe pin stays, since not every place said that the file is gone; \
         try again later, or run `frit lock --update`"
    )]
    MaybeGone { cause: Box<Error> },
    #[error(
        "{cause}\nthe pin is that of the included {project}, and is no longer served; \
         `frit lock --update` takes its newest commit, which may have a newer pin"
    )]
    IncludedGone { cause: Box<Error>, project: String },
    #[error("{repository} no longer has the commit {commit}")]
    NoSuchCommit { repository: String, commit: String },
    #[error("{0} is no longer the image that frit.lock pins")]
    OtherImage(String),
    #[error("{0} needs the network, and --offline forbids it")]
    Offline(String),
    #[error("cannot run {program}: {cause}; {remedy}")]
    Spawn { program: &'static str, cause: io::Error, remedy: &'static str },
    #[error("{doing} failed:\n{said}")]
    Program { doing: String, said: String },
    #[error(
        "this machine's apt names no Debian mirror; set `mirror` under [debian] in frit's settings"
    )]
    NoMirror,
    /// All that this machine lacks for making a pin, each with its remedy.
    #[error(
        "this machine cannot pin Debian packages\n\
         new pins need apt, its keys and a mirror; building from frit.lock needs no apt. Missing here:\n  \
         {}\nor run `frit lock` on a Debian or Ubuntu machine, and commit frit.lock",
        .0.join("\n  ")
    )]
    CannotPin(Vec<String>),
    /// From the sandbox or the store, which know whose fault it is.
    #[error("{0}")]
    Fault(Fault),
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Store(store::Error),
    /// From `fs_err`, whose errors name the path.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::Tree(cause) if !matches!(cause, tree::Error::MissingDir(_)) => {
                Self::Tree(cause)
            }
            other => Self::Store(other),
        }
    }
}

impl Error {
    pub(super) fn invalid(text: impl ToString, expected: &'static str) -> Self {
        Self::Invalid { text: text.to_string(), expected }
    }

    /// For text that quotes a package or an image.
    pub(super) fn malformed(text: String) -> Self {
        Self::Malformed(shown(text.as_bytes()))
    }

    pub(super) fn no_such_image(name: &str, reason: String) -> Self {
        Self::NoSuchImage { name: name.to_owned(), reason: shown(reason.as_bytes()) }
    }

    /// Resolving the step again will give something else, which may work.
    pub(crate) fn is_stale(&self) -> bool {
        matches!(self, Self::Changed(_) | Self::Expired(_))
    }

    pub(crate) fn is_step_fault(&self) -> bool {
        match self {
            Self::Unserved(unserved) => unserved.had_wrong_bytes(),
            Self::Package { cause, .. } => cause.is_step_fault(),
            _ => matches!(
                self,
                Self::Archive(_)
                    | Self::Entry { .. }
                    | Self::Malformed(_)
                    | Self::TooLarge(_)
                    | Self::Tree(_)
                    | Self::NoSubdir { .. }
                    | Self::StrippedAway(_)
                    | Self::Patch { .. }
                    | Self::Submodule { .. }
                    | Self::FetchChanged { .. }
                    | Self::Install(_)
            ),
        }
    }
}

/// Text from outside, such as a name in an archive, made safe for a terminal.
pub(super) fn shown(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes).replace('\t', "    ");
    let visible =
        |c: char| if c.is_control() && c != '\n' { char::REPLACEMENT_CHARACTER } else { c };
    text.trim_end().chars().filter(|&c| c != '\r').take(4000).map(visible).collect()
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Interrupted => Self::interrupted(),
            Error::Fault(fault) => fault,
            Error::LockSyntax { .. }
            | Error::LockVersion { .. }
            | Error::Unpinned(_)
            | Error::Unreadable { .. }
            | Error::Invalid { .. }
            | Error::Unsolvable { .. }
            | Error::NoSuchImage { .. }
            | Error::NoSuchRef { .. }
            | Error::OnlyRemoteRef { .. }
            | Error::NotRepository { .. }
            | Error::NotKeys { .. }
            | Error::Unresolvable { .. } => Self::user(error),
            _ if error.is_step_fault() => Self::step(error),
            _ => Self::machine(error),
        }
    }
}
