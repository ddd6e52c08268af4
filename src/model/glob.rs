//! Globs that mean the same on every host. Left alone, the library takes a backslash on Windows for
//! a separator, in a pattern and in a name.

use globset::{Error, Glob, GlobBuilder};

pub(crate) fn builder(pattern: &str) -> GlobBuilder<'_> {
    let mut builder = GlobBuilder::new(pattern);
    builder.backslash_escape(true);
    builder
}

pub(crate) fn parse(pattern: &str) -> Result<Glob, Error> {
    builder(pattern).build()
}

/// Whether the library's own matchers would see another name than this one.
pub(crate) fn is_misread(name: &str) -> bool {
    cfg!(windows) && name.contains('\\')
}

/// Slow, but right for any name.
pub(crate) fn matches(glob: &Glob, name: &str) -> bool {
    let regex = regex::bytes::RegexBuilder::new(glob.regex()).dot_matches_new_line(true).build();
    regex.is_ok_and(|regex| regex.is_match(name.as_bytes()))
}
