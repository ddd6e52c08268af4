//! Reads a `packages` step that has `conda`.

use url::Url;

use super::fields::{Fields, Text};
use super::spec::{Conda, CondaChannel, Origin, Source};
use crate::model::diagnostic::{Diagnostic, Result};
use crate::model::system::System;

const DEFAULT_CHANNEL: &str = "conda-forge";
const DEBIAN_KEYS: [&str; 4] = ["suite", "install", "base", "repositories"];
const CONDA_KEYS: [&str; 2] = ["channels", "dependencies"];

impl Fields<'_> {
    /// Returns `None` for a root of Debian packages.
    pub(super) fn conda(&self, system: &System) -> Result<Option<Source>> {
        let has = |key: &&str| self.step.field(key).is_some();
        if !has(&"conda") {
            let Some(key) = CONDA_KEYS.into_iter().find(has) else { return Ok(None) };
            return Err(self.step.span_of(key).error(format!("`{key}` goes with `conda`")));
        }
        if let Some(key) = DEBIAN_KEYS.into_iter().find(has) {
            let error = self.step.span_of(key).error(format!("`{key}` does not go with `conda`"));
            return Err(
                error.help("give Debian's packages a step of their own, and list both in `root`")
            );
        }
        let specs = self.set("conda", match_spec)?;
        if specs.iter().all(|spec| spec.starts_with("__")) {
            return Err(self.step.span_of("conda").error("`conda` names no package"));
        }
        let mut channels = self.list("channels", channel)?;
        if channels.is_empty() {
            channels.push(CondaChannel { written: DEFAULT_CHANNEL.to_owned(), folder: None });
        }
        let conda = Conda {
            specs,
            channels,
            system: self.one("system", Text::parse)?.unwrap_or_else(|| system.clone()),
            dependencies: self.one("dependencies", Text::boolean)?.unwrap_or(true),
        };
        Ok(Some(Source::whole(Origin::Conda(conda))))
    }
}

/// The solver must not take a spec for an option, a file or a URL.
fn match_spec(text: Text<'_>) -> Result<String> {
    let spec = Vec::from_iter(text.text.split_whitespace()).join(" ");
    let package = spec.split_once("::").map_or(&*spec, |(_, package)| package);
    let is_file = package.contains('/') || package.ends_with(".conda") || package.ends_with(".bz2");
    if is_file || !package.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_') {
        let help = "write it like \"lit\", \"python=3.13\" or \"cmake >=3.28,<4\"";
        return Err(text.invalid("a conda package").help(help));
    }
    Ok(spec)
}

fn channel(text: Text<'_>) -> Result<CondaChannel> {
    let written = text.text.trim_end_matches('/').to_owned();
    let is_name = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    let folder = match Url::parse(&text.text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => {
            if !url.username().is_empty()
                || url.password().is_some()
                || url.path().starts_with("/t/")
            {
                return Err(Diagnostic::new("a channel's URL in a recipe may not hold credentials")
                    .help("give them to `micromamba auth login`, or put the URL under [conda] in frit's settings"));
            }
            None
        }
        Ok(url) if url.scheme() == "file" => {
            let path = text.text.trim_start_matches("file:").trim_start_matches("//");
            let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
            Some(Text { text: path.into_owned().into(), origin: text.origin }.host_path()?)
        }
        _ if text.text.starts_with(['.', '/']) => Some(text.host_path()?),
        _ if written.chars().all(is_name) => None,
        _ => {
            return Err(
                text.invalid("a channel's name, its URL, or a folder that starts with `./`")
            );
        }
    };
    Ok(CondaChannel { written, folder })
}
