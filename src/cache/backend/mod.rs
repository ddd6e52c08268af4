//! Where a cache can live: a folder, an HTTP server, or a bucket.

mod bucket;
mod folder;
mod http;
mod interface;
mod network;

pub(crate) use folder::Folder;
pub(crate) use interface::{Backend, BackendError, Condition};
pub(super) use interface::{Download, Listed, Tried, Version};
use url::Url;

use self::bucket::{Bucket, Cloud};
pub(crate) use self::http::token_for;
use super::error::{Error, Result, quoted};
use crate::model::event::Events;
use crate::settings::Settings;

/// Whether a cache's location is a path, and not a URL.
pub(crate) fn is_folder(location: &str) -> bool {
    !location.contains("://") && !location.starts_with("file:")
}

/// The back end for a location, and the location in the form that is shown and stored.
pub(super) fn open(
    location: &str,
    settings: &Settings,
    events: &Events,
) -> Result<(Box<dyn Backend>, String)> {
    // Whatever comes before an `@` or after a `?` may be a secret.
    let shown = location.split('?').next().unwrap_or_default();
    let shown = match (shown.split_once("://"), shown.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, host))) => format!("{scheme}://...@{host}"),
        _ => shown.to_owned(),
    };
    let wrong = |why: &str| Error::Location { url: quoted(&shown), why: why.to_owned() };
    let folder = |path: &std::path::Path| {
        let path = std::path::absolute(path).map_err(|error| wrong(&error.to_string()))?;
        Ok((Box::new(Folder::new(&path)) as Box<dyn Backend>, path.display().to_string()))
    };
    if is_folder(location) {
        return folder(location.as_ref());
    }
    let url = Url::parse(location).map_err(|error| wrong(&error.to_string()))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(wrong("credentials do not go in a URL; put a token in FRIT_TOKENS"));
    }
    if url.query().is_some() || url.fragment().is_some() {
        return Err(wrong("it may have no `?` or `#` part"));
    }
    let bucket = |cloud| Bucket::new(cloud, &url, events).map_err(|why| wrong(&why));
    let backend: Box<dyn Backend> = match url.scheme() {
        "file" => return folder(&url.to_file_path().map_err(|()| wrong("it names a host"))?),
        "http" | "https" => Box::new(http::Http::new(&url, settings, events)?),
        "s3" => Box::new(bucket(Cloud::S3)?),
        "az" => Box::new(bucket(Cloud::Azure)?),
        "gs" => Box::new(bucket(Cloud::Gcs)?),
        _ => return Err(wrong("write a folder, or a URL with http(s)://, s3://, az:// or gs://")),
    };
    Ok((backend, url.as_str().trim_end_matches('/').to_owned()))
}
