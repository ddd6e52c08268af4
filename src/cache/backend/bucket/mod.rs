//! A cache in an S3 bucket. The endpoint and the credentials come from the environment alone, so
//! a project that names a cache cannot choose where signed requests go.

use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::ReqwestConnector;
use object_store::path::Path;
use object_store::{
    ClientConfigKey, Error, GetOptions, ObjectStore, ObjectStoreExt, PutMode, RetryConfig,
    UpdateVersion,
};
use url::Url;

use super::network::{
    CONNECT_TIMEOUT, READ_TIMEOUT, TRANSFER_TIMEOUT, root_cause, upload_time, wait, within,
};
use super::s3_answer::{AnswerReader, meaning_of};
use super::{Backend, BackendError, Condition, Download, Listed, Tried, Version};
use crate::cache::layout::FORMAT;
use crate::model::event::Events;

/// Set to 1, this lets credentials come from the metadata service of the machine or container.
const METADATA: &str = "FRIT_S3_METADATA";

pub(super) struct S3 {
    bucket: String,
    prefix: Path,
    client: OnceLock<Result<AmazonS3, String>>,
    events: Events,
}

impl S3 {
    pub(super) fn new(url: &Url, events: &Events) -> Result<Self, String> {
        let bucket = url.host_str().filter(|name| crate::cache::layout::is_plain_word(name));
        let bucket = bucket.filter(|_| url.port().is_none()).ok_or(
            "write s3://BUCKET/PREFIX, and name a server other than AWS in AWS_ENDPOINT_URL",
        )?;
        let prefix = Path::from_url_path(format!("{}/{FORMAT}", url.path().trim_end_matches('/')));
        Ok(Self {
            bucket: bucket.to_owned(),
            prefix: prefix.map_err(|error| error.to_string())?,
            client: OnceLock::new(),
            events: events.clone(),
        })
    }

    fn client(&self) -> Tried<&AmazonS3> {
        let build = || {
            crate::http::choose_tls();
            let asked = std::env::var(METADATA).is_ok_and(|value| value == "1");
            let builder = configure(AmazonS3Builder::from_env(), asked)?;
            builder.with_bucket_name(&self.bucket).build().map_err(|error| root_cause(&error))
        };
        self.client.get_or_init(build).as_ref().map_err(|why| BackendError::Refused(why.clone()))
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
                    _ => return Err(fault(error)),
                }
            }
            (Err(error), _) => return Err(fault(error)),
        };
        let (version, mut position) = (response.meta.e_tag.clone(), response.range.start);
        let mut pieces = response.into_stream();
        while let Some(piece) = within_read_timeout(pieces.next()).await? {
            if !download.accept(&mut position, &piece.map_err(fault)?) {
                break;
            }
        }
        Ok(Some(version.unwrap_or_default()))
    }
}

impl Backend for S3 {
    fn get(&self, name: &str, download: &mut Download) -> Tried<Option<Version>> {
        wait(&self.events, self.download(name, download))
    }

    fn size(&self, name: &str) -> Tried<Option<u64>> {
        wait(&self.events, async {
            match within_read_timeout(self.client()?.head(&self.path(name))).await? {
                Err(Error::NotFound { .. }) => Ok(None),
                found => Ok(Some(found.map_err(fault)?.size)),
            }
        })
    }

    fn put(&self, name: &str, bytes: Bytes, when: &Condition) -> Tried<Option<Version>> {
        let mode = match when.clone() {
            Condition::Always => PutMode::Overwrite,
            Condition::Absent => PutMode::Create,
            Condition::Unchanged(tag) => {
                PutMode::Update(UpdateVersion { e_tag: Some(tag), version: None })
            }
        };
        wait(&self.events, async {
            let (time, path) = (upload_time(bytes.len()), self.path(name));
            match within(time, self.client()?.put_opts(&path, bytes.into(), mode.into())).await? {
                Err(Error::AlreadyExists { .. } | Error::Precondition { .. })
                    if !matches!(when, Condition::Always) =>
                {
                    Ok(None)
                }
                done => Ok(Some(done.map_err(fault)?.e_tag.unwrap_or_default())),
            }
        })
    }

