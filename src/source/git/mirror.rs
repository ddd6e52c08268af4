//! The store's copy of a remote repository. It holds single commits, until history is needed.

use std::cell::Cell;
use std::ffi::OsStr;
use std::path::PathBuf;

use super::repository::Repository;
use crate::model::digest::Digest;
use crate::source::lock::Commit;
use crate::source::program::{Answer, without_passwords};
use crate::source::{Context, Error, Result};
use crate::store::StateDir;
use crate::sys::remove_tree;

/// Where a single ref lands. Git moves a ref only when all of its objects have come.
const FETCHED: &str = "refs/frit/fetched";

const FOLDER: &str = "mirror.git";
/// Exists while git changes the copy.
const BUSY: &str = "busy";
/// Exists once the copy has the whole history.
const HISTORY: &str = "history";

pub(super) struct Mirror<'a> {
    pub(super) repository: Repository,
    url: &'a str,
    offline: bool,
    state_dir: StateDir,
    /// The remote repository has been asked for its hash function.
    knows_format: Cell<bool>,
}

impl<'a> Mirror<'a> {
    /// Waits while another thread or process uses the copy.
    pub(super) fn open(context: &Context, url: &'a str) -> Result<Self> {
        let state_dir =
            context.store.state_dir("git", Digest::of(without_passwords(url).as_bytes()))?;
        let repository = Repository::bare(&state_dir.path().join(FOLDER), &context.events);
        let offline = context.offline
            && !url.starts_with("file:")
            && !std::path::Path::new(url).is_absolute();
        let mirror = Self { repository, url, offline, state_dir, knows_format: Cell::new(false) };
        // A git that was killed leaves lock files, and nobody should have to remove those by hand.
        if mirror.path(BUSY).exists() || !mirror.path(FOLDER).exists() {
            mirror.start_empty("sha1")?;
        }
        Ok(mirror)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.state_dir.path().join(name)
    }

    fn start_empty(&self, object_format: &str) -> Result {
        fs_err::write(self.path(BUSY), "")?;
        [FOLDER, HISTORY].iter().try_for_each(|name| remove_tree(&self.path(name)))?;
        // A git from before SHA-256 ignores this variable, but would refuse `--object-format`.
        let mut command = self.repository.command();
        command.env("GIT_DEFAULT_HASH", object_format).args(["init", "--bare", "--template="]);
        self.repository.output(&mut command)?;
        Ok(fs_err::remove_file(self.path(BUSY))?)
    }

    /// Git fetches only between repositories with one hash function. If the remote one has another,
    /// this starts an empty copy that has it too, and returns true. The remote is asked only once.
    fn adopt_object_format(&self) -> Result<bool> {
        if self.knows_format.replace(true) {
            return Ok(false);
        }
        let refs = self.repository.ask(["ls-remote", "--", self.url])?.unwrap_or_default();
        let format = match refs.iter().position(|&byte| byte == b'\t') {
            Some(40) => "sha1",
            Some(64) => "sha256",
            _ => return Ok(false),
        };
        let own = self.repository.ask(["config", "--local", "extensions.objectFormat"])?;
        if own.as_deref().map_or(&b"sha1"[..], <[u8]>::trim_ascii) == format.as_bytes() {
            return Ok(false);
        }
        self.start_empty(format).map(|()| true)
    }

    /// What `reference` names in the remote repository now.
    pub(super) fn resolve(&self, reference: &str) -> Result<Option<(Commit, u64)>> {
        let found = if let Ok(commit) = Commit::try_from(reference.to_owned()) {
            return if self.get(&commit)? { self.repository.commit(reference) } else { Ok(None) };
        } else if is_plain_name(reference) && self.fetch_one(reference)? {
            self.repository.commit(FETCHED)?
        } else {
            self.fetch_all()?;
            self.repository.commit(reference)?
        };
        if let Some((commit, _)) = &found {
            self.keep(commit)?;
        }
        Ok(found)
    }

    /// Makes sure that the copy has `commit`, and says whether it could.
    pub(super) fn get(&self, commit: &Commit) -> Result<bool> {
        if self.repository.commit(&kept(commit))?.is_some() {
            return Ok(true);
        }
        if !self.fetch_one(commit.as_str())? {
            self.fetch_all()?;
            let question = ["for-each-ref", "--count=1", "--contains", commit.as_str()];
            if self.repository.ask(question)?.unwrap_or_default().is_empty() {
                return Ok(false);
            }
        }
        self.keep(commit)?;
        Ok(true)
    }

    fn keep(&self, commit: &Commit) -> Result {
        self.must_change(&["update-ref", &kept(commit), commit.as_str()])
    }

    /// Some servers cannot leave out history, and some give only what a ref names.
    fn fetch_one(&self, name: &str) -> Result<bool> {
        let refspec = format!("+{name}:{FETCHED}");
        let has_history = self.path(HISTORY).exists();
        if !has_history && self.fetch(&["--depth=1"], &[&refspec])?.is_ok() {
            return Ok(true);
        }
        Ok(self.fetch(&[], &[&refspec])?.is_ok())
    }

    pub(super) fn fetch_all(&self) -> Result {
        let is_shallow = self.repository.own_path(OsStr::new("shallow"))?.exists();
        let options = if is_shallow { &["--prune", "--unshallow"][..] } else { &["--prune"] };
        let all = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
        self.fetch(options, &all)?.map_err(|said| self.failure(said))?;
        fs_err::write(self.path(HISTORY), "")?;
        // A repository need not have a default branch. If it has none, `HEAD` must name nothing.
        let head = "refs/frit/head";
        if self.fetch(&[], &[&format!("+HEAD:{head}")])?.is_err() {
            self.must_change(&["update-ref", "-d", head])?;
        }
        self.must_change(&["symbolic-ref", "HEAD", head])
    }

    fn fetch(&self, options: &[&str], refspecs: &[&str]) -> Result<Answer> {
        if self.offline {
            return Err(Error::Offline(format!("fetching from {}", without_passwords(self.url))));
        }
        let quiet = ["-c", "gc.auto=0", "-c", "maintenance.auto=false"];
        let fetch =
            ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--update-head-ok"];
        let mut arguments = [&quiet, &fetch[..], options, &["--", self.url], refspecs].concat();
        match self.change(&arguments)? {
            Err(_) if self.adopt_object_format()? => {
                arguments.retain(|argument| *argument != "--unshallow");
                self.change(&arguments)
            }
            answer => Ok(answer),
        }
    }

    fn change(&self, arguments: &[&str]) -> Result<Answer> {
        let busy = self.path(BUSY);
        fs_err::write(&busy, "")?;
        let answer = self.repository.ask(arguments);
        fs_err::remove_file(&busy)?;
        answer
    }

    fn must_change(&self, arguments: &[&str]) -> Result {
        self.change(arguments)?.map(drop).map_err(|said| self.failure(said))
    }

    fn failure(&self, said: String) -> Error {
        Error::Program { doing: format!("fetching from {}", without_passwords(self.url)), said }
    }
}

fn kept(commit: &Commit) -> String {
    format!("refs/frit/commits/{commit}")
}

/// Whether the server could know it by name, as it cannot know `main~2`.
fn is_plain_name(reference: &str) -> bool {
    !reference.contains(['~', '^', ':', '*', '?', '[', '{']) && !reference.contains("..")
}
