//! An apt repository that a recipe names, as this machine reaches it.

use std::collections::BTreeMap;

use super::credentials;
use super::keys::Keys;
use crate::model::digest::Digest;
use crate::recipe;
use crate::source::Result;
use crate::source::download::Location;

pub(super) struct Repository {
    /// Stands for it in the lock. Mirrors and credentials play no part.
    pub(super) id: Digest,
    /// With the user's mirror and login.
    pub(super) place: Location,
    pub(super) suite: String,
    components: String,
    keys: Keys,
}

impl Repository {
    /// `mirrors` has, for the start of a URL, what to ask in its place.
    pub(super) fn new(
        wanted: &recipe::Repository,
        mirrors: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let recipe::Repository { url, name, suite, components, key } = wanted;
        let (components, keys) = (components.join(" "), Keys::read(key)?);
        let id = format!("{name}\n{suite}\n{components}\n{}", Digest::of(&keys.0));
        // From the end, so that the longest start wins.
        let mirror = mirrors.iter().rev().find_map(|(start, mirror)| {
            let rest = name.strip_prefix(start.trim_end_matches('/'))?;
            let is_whole = rest.is_empty() || rest.starts_with('/');
            is_whole.then(|| format!("{}{rest}", mirror.trim_end_matches('/')))
        });
        let place = credentials::added(Location::parse(mirror.as_ref().unwrap_or(url))?);
        Ok(Self { id: Digest::of(id.as_bytes()), place, suite: suite.clone(), components, keys })
    }

    /// Its paragraph in apt's list of sources. Its keys count for it alone.
    pub(super) fn entry(&self, url: &str) -> String {
        let Self { suite, components, keys, .. } = self;
        let mut entry = format!("Types: deb\nURIs: {url}\nSuites: {suite}\n");
        if !components.is_empty() {
            entry += &format!("Components: {components}\n");
        }
        format!("{entry}Signed-By:{}\n", keys.to_field())
    }
}
