//! What an output was made from, read from the records of its inputs.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use crate::model::derivation::Derivation;
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::included::CommitCopy;
use crate::model::record::Record;
use crate::plan::{self, NodeId, Work};
use crate::recipe::{ImagePlace, Origin};
use crate::schedule::{CellResult, Context, Run};
use crate::source::{CondaFile, without_passwords};

const DEBIAN: &str = "debian";

/// A file that has been written, and how its contents came about.
pub(super) struct Exported<'a> {
    pub(super) file_name: String,
    pub(super) sha256: Digest,
    /// For an image: the digest that a registry will know it by.
    pub(super) manifest: Option<Digest>,
    pub(super) project: &'a str,
    /// The cell's reference, with a value for every axis.
    pub(super) reference: String,
    /// What `--set` gave.
    pub(super) variables: &'a [(String, String)],
    pub(super) record: Record,
    pub(super) materials: Vec<Material>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// Its files are in the export.
    Shipped,
    Source,
    #[default]
    Tool,
}

/// A package, a source, or the output of another step.
#[derive(Default)]
pub(super) struct Material {
    pub(super) name: String,
    pub(super) role: Role,
    pub(super) version: Option<String>,
    pub(super) purl: Option<String>,
    /// Where anyone could get it. Never a path on this machine, and never with credentials.
    pub(super) location: Option<String>,
    /// The digest of the file that was downloaded.
    pub(super) sha256: Option<Digest>,
    pub(super) commit: Option<String>,
    /// The cell's output, after any patches. A single package has none.
    pub(super) tree: Option<Digest>,
    /// Its files differ from what `sha256` or `commit` names.
    pub(super) is_modified: bool,
}

/// All that `own` and the `runtime` beside it were made from, each once, in a fixed order.
pub(super) fn materials(
    cx: &Context,
    run: &Run,
    own: NodeId,
    runtime: &[NodeId],
) -> Result<Vec<Material>> {
    let mut found = BTreeMap::new();
    let cells = run.graph.closure(runtime.iter().copied().chain([own]));
    for &id in &cells {
        let (node, Some(result)) = (&run.graph[id], run.cell(id)) else { continue };
        if cx.options.stand_ins.contains_key(&node.label()) {
            let label = node.label();
            cx.events.warn(format!("`{label}` comes from a channel, so its inputs are not listed"));
        }
        if id == own && !matches!(node.work, Work::Source(_) | Work::Packages(_)) {
            continue;
        }
        for mut material in of_cell(cx, node, result)? {
            if id == own || runtime.contains(&id) {
                material.role = Role::Shipped;
            }
            let identity = (material.name.clone(), material.sha256, material.tree);
            let role = material.role;
            let known = found.entry(identity).or_insert(material);
            known.role = known.role.min(role);
        }
    }
    let commits = cx.project.commits_behind(cells.iter().map(|&id| &*run.graph[id].name));
    Ok(found.into_values().chain(commits.into_iter().map(included_recipes)).collect())
}

fn included_recipes(copy: &CommitCopy) -> Material {
    let (url, commit) =
        (copy.shown_url.trim_end_matches("/.git").trim_end_matches('/'), &copy.commit);
    let name = url.rsplit(['/', ':']).next().unwrap_or(url).trim_end_matches(".git");
    Material {
        name: format!("recipes of {name}"),
        role: Role::Source,
        version: Some(commit.clone()),
        location: public(&copy.url).map(|url| format!("git+{url}@{commit}")),
        commit: Some(commit.clone()),
        ..Material::default()
    }
}

fn of_cell(cx: &Context, node: &plan::Node, result: &CellResult) -> Result<Vec<Material>> {
    let step = Material { name: node.label(), tree: result.usable(), ..Material::default() };
    let (Work::Source(_) | Work::Packages(_), [hit]) = (&node.work, &result.hits[..]) else {
        return Ok(vec![step]);
    };
    let derivation = cx.store.record(hit)?.0.derivation().map_err(Fault::machine)?;
    let Derivation::Builtin(builtin) = derivation else { return Ok(vec![step]) };
    let text = |name: &str| builtin.parameters.get(name).and_then(Value::as_str);
    let source = match &node.work {
        Work::Source(source) => source,
        Work::Packages(root) => {
            let packages = builtin.parameters.get("packages").and_then(Value::as_object);
            let (pins, suite) = (cx.sources.lock().used(&node.name), root.suite.as_deref());
            let origin = |sha256| pins.repository_of(sha256).or(Some((DEBIAN, suite?)));
            let each = |(name, described): (&String, _)| package(name, described, origin);
            return Ok(packages.into_iter().flatten().filter_map(each).collect());
        }
        _ => return Ok(vec![step]),
    };
    let mut material = Material {
        role: Role::Source,
        sha256: text("sha256").and_then(|digest| digest.parse().ok()),
        commit: text("commit").map(str::to_owned),
        is_modified: ["patches", "edits"].iter().any(|name| builtin.parameters.contains_key(*name)),
        ..step
    };
    match &source.origin {
        Origin::Path(_) => {}
        Origin::Url { mirrors, .. } => {
            material.location = mirrors.iter().find_map(|url| public(url))
        }
        Origin::Git { url, .. } => {
            material.version.clone_from(&material.commit);
            let place = public(url).zip(material.commit.as_ref());
            material.location = place.map(|(url, commit)| format!("git+{url}@{commit}"));
        }
        Origin::Image(image) => {
            material.version = text("image").map(str::to_owned);
            material.purl = text("image").and_then(|digest| image_purl(&image.place, digest));
        }
        Origin::Conda(_) => {
            let pins = cx.sources.lock().used(&node.name);
            let packages = builtin.parameters.get("packages").and_then(Value::as_object);
            let pinned = |described: &Value| {
                pins.conda_file(described.as_str()?.rsplit(' ').next()?.parse().ok()?)
            };
            let files = packages.into_iter().flatten().filter_map(|(_, it)| pinned(it));
            return Ok(files.map(conda_package).collect());
        }
        Origin::Debian { package, suite, .. } => {
            let pins = cx.sources.lock().used(&node.name);
            let version = material.sha256.and_then(|sha256| pins.source_version(sha256));
            material.purl =
                version.map(|version| purl(package, version, "arch=source&", (DEBIAN, suite)));
            (material.name, material.version) = (package.clone(), version.map(str::to_owned));
        }
    }
    Ok(vec![material])
}

