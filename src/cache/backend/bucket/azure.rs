//! The client for a container of Azure Blob Storage, from the environment.

use object_store::ObjectStore;
use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

use super::answer::AnswerReader;
use super::cloud::Cloud;
use super::connection::{self, METADATA, variable};
use crate::cache::backend::network::root_cause;

const CONNECTION_STRING: &str = "AZURE_STORAGE_CONNECTION_STRING";

pub(super) fn open(container: &str) -> Result<Box<dyn ObjectStore>, String> {
    // The library knows neither the connection string nor the names that Azure's own tools use.
    let mut settings = variable(CONNECTION_STRING).map_or(Ok(Vec::new()), |it| parse(&it))?;
    for (key, name) in
        [(Key::AccountName, "AZURE_STORAGE_ACCOUNT"), (Key::AccessKey, "AZURE_STORAGE_KEY")]
    {
        settings.extend(variable(name).map(|value| (key, value)));
    }
    settings.extend(connection::settings("AZURE_"));
    let builder = configure(settings, connection::is_on(METADATA))?.with_container_name(container);
    let wrong = |error| format!("the Azure credentials cannot be used: {}", root_cause(&error));
    Ok(Box::new(builder.build().map_err(wrong)?))
}

fn parse(connection_string: &str) -> Result<Vec<(Key, String)>, String> {
    let parts = connection_string.split(';').map(str::trim).filter(|part| !part.is_empty());
    let parts: Option<Vec<_>> = parts.map(|part| part.split_once('=')).collect();
    let parts = parts.ok_or(format!("{CONNECTION_STRING} is not of the form NAME=VALUE;..."))?;
    let get = |name: &str| {
        let found = parts.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| (*value).to_owned())
    };
    let endpoint = get("BlobEndpoint").or_else(|| {
        let protocol = get("DefaultEndpointsProtocol").unwrap_or("https".into());
        Some(format!("{protocol}://{}.blob.{}", get("AccountName")?, get("EndpointSuffix")?))
    });
    // With a signature, the endpoint is all that is needed of the account.
    let account = get("AccountName").or(endpoint.as_ref().map(|_| "unnamed".into()));
    let settings = [
        (Key::AccountName, account),
        (Key::AccessKey, get("AccountKey")),
        (Key::SasKey, get("SharedAccessSignature")),
        (Key::UseEmulator, get("UseDevelopmentStorage")),
        (Key::Endpoint, endpoint),
    ];
    Ok(settings.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}

fn configure(
    settings: Vec<(Key, String)>,
    use_metadata: bool,
) -> Result<MicrosoftAzureBuilder, String> {
    let start = match variable("IDENTITY_ENDPOINT") {
        Some(endpoint) => MicrosoftAzureBuilder::new().with_msi_endpoint(endpoint),
        None => MicrosoftAzureBuilder::new(),
    };
    let mut builder = settings.into_iter().fold(start, |it, (key, text)| it.with_config(key, text));
    let get = |key| builder.get_config_value(&key);
    let (has, is_true) = (|key| get(key).is_some(), |key| get(key).is_some_and(|it| it == "true"));
    if !has(Key::AccountName) && !is_true(Key::UseEmulator) {
        return Err(format!("name the account in AZURE_STORAGE_ACCOUNT or {CONNECTION_STRING}"));
    }
    connection::check_secrets("Azure", &[Key::AccountName, Key::Token].map(get))?;
    let has_secret = has(Key::ClientSecret) || has(Key::FederatedTokenFile);
    if has_secret && !(has(Key::ClientId) && has(Key::AuthorityId)) {
        return Err("a client's secret or token needs AZURE_CLIENT_ID and AZURE_TENANT_ID".into());
    }
    let has_credentials = has_secret
        || [Key::AccessKey, Key::SasKey, Key::Token].into_iter().any(has)
        || [Key::UseAzureCli, Key::UseEmulator].into_iter().any(is_true);
    let options = connection::options("AZURE_STORAGE_ENDPOINT", get(Key::Endpoint).as_deref())?;
    if !(has_credentials || use_metadata) {
        // Left without credentials, the library would ask a metadata address for some.
        builder = builder.with_skip_signature(true);
    }
    for (key, value) in options {
        builder = builder.with_config(Key::Client(key), value);
    }
    Ok(builder
        .with_retry(connection::no_retries())
        .with_http_connector(AnswerReader::connector(Cloud::Azure)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setting(connection_string: &str, use_metadata: bool, key: Key) -> String {
        let builder = configure(parse(connection_string).unwrap(), use_metadata).unwrap();
        builder.get_config_value(&key).unwrap()
    }

    #[test]
    fn a_connection_string_names_the_endpoint_and_the_credentials() {
        let portal = "DefaultEndpointsProtocol=https;AccountName=a;AccountKey=a2V5==;EndpointSuffix=example;";
        assert_eq!(setting(portal, false, Key::Endpoint), "https://a.blob.example");
        assert_eq!(setting(portal, false, Key::AccessKey), "a2V5==");
        let shared = "BlobEndpoint=https://a.example/; SharedAccessSignature=sv=1&sig=x%3D";
        assert_eq!(setting(shared, false, Key::SasKey), "sv=1&sig=x%3D");
        assert!(parse("secret").is_err_and(|why| !why.contains("secret")));
    }

    #[test]
    fn without_credentials_requests_are_unsigned_unless_metadata_is_asked_for() {
        assert_eq!(setting("AccountName=a", false, Key::SkipSignature), "true");
        assert_eq!(setting("AccountName=a", true, Key::SkipSignature), "false");
        assert_eq!(setting("AccountName=a;AccountKey=a2V5", false, Key::SkipSignature), "false");
    }
}
