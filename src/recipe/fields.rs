//! Reading the keys of a step as typed values, for one cell.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use super::confine;
use super::reference::relative_path;
use super::scope::Scope;
use super::step::Step;
use super::value::{Data, Entry, Value};
use crate::model::diagnostic::{Diagnostic, Result};
use crate::model::included::Included;
use crate::model::tree::TreePath;

/// A step, seen from one of its cells.
pub(super) struct Fields<'a> {
    pub step: &'a Step,
    pub scope: Scope<'a>,
}

/// A value with its expressions filled in.
pub(super) struct Text<'a> {
    pub text: Cow<'a, str>,
    /// Where the text is written: in the step, or in the attribute or variable that the step names.
    pub origin: &'a Value,
}

impl<'a> Fields<'a> {
    /// The value of `key`. A later error counts as a guess only if it reads a stand-in from here on.
    pub(super) fn value(&self, key: &str) -> Option<&'a Value> {
        let value = self.step.field(key)?;
        self.scope.take_guessed();
        Some(value)
    }

    pub(super) fn one<T>(
        &self,
        key: &str,
        read: impl Fn(Text<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.value(key).map(|value| Text::read(&self.scope, value, read)).transpose()
    }

    /// Words between spaces, or a list of them.
    pub(super) fn command(&self, key: &str) -> Result<Option<Vec<String>>> {
        let Some(value) = self.value(key) else { return Ok(None) };
        let words: Vec<String> = match &value.data {
            Data::Text(line) if line.contains(['"', '\'', '\\']) => {
                let error = value
                    .span
                    .error(format!("`{key}` is split at spaces, and quotes mean nothing in it"));
                return Err(error.help("write the words as a list: `[\"bash\", \"-eu\"]`"));
            }
            Data::Text(line) => line.split_whitespace().map(str::to_owned).collect(),
            _ => self.list(key, Text::string)?,
        };
        if words.is_empty() {
            return Err(value.span.error(format!("`{key}` is empty")));
        }
        Ok(Some(words))
    }

    pub(super) fn table<T>(
        &self,
        key: &str,
        check: impl Fn(&Entry) -> Result<()>,
        read: impl Fn(Text<'a>) -> Result<T>,
    ) -> Result<BTreeMap<String, T>> {
        let mut table = BTreeMap::new();
        for entry in self.value(key).map_or(Ok(&[][..]), Value::entries)? {
            self.scope.take_guessed();
            check(entry)?;
            table.insert(entry.key.clone(), Text::read(&self.scope, &entry.value, &read)?);
        }
        Ok(table)
    }

    pub(super) fn required<T>(&self, key: &str, read: impl Fn(Text<'a>) -> Result<T>) -> Result<T> {
        self.one(key, read)?
            .ok_or_else(|| self.step.span.error(format!("this step has no `{key}`")))
    }

    pub(super) fn list<T>(
        &self,
        key: &str,
        read: impl Fn(Text<'a>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.value(key).map_or(Ok(Vec::new()), |value| Text::read_list(&self.scope, value, read))
    }

    /// A list whose order means nothing.
    pub(super) fn set<T: Ord>(
        &self,
        key: &str,
        read: impl Fn(Text<'a>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = self.list(key, read)?;
        items.sort_unstable();
        items.dedup();
        Ok(items)
    }
}

impl<'a> Text<'a> {
    pub(super) fn read<T>(
        scope: &Scope<'a>,
        value: &'a Value,
        read: impl Fn(Self) -> Result<T>,
    ) -> Result<T> {
        let text = scope.text(value)?;
        let origin = scope.resolve(value)?;
        read(Self { text, origin }).map_err(|error| error.at(&origin.span))
    }

    /// Empty strings are dropped, so that an attribute can say "none" as `""` as well as `[]`.
    pub(super) fn read_list<T>(
        scope: &Scope<'a>,
        value: &'a Value,
        read: impl Fn(Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let read = |item: Self| if item.text.is_empty() { Ok(None) } else { read(item).map(Some) };
        let items = scope.items(value)?.into_iter();
        items.filter_map(|item| Self::read(scope, item, read).transpose()).collect()
    }

    pub(super) fn invalid(&self, what: &str) -> Diagnostic {
        match &*self.text {
            "" => Diagnostic::new(format!("expected {what}, found an empty string")),
            text => Diagnostic::new(format!("expected {what}, found `{text}`")),
        }
    }

    pub(super) fn string(self) -> Result<String> {
        Ok(self.text.into_owned())
    }

    /// A name that is handed to other programs, which must not take it for an option or for two names.
    pub(super) fn word(self) -> Result<String> {
        if self.text.is_empty() || self.text.starts_with('-') {
            return Err(self.invalid("a name"));
        }
        if self.text.contains(char::is_whitespace) {
            let help = "several names are written as a list: `[\"a\", \"b\"]`";
            return Err(self.invalid("one name").help(help));
        }
        self.string()
    }

    pub(super) fn boolean(self) -> Result<bool> {
        self.text.parse().map_err(|_| self.invalid("`true` or `false`"))
    }

    pub(super) fn count(self) -> Result<u32> {
        self.text.parse().map_err(|_| self.invalid("a whole number"))
    }

    /// A count from 1 to `most`.
    pub(super) fn up_to(self, most: u32) -> Result<u32> {
        let count = self.text.parse().ok().filter(|count| (1..=most).contains(count));
        count.ok_or_else(|| self.invalid(&format!("a number from 1 to {most}")))
    }

    pub(super) fn parse<T: FromStr<Err: Display>>(self) -> Result<T> {
        self.text.parse().map_err(|error: T::Err| Diagnostic::new(error.to_string()))
    }

    pub(super) fn duration(self) -> Result<Duration> {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        // `M` would be months, which nobody means by "20M".
        let duration =
            humantime::parse_duration(&self.text).ok().filter(|_| !self.text.contains('M'));
        duration.filter(|duration| !duration.is_zero() && *duration <= YEAR).ok_or_else(|| {
            self.invalid("a length of time").help("write it like \"90s\", \"20m\" or \"4h\"")
        })
    }

    /// `"0.5%"` is 0.005.
    pub(super) fn percentage(self) -> Result<f64> {
        let percent =
            self.text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
        let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
        percent
            .map(|percent| percent / 100.0)
            .ok_or_else(|| self.invalid("a percentage").help("write it like \"0.5%\""))
    }

    pub(super) fn glob(self) -> Result<String> {
        let glob = crate::model::glob::parse(&self.text)
            .map_err(|error| self.invalid("a glob").note(error.kind().to_string()))?;
        // Compiling is slow, and a short glob is within the limits of the regex engine.
        if self.text.len() > 100 {
            globset::GlobSet::new([glob]).map_err(|_| {
                let error = self.origin.span.error("this glob is too large");
                error.help("split it into a list of smaller ones")
            })?;
        }
        self.string()
    }

    /// A path on this machine, relative to the file in which it is written.
    pub(super) fn host_path(self) -> Result<PathBuf> {
        if self.text.is_empty() {
            return Err(self.invalid("a path").help("the recipe's own folder is \".\""));
        }
        let path: PathBuf = self.origin.span.file.dir.join(&*self.text).components().collect();
        self.confine(&path)?;
        Ok(path)
    }

    /// Set if the text is written in an included recipe.
    pub(super) fn included(&self) -> Option<&'a Included> {
        self.origin.span.file.included.as_ref()
    }

    /// Every path on this machine that a text stands for must pass here.
    pub(super) fn confine(&self, path: &Path) -> Result<()> {
        self.included().map_or(Ok(()), |included| confine::check_inside(&included.copy, path))
    }

    /// [`Self::confine`], for a URL that may be a `file:` one.
    pub(super) fn confine_url(&self, url: &url::Url) -> Result<()> {
        match (self.included(), url.scheme(), url.to_file_path()) {
            (Some(_), "file", Ok(path)) => self.confine(&path),
            (Some(included), "file", Err(())) => Err(confine::outside(&included.copy)),
            _ => Ok(()),
        }
    }

    /// As for git, `host:path` is a URL, and all else without a scheme is a path.
    fn is_url(&self) -> bool {
        self.text.split('/').next().is_some_and(|first| first.contains(':'))
    }

    pub(super) fn is_remote_repository(&self) -> bool {
        self.is_url() && !self.text.starts_with("file:")
    }

    /// The URL or absolute path to use, and the text as written. For an included recipe, a path means
    /// the repository that the recipe came from.
    pub(super) fn repository(self) -> Result<(String, String)> {
        let (written, included) = (self.text.to_string(), self.included());
        if let Some(included) = included.filter(|_| self.is_url() && !self.is_remote_repository()) {
            return Err(confine::outside(&included.copy));
        }
        if self.is_url() {
            return Ok((self.word()?, written));
        }
        let path = self.host_path()?;
        let url = match included {
            Some(included) if path.is_dir() => included.copy.url.clone(),
            Some(included) => return Err(confine::outside(&included.copy)),
            None => (path.into_os_string().into_string())
                .map_err(|_| Diagnostic::new("the path of a repository must be UTF-8"))?,
        };
        Ok((url, written))
    }

    pub(super) fn tree_path(self) -> Result<TreePath> {
        relative_path(&self.text)
    }

    /// A file that the script writes, with or without `/out/` before it.
    pub(super) fn output_file(self) -> Result<TreePath> {
        let inside = self.text.strip_prefix("/out/").unwrap_or(&self.text);
        let path = relative_path(inside)?;
        if path.is_empty() || inside.starts_with('/') {
            return Err(self.invalid("the path of a file in /out"));
        }
        Ok(path)
    }
}