/// `origin` gives the publisher and the suite of the package with a digest.
fn package<'a>(
    name: &str,
    described: &Value,
    origin: impl Fn(Digest) -> Option<(&'a str, &'a str)>,
) -> Option<Material> {
    let (version, sha256) = described.as_str()?.split_once(' ')?;
    let sha256 = sha256.parse().ok();
    Some(Material {
        name: name.to_owned(),
        version: Some(version.to_owned()),
        purl: sha256.and_then(origin).map(|origin| purl(name, version, "", origin)),
        sha256,
        ..Material::default()
    })
}

/// An image on this disk has no name that a reader could look up.
fn image_purl(place: &ImagePlace, digest: &str) -> Option<String> {
    let ImagePlace::Registry(reference) = place else { return None };
    let name = escaped(reference.repository().rsplit('/').next()?);
    let repository = format!("{}/{}", reference.registry(), reference.repository());
    let repository = public(&format!("https://{repository}")).map(|_| repository);
    let qualifiers = [("repository_url", repository.as_deref()), ("tag", reference.tag())];
    let qualifiers =
        qualifiers.iter().filter_map(|(key, it)| Some(format!("{key}={}", escaped((*it)?))));
    let purl = format!("pkg:oci/{name}@{digest}?{}", Vec::from_iter(qualifiers).join("&"));
    Some(purl.trim_end_matches('?').to_owned())
}

fn conda_package(file: &CondaFile) -> Material {
    let subdir = file.path.split('/').next().unwrap_or_default();
    let kind = if file.path.ends_with(".conda") { "conda" } else { "tar.bz2" };
    // A folder, or a URL that is not public, means nothing to a reader.
    let is_name = !file.channel.starts_with(['.', '/']) && !file.channel.contains(':');
    let channel = if is_name { Some(file.channel.clone()) } else { public(&file.channel) };
    let channel =
        channel.map(|channel| format!("channel={}&", escaped(&channel))).unwrap_or_default();
    let [name, version, build, subdir] =
        [&file.name, &file.version, &file.build, subdir].map(escaped);
    Material {
        name: file.name.clone(),
        version: Some(file.version.clone()),
        purl: Some(format!(
            "pkg:conda/{name}@{version}?build={build}&{channel}subdir={subdir}&type={kind}"
        )),
        sha256: Some(file.sha256),
        ..Material::default()
    }
}

/// Scanners choose their advisories by `distro`, which they split at its first dash. A suite such as
/// `trixie-backports` counts as the release that it adds to.
fn purl(name: &str, version: &str, qualifiers: &str, (vendor, suite): (&str, &str)) -> String {
    let vendor = escaped(&if vendor.is_empty() { "unknown".into() } else { vendor.to_lowercase() });
    let release = match suite {
        _ if !matches!(&*vendor, DEBIAN | "ubuntu") => suite,
        "experimental" => "sid",
        _ => suite.split_once('-').map_or(suite, |(release, _)| release),
    };
    let [name, version, release] = [name, version, release].map(escaped);
    format!("pkg:deb/{vendor}/{name}@{version}?{qualifiers}distro={vendor}-{release}")
}

/// `text` as one part of a URI.
pub(super) fn escaped(text: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// `url` without credentials or a query, which may hold a token. `None` unless its host is public.
fn public(url: &str) -> Option<String> {
    let mut url = Url::parse(&without_passwords(url)).ok()?;
    url.set_query(None);
    url.set_fragment(None);
    let is_public = matches!(url.scheme(), "http" | "https") && url.domain()?.contains('.');
    is_public.then(|| url.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_url_names_the_release_that_its_suite_adds_to() {
        for (suite, release) in [("trixie-backports", "trixie"), ("experimental", "sid")] {
            let expected = format!("pkg:deb/debian/cc@1?distro=debian-{release}");
            assert_eq!(purl("cc", "1", "", (DEBIAN, suite)), expected);
        }
        let ubuntu = purl("cc", "1", "", ("Ubuntu", "noble-updates"));
        assert_eq!(ubuntu, "pkg:deb/ubuntu/cc@1?distro=ubuntu-noble");
    }

    #[test]
    fn a_location_holds_no_secret_and_nothing_local() {
        let url = public("https://me:token@example.org/a.tar?signature=secret");
        assert_eq!(url.as_deref(), Some("https://example.org/a.tar"));
        for local in ["/home/me/repo", "file:///a.tar", "http://localhost/a", "http://127.0.0.1/a"]
        {
            assert_eq!(public(local), None);
        }
    }
}
