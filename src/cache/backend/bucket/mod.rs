//! A cache in a bucket of S3, Azure Blob Storage or Google Cloud Storage. The endpoint and the
//! credentials come from the environment alone, so a project that names a cache cannot choose where
//! signed requests go.

mod answer;
mod azure;
mod cloud;
mod connection;
mod gcs;
mod s3;

use std::sync::OnceLock;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    Attribute, Error, GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutOptions, UpdateVersion,
};
use url::Url;

use self::answer::meaning_of;
pub(super) use self::cloud::Cloud;
use super::interface::{Backend, BackendError, Condition, Download, Listed, Tried, Version};
use super::network::{READ_TIMEOUT, root_cause, upload_time, wait, within};
use crate::cache::layout::{BLOBS, FORMAT};
use crate::model::event::Events;

pub(super) struct Bucket {
    cloud: Cloud,
    name: String,
    prefix: Path,
    client: OnceLock<Result<Box<dyn ObjectStore>, String>>,
    events: Events,
}

impl Bucket {
    pub(super) fn new(cloud: Cloud, url: &Url, events: &Events) -> Result<Self, String> {
        let name = url.host_str().filter(|name| crate::cache::layout::is_plain_word(name));
        let name = name.filter(|_| url.port().is_none()).ok_or(cloud.form())?;
        let prefix = Path::from_url_path(format!("{}/{FORMAT}", url.path().trim_end_matches('/')));
        Ok(Self {
            cloud,
            name: name.to_owned(),
            prefix: prefix.map_err(|error| error.to_string())?,
            client: OnceLock::new(),
            events: events.clone(),
        })
    }

    fn client(&self) -> Tried<&dyn ObjectStore> {
        let open = || {
            crate::http::choose_tls();
            match self.cloud {
                Cloud::S3 => s3::open(&self.name),
                Cloud::Azure => azure::open(&self.name),
                Cloud::Gcs => gcs::open(&self.name),
            }
        };
        self.client.get_or_init(open).as_deref().map_err(|why| BackendError::Unusable(why.clone()))
    }

    /// Google's conditions are on an object's generation, and the others' on its entity tag.
    fn version(&self, tag: Option<String>, generation: Option<String>) -> Version {
        if self.cloud == Cloud::Gcs { generation } else { tag }.unwrap_or_default()
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain(name.split('/').map(Into::into)).collect()
    }

    async fn download(&self, name: &str, download: &mut Download<'_>) -> Tried<Option<Version>> {
        let (client, path, wanted) = (self.client()?, self.path(name), download.wanted());
        let options = GetOptions { range: wanted.clone().map(Into::into), ..Default::default() };
        let response = match (within_read_timeout(client.get_opts(&path, options)).await?, wanted) {
            (Ok(response), _) => response,
            (Err(Error::NotFound { .. }), _) => return Ok(None),
            // A range past the end fails like any other request, but here the object is at fault.
            (Err(error), Some(range)) if meaning_of(&error).is_none() => {
                match within_read_timeout(client.head(&path)).await? {
                    Ok(object) if object.size < range.end => return Err(BackendError::Short),
                    _ => return Err(self.fault(error)),
                }
            }
            (Err(error), _) => return Err(self.fault(error)),
        };
        let version = self.version(response.meta.e_tag.clone(), response.meta.version.clone());
        let mut position = response.range.start;
        let mut pieces = response.into_stream();
        while let Some(piece) = within_read_timeout(pieces.next()).await? {
            if !download.accept(&mut position, &piece.map_err(|error| self.fault(error))?) {
                break;
            }
        }
        Ok(Some(version))
    }

    fn fault(&self, error: Error) -> BackendError {
        match (meaning_of(&error), error) {
            (Some(meaning), _) => meaning,
            // The server's words are left out: they may quote the request, with its token.
            (_, Error::PermissionDenied { .. } | Error::Unauthenticated { .. }) => {
                BackendError::Denied(format!("access denied; {}", self.cloud.check_credentials()))
            }
            (_, Error::NotFound { .. }) => {
                BackendError::Unusable("the bucket does not exist".into())
            }
            (_, other) => {
                let cause = root_cause(&other);
                // The library has no public type for a login that fails before any request.
                if ["federated token file", "get-access-token"].iter().any(|it| cause.contains(it))
                {
                    return BackendError::Denied(cause);
                }
                BackendError::Transient(
                    answer::code_in(&cause).map_or(cause.clone(), Into::into),
                    None,
                )
            }
        }
    }
}

impl Backend for Bucket {
    fn get(&self, name: &str, download: &mut Download) -> Tried<Option<Version>> {
        wait(&self.events, self.download(name, download))
    }

    fn size(&self, name: &str) -> Tried<Option<u64>> {
        wait(&self.events, async {
            match within_read_timeout(self.client()?.head(&self.path(name))).await? {
                Err(Error::NotFound { .. }) => Ok(None),
                found => Ok(Some(found.map_err(|error| self.fault(error))?.size)),
            }
        })
    }

    fn put(&self, name: &str, bytes: Bytes, when: &Condition) -> Tried<Option<Version>> {
        let mode = match when.clone() {
            Condition::Always => PutMode::Overwrite,
            Condition::Absent => PutMode::Create,
            Condition::Unchanged(it) => {
                PutMode::Update(UpdateVersion { e_tag: Some(it.clone()), version: Some(it) })
            }
        };
        let mut options = PutOptions::from(mode);
        // Google would otherwise serve an old copy of a public object for an hour.
        if self.cloud == Cloud::Gcs && !name.starts_with(BLOBS) {
            options.attributes.insert(Attribute::CacheControl, "no-cache".into());
        }
        wait(&self.events, async {
            let (time, path) = (upload_time(bytes.len()), self.path(name));
            match within(time, self.client()?.put_opts(&path, bytes.into(), options)).await? {
                Err(Error::AlreadyExists { .. } | Error::Precondition { .. })
                    if !matches!(when, Condition::Always) =>
                {
                    Ok(None)
                }
                Err(Error::NotFound { .. }) if matches!(when, Condition::Unchanged(_)) => Ok(None),
                Err(error) => Err(self.fault(error)),
                Ok(done) => Ok(Some(self.version(done.e_tag, done.version))),
            }
        })
    }

    fn stale_version(&self) -> Version {
        self.version(Some(super::interface::stale_tag()), Some("1".into()))
    }

    fn delete(&self, name: &str) -> Tried<()> {
        wait(&self.events, async {
            match within_read_timeout(self.client()?.delete(&self.path(name))).await? {
                Err(Error::NotFound { .. }) => Ok(()),
                done => done.map_err(|error| self.fault(error)),
            }
        })
    }

    fn list(&self, folder: &str) -> Tried<Vec<Listed>> {
        let prefix = format!("{}/", self.prefix);
        let listed = |object: object_store::ObjectMeta| Listed {
            name: object.location.as_ref().strip_prefix(&prefix).unwrap_or_default().to_owned(),
            size: object.size,
            modified: object.last_modified.timestamp_millis().max(0) as u64,
            stamp: object.e_tag.unwrap_or_default(),
        };
        wait(&self.events, async {
            let objects = self.client()?.list(Some(&self.path(folder)));
            objects.map_ok(listed).try_collect().await.map_err(|error| self.fault(error))
        })
    }
}

async fn within_read_timeout<T>(step: impl Future<Output = T>) -> Tried<T> {
    within(READ_TIMEOUT, step).await
}
