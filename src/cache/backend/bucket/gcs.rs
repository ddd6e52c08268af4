//! The client for a bucket of Google Cloud Storage, from the environment.

use std::path::Path;

use object_store::ObjectStore;
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Key};

use super::answer::AnswerReader;
use super::cloud::Cloud;
use super::connection::{self, METADATA, variable};
use crate::cache::backend::network::root_cause;

pub(super) fn open(bucket: &str) -> Result<Box<dyn ObjectStore>, String> {
    // The library reads what `gcloud auth application-default login` leaves in one of these.
    let has_login = [("HOME", ".config/gcloud"), ("APPDATA", "gcloud")].iter().any(|(home, at)| {
        let file = |home| Path::new(&home).join(at).join("application_default_credentials.json");
        variable(home).map(file).is_some_and(|file| file.exists())
    });
    let may_search = has_login || connection::is_on(METADATA);
    let builder = configure(connection::settings("GOOGLE_"), may_search)?.with_bucket_name(bucket);
    let wrong = |error| {
        format!(
            "the Google credentials cannot be used: {}; give a service account's key, a login of \
             gcloud, or an access token in GOOGLE_BEARER_TOKEN",
            root_cause(&error)
        )
    };
    Ok(Box::new(builder.build().map_err(wrong)?))
}

/// With `may_search`, the library looks for credentials if the settings have none.
fn configure(
    settings: Vec<(Key, String)>,
    may_search: bool,
) -> Result<GoogleCloudStorageBuilder, String> {
    let start = GoogleCloudStorageBuilder::new();
    let mut builder = settings.into_iter().fold(start, |it, (key, text)| it.with_config(key, text));
    let get = |key| builder.get_config_value(&key);
    connection::check_secrets("Google", &[get(Key::BearerToken)])?;
    let credentials = [
        Key::ServiceAccount,
        Key::ServiceAccountKey,
        Key::ApplicationCredentials,
        Key::BearerToken,
    ];
    let has_credentials = credentials.into_iter().any(|key| get(key).is_some());
    let options = connection::options("GOOGLE_BASE_URL", get(Key::BaseUrl).as_deref())?;
    if !(has_credentials || may_search) {
        // Left without credentials, the library would ask a metadata address for some.
        builder = builder.with_skip_signature(true);
    }
    for (key, value) in options {
        builder = builder.with_config(Key::Client(key), value);
    }
    Ok(builder
        .with_retry(connection::no_retries())
        .with_http_connector(AnswerReader::connector(Cloud::Gcs)))
}

#[test]
fn without_credentials_requests_are_unsigned_unless_a_search_is_asked_for() {
    let unsigned = |settings, asked| {
        configure(settings, asked).unwrap().get_config_value(&Key::SkipSignature).unwrap()
    };
    assert_eq!(unsigned(vec![], false), "true");
    assert_eq!(unsigned(vec![], true), "false");
    assert_eq!(unsigned(vec![(Key::BearerToken, "token".into())], false), "false");
}
