//! Partial clones, such as those of `git clone --filter=blob:none`. Left to itself, git fetches each
//! absent blob over a connection of its own.

use foldhash::HashSet;

use super::gitmodules::is_on_this_machine;
use super::repository::{self, Repository, records};
use crate::source::lock::Commit;
use crate::source::program::without_passwords;
use crate::source::{Context, Error, Result};

pub(super) struct PartialClone<'a> {
    repository: &'a Repository,
    /// Those that have promised the absent objects.
    remotes: Vec<String>,
}

impl<'a> PartialClone<'a> {
    /// Returns `None` if the repository is whole.
    pub(super) fn of(repository: &'a Repository) -> Result<Option<Self>> {
        let pattern = r"^(remote\..*\.promisor|extensions\.partialclone)$";
        let settings = repository.ask(["config", "-z", "--get-regexp", pattern])?;
        let remote = |record| match str::from_utf8(record).ok()?.split_once('\n')? {
            ("extensions.partialclone", name) => Some(name.to_owned()),
            (key, "true") => Some(key.strip_prefix("remote.")?.strip_suffix(".promisor")?.into()),
            _ => None,
        };
        let remotes: Vec<_> =
            records(settings.as_deref().unwrap_or_default()).filter_map(remote).collect();
        Ok((!remotes.is_empty()).then_some(Self { repository, remotes }))
    }

    /// The objects of the commit's tree that the clone lacks.
    pub(super) fn absent_from(&self, commit: &Commit) -> Result<HashSet<String>> {
        let tree = format!("{commit}^{{tree}}");
        let list = ["rev-list", "--objects", "--quiet", "--missing=print", &tree, "--"];
        let listing = self.repository.read(list)?;
        let listing = String::from_utf8_lossy(&listing);
        Ok(listing.lines().filter_map(|line| Some(line.strip_prefix('?')?.to_owned())).collect())
    }

    /// Fetches `objects` into the clone, with the options that git itself uses for one of them.
    pub(super) fn fetch(&self, context: &Context, objects: &[&str]) -> Result {
        let mut outcome = Ok(());
        for remote in self.remotes.iter().filter(|_| !objects.is_empty()) {
            outcome = self.fetch_from(context, remote, objects);
            if matches!(outcome, Ok(()) | Err(Error::Interrupted)) {
                break;
            }
        }
        outcome
    }

    fn fetch_from(&self, context: &Context, remote: &str, objects: &[&str]) -> Result {
        let url = self.repository.read(["ls-remote", "--get-url", "--", remote])?;
        let url = without_passwords(String::from_utf8_lossy(&url).trim());
        if context.offline && !is_on_this_machine(&url) {
            return Err(Error::Offline(format!("fetching a partial clone's files from {url}")));
        }
        let mut command = self.repository.command();
        let settings = ["fetch.negotiationAlgorithm=noop", "gc.auto=0", "maintenance.auto=false"];
        command.args(settings.iter().flat_map(|setting| ["-c", setting]));
        command.args(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head"]);
        command.args(["--no-recurse-submodules", "--filter=blob:none", "--stdin", "--", remote]);
        command.stdin(repository::input(context.store, (objects.join("\n") + "\n").as_bytes())?);
        self.repository.output(&mut command).map(drop)
    }
}
