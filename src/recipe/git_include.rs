//! An entry of `include` that names recipes in a git repository.

use std::path::{Path, PathBuf};

use super::confine;
use super::fields::Text;
use super::file;
use super::keys::INCLUDE_KEYS;
use super::project::PROJECT_FILE;
use super::scope::Scope;
use super::value::{Entry, Value};
use crate::model::diagnostic::{Diagnostic, Result, Span};
use crate::model::included::CommitCopy;

pub(crate) struct GitInclude {
    /// A URL, or the absolute path of a local repository.
    pub url: String,
    /// As the recipe spells it.
    pub written: String,
    pub reference: String,
    /// The lock of the included project that has this entry. Its pin comes first.
    pub lock: Option<PathBuf>,
    pub(super) span: Span,
    /// Globs from the top of the repository.
    patterns: Vec<(String, Span)>,
}

impl GitInclude {
    pub(super) fn parse<'a>(scope: &Scope<'a>, table: &'a Value) -> Result<Self> {
        let entries = table.entries()?;
        let keys = || INCLUDE_KEYS.iter().map(|known| known.name);
        if let Some(Entry { key, key_span, .. }) =
            entries.iter().find(|entry| keys().all(|known| known != entry.key))
        {
            let error = key_span.error(format!("an `include` entry has no key `{key}`"));
            return Err(error.suggest(key, "keys", keys()));
        }
        let get = |key: &str| entries.iter().find(|it| it.key == key).map(|it| &it.value);
        let git = get("git").ok_or_else(|| {
            let help = "an entry is a glob, or `{ git = \"URL\", ref = \"main\", path = \"llvm/*.toml\" }`";
            table.span.error("this `include` entry has no `git`").help(help)
        })?;
        let (url, written) = Text::read(scope, git, |text| match text.included() {
            Some(included) if !text.is_remote_repository() => Err(confine::outside(&included.copy)),
            _ => text.repository(),
        })?;
        let reference = get("ref").map(|value| Text::read(scope, value, reference)).transpose()?;
        let pattern = |text: Text<'_>| Ok((text.text.to_string(), text.origin.span.clone()));
        let patterns = match get("path") {
            Some(path) => Text::read_list(scope, path, pattern)?,
            None => vec![(PROJECT_FILE.to_owned(), table.span.clone())],
        };
        if patterns.is_empty() {
            return Err(get("path").unwrap_or(table).span.error("`path` is empty"));
        }
        let reference = reference.unwrap_or_else(|| "HEAD".to_owned());
        Ok(Self { url, written, reference, lock: None, span: table.span.clone(), patterns })
    }

    /// The files that `path` names in the commit.
    pub(super) fn files(&self, copy: &CommitCopy) -> Result<Vec<PathBuf>> {
        let mut files = indexmap::IndexSet::new();
        for (pattern, span) in &self.patterns {
            files.extend(matching(copy, pattern).map_err(|error| error.at(span))?);
        }
        Ok(files.into_iter().collect())
    }
}

fn reference(text: Text<'_>) -> Result<String> {
    if text.text == ":worktree" {
        let help = "a glob such as `../toolchains/*.toml` includes recipes as they are on disk";
        return Err(text.invalid("a branch, tag or commit").help(help));
    }
    text.word()
}

/// A folder stands for the recipes directly in it.
fn matching(copy: &CommitCopy, pattern: &str) -> Result<Vec<PathBuf>> {
    if pattern.starts_with('/') || pattern.split('/').any(|part| part == "..") {
        return Err(Diagnostic::new("`path` must stay inside the repository")
            .help("write it from the repository's top, as in `llvm/*.toml`"));
    }
    let mut paths = Vec::new();
    for path in file::matching(&copy.top, pattern)? {
        confine::check_inside(copy, &path)?;
        paths.extend(if path.is_dir() { file::matching(&path, "*.toml")? } else { vec![path] });
    }
    paths.retain(|path| path.is_file());
    if paths.is_empty() {
        let error = Diagnostic::new(format!("{} has no recipe at `{pattern}`", copy.label()));
        let projects = file::matching(&copy.top, &format!("**/{PROJECT_FILE}"))?;
        let folders =
            projects.iter().filter_map(|path| path.parent()?.strip_prefix(&copy.top).ok());
        let folders =
            folders.filter_map(Path::to_str).map(|it| if it.is_empty() { "." } else { it });
        return Err(error.suggest(pattern, "folders with a frit.toml", folders));
    }
    Ok(paths)
}

/// The folder of the nearest `frit.toml` at or above a recipe of the commit.
pub(super) fn project_of<'a>(copy: &CommitCopy, recipe: &'a Path) -> Option<&'a Path> {
    let mut folders = recipe.ancestors().skip(1).take_while(|it| it.starts_with(&copy.top));
    folders.find(|folder| folder.join(PROJECT_FILE).is_file())
}
