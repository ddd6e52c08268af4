//! The store's copy of a remote repository. It holds single commits, until history is needed.

use std::ffi::OsStr;

use super::repository::Repository;
use crate::model::digest::Digest;
use crate::source::lock::Commit;
use crate::source::program::{Answer, without_passwords};
use crate::source::{Context, Error, Result};
use crate::store::StateDir;
use crate::sys::remove_tree;

/// Where a single ref lands. Git moves a ref only when all of its objects have come.
const FETCHED: &str = "refs/frit/fetched";

pub(super) struct Mirror<'a> {
    pub(super) repository: Repository,
    url: &'a str,
    offline: bool,
    state_dir: StateDir,
}

impl<'a> Mirror<'a> {
    /// Waits while another thread or process uses the copy.
    pub(super) fn open(context: &Context, url: &'a str) -> Result<Self> {
        let state_dir =
            context.store.state_dir("git", Digest::of(without_passwords(url).as_bytes()))?;
        let (folder, busy) = (state_dir.path().join("mirror.git"), state_dir.path().join("busy"));
        // A git that was killed leaves lock files, and nobody should have to remove those by hand.
        if busy.exists() || !folder.exists() {
            fs_err::write(&busy, "")?;
            if folder.exists() {
                remove_tree(&folder)?;
            }
            Repository::bare(&folder, &context.events).read(["init", "--bare", "--template="])?;
            fs_err::remove_file(&busy)?;
        }
        let offline = context.offline && !url.starts_with("file:") && !url.starts_with('/');
        Ok(Self { repository: Repository::bare(&folder, &context.events), url, offline, state_dir })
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
        let has_history = self.state_dir.path().join("history").exists();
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
        fs_err::write(self.state_dir.path().join("history"), "")?;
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
        self.change(&[&quiet, &fetch[..], options, &["--", self.url], refspecs].concat())
    }

    fn change(&self, arguments: &[&str]) -> Result<Answer> {
        let busy = self.state_dir.path().join("busy");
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
