//! Where a commit says that its submodules come from.

use super::repository::{Repository, records};
use crate::model::tree::TreePath;
use crate::source::Result;
use crate::source::lock::Commit;

/// The name and the URL that a commit's `.gitmodules` gives the submodule at `path`.
pub(super) fn declared(
    repository: &Repository,
    commit: &Commit,
    path: &TreePath,
) -> Result<Option<(String, String)>> {
    let blob = format!("{commit}:.gitmodules");
    let listing = repository.ask(["config", "-z", "--no-includes", "--blob", &blob, "--list"])?;
    let settings: Vec<_> = records(listing.as_deref().unwrap_or_default())
        .filter_map(|record| str::from_utf8(record).ok()?.split_once('\n'))
        .collect();
    let find = || {
        let is_here = |value: &str| TreePath::parse(value).is_ok_and(|named| named == *path);
        let (key, _) =
            settings.iter().find(|(key, value)| key.ends_with(".path") && is_here(value))?;
        let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
        let (_, url) = settings.iter().rfind(|(key, _)| *key == format!("submodule.{name}.url"))?;
        Some((name.to_owned(), (*url).to_owned()))
    };
    Ok(find())
}

/// Git takes `./` and `../` as relative to the parent's own URL, as if that were a folder.
pub(super) fn absolute_url(base: &str, mut url: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.to_owned();
    }
    let (mut base, mut separator) = (base.trim_end_matches('/'), "/");
    loop {
        if let Some(rest) = url.strip_prefix("./") {
            url = rest;
        } else if let Some(rest) = url.strip_prefix("../") {
            let end = base.rfind('/').or_else(|| base.rfind(':')).unwrap_or(0);
            separator = if base[end..].starts_with(':') { ":" } else { "/" };
            (base, url) = (&base[..end], rest);
        } else {
            return format!("{base}{separator}{url}");
        }
    }
}

pub(super) fn is_on_this_machine(url: &str) -> bool {
    url.starts_with("file:") || !url.split('/').next().is_some_and(|first| first.contains(':'))
}

#[cfg(test)]
mod tests {
    use super::absolute_url;

    #[test]
    fn relative_urls_start_from_the_parent() {
        assert_eq!(absolute_url("https://host/a/b.git/", "../c.git"), "https://host/a/c.git");
        assert_eq!(absolute_url("https://host/a/b", "./c"), "https://host/a/b/c");
        assert_eq!(absolute_url("git@host:a/b.git", "../../d/c.git"), "git@host:d/c.git");
        assert_eq!(absolute_url("/x/b", "ssh://other/c"), "ssh://other/c");
    }
}
