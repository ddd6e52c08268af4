//! The client for an S3 bucket, from the environment.

use object_store::ObjectStore;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

use super::answer::AnswerReader;
use super::cloud::Cloud;
use super::connection::{self, METADATA};
use crate::cache::backend::network::root_cause;

pub(super) fn open(bucket: &str) -> Result<Box<dyn ObjectStore>, String> {
    let use_metadata = [METADATA, "FRIT_S3_METADATA"].into_iter().any(connection::is_on);
    let builder = configure(AmazonS3Builder::from_env(), use_metadata)?.with_bucket_name(bucket);
    Ok(Box::new(builder.build().map_err(|error| root_cause(&error))?))
}

fn configure(mut builder: AmazonS3Builder, use_metadata: bool) -> Result<AmazonS3Builder, String> {
    let get = |key| builder.get_config_value(&key);
    let has = |key| get(key).is_some_and(|value| !value.is_empty());
    let endpoint = get(Key::S3Endpoint).or(get(Key::Endpoint));
    connection::check_secrets("AWS", &[Key::AccessKeyId, Key::Token].map(get))?;
    let has_key = has(Key::AccessKeyId) || has(Key::SecretAccessKey);
    let has_role = has(Key::WebIdentityTokenFile) && has(Key::RoleArn);
    if !(has_key || has_role || use_metadata) {
        // Left without credentials, the library would ask a metadata address for some.
        builder =
            builder.with_access_key_id("").with_secret_access_key("").with_skip_signature(true);
    }
    for (key, value) in connection::options("AWS_ENDPOINT_URL", endpoint.as_deref())? {
        builder = builder.with_config(Key::Client(key), value);
    }
    Ok(builder
        .with_retry(connection::no_retries())
        .with_http_connector(AnswerReader::connector(Cloud::S3))
        .with_disable_bulk_delete(true))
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
