//! The history of a repository, for a bisection and for trends.

use std::path::Path;

use serde::Serialize;

use super::lineage::Lineage;
use super::mirror::Mirror;
use super::repository::Repository;
use crate::source::program::without_passwords;
use crate::source::{Context, Result};

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Ancestor {
    pub(crate) commit: String,
    #[serde(skip)]
    pub(crate) parents: Vec<String>,
    pub(crate) subject: String,
}

/// Of a remote repository, this fetches the whole history.
pub(in crate::source) fn commits(
    context: &Context,
    url: &str,
    references: &[&str],
) -> Result<Vec<String>> {
    if !Path::new(url).is_absolute() {
        Mirror::open(context, url)?.fetch_all()?;
    }
    with_repository(context, url, |repository| {
        let commit = |reference: &&str| match repository.commit(reference)? {
            Some((commit, _)) => Ok(commit.to_string()),
            None => Err(repository.no_such_ref(without_passwords(url), reference)),
        };
        references.iter().map(commit).collect()
    })
}

/// `tip` and `known` are whole names of commits.
pub(in crate::source) fn first_parents(
    context: &Context,
    url: &str,
    tip: &str,
    known: &[String],
) -> Result<Vec<Ancestor>> {
    let list = ["rev-list", "--first-parent", "--reverse", "--format=%x00%H%x00%P%x00%s", tip];
    let arguments =
        list.into_iter().chain(["--not"]).chain(known.iter().map(String::as_str)).chain(["--"]);
    let listing = with_repository(context, url, |repository| repository.read(arguments))?;
    // Git writes a heading of its own before each line of the format.
    let parse = |line: &str| {
        let mut fields = line.strip_prefix('\0')?.splitn(3, '\0');
        Some(Ancestor {
            commit: fields.next()?.to_owned(),
            parents: fields.next()?.split_whitespace().map(str::to_owned).collect(),
            subject: fields.next()?.to_owned(),
        })
    };
    Ok(String::from_utf8_lossy(&listing).lines().filter_map(parse).collect())
}

/// It fetches nothing.
pub(in crate::source) fn lineage(context: &Context, url: &str, commit: &str) -> Lineage {
    with_repository(context, url, |repository| Ok(Lineage::of(repository, commit)))
        .unwrap_or_default()
}

fn with_repository<T>(
    context: &Context,
    url: &str,
    use_it: impl FnOnce(&Repository) -> Result<T>,
) -> Result<T> {
    if Path::new(url).is_absolute() {
        use_it(&Repository::open(Path::new(url), &context.events)?)
    } else {
        use_it(&Mirror::open(context, url)?.repository)
    }
}