    fn delete(&self, name: &str) -> Tried<()> {
        wait(&self.events, async {
            match within_read_timeout(self.client()?.delete(&self.path(name))).await? {
                Err(Error::NotFound { .. }) => Ok(()),
                done => done.map_err(fault),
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
            objects.map_ok(listed).try_collect().await.map_err(fault)
        })
    }
}

fn configure(mut builder: AmazonS3Builder, use_metadata: bool) -> Result<AmazonS3Builder, String> {
    let get = |key| builder.get_config_value(&key);
    let has = |key| get(key).is_some_and(|value| !value.is_empty());
    let endpoint = get(Key::S3Endpoint).or(get(Key::Endpoint));
    if endpoint.as_ref().is_some_and(|url| !Url::parse(url).is_ok_and(|url| url.has_host())) {
        return Err("AWS_ENDPOINT_URL is not a URL such as https://s3.example".into());
    }
    let secrets = [Key::AccessKeyId, Key::Token].map(get);
    if secrets.iter().flatten().any(|text| !text.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err("the AWS credentials hold white space or other stray characters".into());
    }
    let has_key = has(Key::AccessKeyId) || has(Key::SecretAccessKey);
    let has_role = has(Key::WebIdentityTokenFile) && has(Key::RoleArn);
    if !(has_key || has_role || use_metadata) {
        // Left without credentials, the library would ask a metadata address for some.
        builder =
            builder.with_access_key_id("").with_secret_access_key("").with_skip_signature(true);
    }
    let seconds = |time: Duration| format!("{}s", time.as_secs());
    Ok(builder
        .with_allow_http(endpoint.is_some_and(|url| url.starts_with("http://")))
        .with_config(Key::Client(ClientConfigKey::ConnectTimeout), seconds(CONNECT_TIMEOUT))
        .with_config(Key::Client(ClientConfigKey::Timeout), seconds(TRANSFER_TIMEOUT))
        // All back ends share one way to retry, in `Remote`.
        .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
        .with_http_connector(AnswerReader(ReqwestConnector::default()))
        .with_disable_bulk_delete(true))
}

async fn within_read_timeout<T>(step: impl Future<Output = T>) -> Tried<T> {
    within(READ_TIMEOUT, step).await
}

fn fault(error: Error) -> BackendError {
    if let Some(meaning) = meaning_of(&error) {
        return meaning;
    }
    match error {
        // The server's words are left out: they may quote the request, with its session token.
        Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => BackendError::Denied(
            "access denied; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the bucket's policy"
                .into(),
        ),
        Error::NotFound { .. } => BackendError::Unusable("the bucket does not exist".into()),
        other => {
            let cause = root_cause(&other);
            let brief = cause.split_once("</Code>").map(|(before, _)| {
                before.rsplit_once("<Code>").map_or(before, |(_, code)| code).to_owned()
            });
            BackendError::Transient(brief.unwrap_or(cause), None)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_credentials_requests_are_unsigned_unless_metadata_is_asked_for() {
        let unsigned = |builder, asked| {
            configure(builder, asked).unwrap().get_config_value(&Key::SkipSignature).unwrap()
        };
        assert_eq!(unsigned(AmazonS3Builder::new(), false), "true");
        let in_container =
            AmazonS3Builder::new().with_config(Key::ContainerCredentialsRelativeUri, "/x");
        assert_eq!(unsigned(in_container, false), "true");
        assert_eq!(unsigned(AmazonS3Builder::new(), true), "false");
        assert_eq!(unsigned(AmazonS3Builder::new().with_access_key_id("id"), false), "false");
    }
}
