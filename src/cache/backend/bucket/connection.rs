//! How the clients of all kinds of bucket connect.

use std::time::Duration;

use object_store::{ClientConfigKey, RetryConfig};
use url::Url;

use crate::cache::backend::network::{CONNECT_TIMEOUT, TRANSFER_TIMEOUT};

/// Set to 1, this lets credentials come from the metadata service of the machine or container.
pub(super) const METADATA: &str = "FRIT_CLOUD_METADATA";

/// A CI service sets an empty variable for a job that may not see the secret.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(super) fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| value == "1")
}

/// The variables that start with `prefix` and are settings of a builder.
pub(super) fn settings<Key: std::str::FromStr>(prefix: &str) -> Vec<(Key, String)> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let setting = |name: String| Some((name.to_ascii_lowercase().parse().ok()?, variable(&name)?));
    names.filter(|name| name.starts_with(prefix)).filter_map(setting).collect()
}

/// The settings of a client for `endpoint`, which the variable `name` holds.
pub(super) fn options(
    name: &str,
    endpoint: Option<&str>,
) -> Result<[(ClientConfigKey, String); 3], String> {
    if endpoint.is_some_and(|url| !Url::parse(url).is_ok_and(|url| url.has_host())) {
        return Err(format!("{name} is not a URL such as https://storage.example"));
    }
    let seconds = |time: Duration| format!("{}s", time.as_secs());
    let is_plain = endpoint.is_some_and(|url| url.starts_with("http://"));
    Ok([
        (ClientConfigKey::AllowHttp, is_plain.to_string()),
        (ClientConfigKey::ConnectTimeout, seconds(CONNECT_TIMEOUT)),
        (ClientConfigKey::Timeout, seconds(TRANSFER_TIMEOUT)),
    ])
}

/// All back ends share one way to retry, in `Remote`.
pub(super) fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

/// The library would panic on a secret that no header can carry.
pub(super) fn check_secrets(whose: &str, secrets: &[Option<String>]) -> Result<(), String> {
    match secrets.iter().flatten().all(|text| text.bytes().all(|byte| byte.is_ascii_graphic())) {
        true => Ok(()),
        false => Err(format!("the {whose} credentials hold white space or other stray characters")),
    }
}
