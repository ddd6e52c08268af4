//! An image in a registry, reached with the user's own Docker or Podman login.

use std::collections::BTreeMap;
use std::time::Duration;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use url::{Host, Position, Url};

use super::layout::document;
use super::manifest::{Documents, Search, parse};
use crate::model::digest::Digest;
use crate::model::tree::File;
use crate::source::download::{Download, Location};
use crate::source::error::shown;
use crate::source::lock::{Blob, ImagePin};
use crate::source::web::explained;
use crate::source::{Context, Error, Result};

const ACCEPTED: [&str; 4] = [
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE,
];
const TIMEOUT: Duration = Duration::from_secs(60);
/// The user as whom Azure's registries take an identity token.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";

pub(super) struct Registry<'a> {
    context: &'a Context<'a>,
    /// With a mirror's host and path, if the settings name one.
    image: Reference,
    scheme: &'static str,
    client: Client,
    login: RegistryAuth,
}

impl<'a> Registry<'a> {
    /// Like Docker, it tries plain HTTP only on this machine, or where `mirrors` says so.
    pub(super) fn connect(
        context: &'a Context,
        mirrors: &BTreeMap<String, String>,
        image: &Reference,
    ) -> Result<Self> {
        if context.offline {
            return Err(Error::Offline(format!("getting the image {image}")));
        }
        let (image, schemes) = match mirrors.get(image.registry()) {
            Some(mirror) => through_mirror(image, mirror)?,
            None if is_loopback(image.registry()) => (image.clone(), &["https", "http"][..]),
            None => (image.clone(), &["https"][..]),
        };
        let (login, mut failure) = (login(image.resolve_registry())?, None);
        crate::http::choose_tls();
        for &scheme in schemes {
            let client = Client::new(ClientConfig {
                protocol: if scheme == "http" {
                    ClientProtocol::Http
                } else {
                    ClientProtocol::Https
                },
                connect_timeout: Some(TIMEOUT),
                read_timeout: Some(TIMEOUT),
                user_agent: crate::http::USER_AGENT,
                ..ClientConfig::default()
            });
            let registry =
                Self { context, image: image.clone(), scheme, client, login: login.clone() };
            match registry.wait(registry.client.auth(&image, &login, RegistryOperation::Pull))? {
                Ok(_) => return Ok(registry),
                Err(error @ OciDistributionError::RequestError(_)) => {
                    failure = Some(registry.explain(error))
                }
                Err(error) => return Err(registry.explain(error)),
            }
        }
        Err(failure.expect("there is a scheme"))
    }

    pub(super) fn find(&self, search: &Search) -> Result<ImagePin> {
        let bytes = self.pull(&self.image)?;
        search.run(self, (Digest::of(&bytes), parse("manifest", &bytes)?))
    }

    /// Tokens last only minutes, so each download gets its own.
    pub(super) fn locate(&self, blob: Blob) -> Result<Location> {
        let token =
            self.wait(self.client.auth(&self.image, &self.login, RegistryOperation::Pull))?;
        let token = token.map_err(|error| self.explain(error))?;
        let escaped = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let user = match (&self.login, &token) {
            (RegistryAuth::Basic(user, password), None) => {
                format!("{}:{}@", escaped(user), escaped(password))
            }
            _ => String::new(),
        };
        let (host, repository) = (self.image.resolve_registry(), self.image.repository());
        let url =
            format!("{}://{user}{host}/v2/{repository}/blobs/sha256:{}", self.scheme, blob.sha256);
        let place =
            Location::parse(&url).map_err(|_| Error::invalid(host, "the host of a registry"))?;
        Ok(place.with_bearer_token(token))
    }

    /// The library checks the bytes against the digest in `image`, if it has one.
    fn pull(&self, image: &Reference) -> Result<Vec<u8>> {
        let pulled = self.wait(self.client.pull_manifest_raw(image, &self.login, &ACCEPTED))?;
        Ok(pulled.map_err(|error| self.explain(error))?.0.into())
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.context.events.token().block_on(work).map_err(|_| Error::Interrupted)
    }

    fn explain(&self, error: OciDistributionError) -> Error {
        use OciDistributionError::*;
        use OciErrorCode::{ManifestUnknown, NameUnknown, NotFound};
        let host = self.image.resolve_registry();
        let said = match error {
            RegistryError { envelope, .. }
                if envelope
                    .errors
                    .iter()
                    .any(|it| matches!(it.code, ManifestUnknown | NameUnknown | NotFound)) =>
            {
                return Error::no_such_image(&self.image.whole(), "is not in its registry".into());
            }
            DigestError(cause) => {
                return Error::malformed(format!("{host} sent a wrong manifest: {cause}"));
            }
            AuthenticationFailure(_) | UnauthorizedError { .. } => match self.login {
                RegistryAuth::Anonymous => {
                    format!("it wants a login, or has no such image; run `docker login {host}`")
                }
                _ => format!(
                    "it refuses your login, or has no such image; run `docker login {host}`"
                ),
            },
            // The library's message could quote the token.
            RegistryTokenDecodeError(_) => "its token server's answer holds no token".to_owned(),
            RequestError(cause) => explained(cause),
            other => shown(other.to_string().as_bytes()),
        };
        Error::Program { doing: format!("asking {host} for {}", self.image.repository()), said }
    }
}

impl Documents for Registry<'_> {
    fn manifest(&self, blob: Blob) -> Result<Vec<u8>> {
        self.pull(&self.image.clone_with_digest(format!("sha256:{}", blob.sha256)))
    }

    fn configuration(&self, blob: Blob) -> Result<Vec<u8>> {
        let file = download(self.context, blob, || self.locate(blob))?;
        document(self.context.store.open_file(&file)?)
    }
}

/// A blob stays in the store, so images that share a layer download it once.
pub(super) fn download(
    context: &Context,
    blob: Blob,
    locate: impl Fn() -> Result<Location>,
) -> Result<File> {
    Download { context, web: &context.web, sha256: blob.sha256, size: Some(blob.size) }
        .locating(|| Ok(vec![locate()?]))
}

/// A mirror's path goes before the image's repository, as Harbor and Artifactory expect.
fn through_mirror(image: &Reference, mirror: &str) -> Result<(Reference, &'static [&'static str])> {
    let url = Url::parse(mirror).ok().filter(|url| url.has_host() && url.username().is_empty());
    let (url, schemes) = match url {
        Some(url) if url.scheme() == "https" => (url, &["https"]),
        Some(url) if url.scheme() == "http" => (url, &["http"]),
        _ => {
            let expected = "given an `http:` or `https:` URL with no login under [registries] in frit's settings";
            return Err(Error::invalid(image.registry(), expected));
        }
    };
    let host = url[Position::BeforeHost..Position::AfterPort].to_owned();
    let repository =
        format!("{}/{}", url.path().trim_end_matches('/'), image.repository())[1..].to_owned();
    let mirrored = match image.digest() {
        Some(digest) => Reference::with_digest(host, repository, digest.to_owned()),
        None => Reference::with_tag(host, repository, image.tag().unwrap_or("latest").to_owned()),
    };
    Ok((mirrored, schemes))
}

fn is_loopback(registry: &str) -> bool {
    Url::parse(&format!("https://{registry}")).is_ok_and(|url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    })
}

/// From Podman's `auth.json` or Docker's `config.json`, or from a helper that those name.
fn login(host: &str) -> Result<RegistryAuth> {
    use CredentialRetrievalError::*;
    // Helpers know Docker Hub by this URL.
    let server = if host == "index.docker.io" { "https://index.docker.io/v1/" } else { host };
    for find in [docker_credential::get_podman_credential, docker_credential::get_credential] {
        let said = match find(server) {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                return Ok(RegistryAuth::Basic(user, password));
            }
            Ok(DockerCredential::IdentityToken(token)) => {
                return Ok(RegistryAuth::Basic(TOKEN_USER.into(), token));
            }
            Err(NoCredentialConfigured | ConfigNotFound | ConfigReadError) => continue,
            Err(HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
                continue;
            }
            // What it printed could be a secret.
            Err(HelperFailure { helper, .. }) => {
                format!("its credential helper failed; `echo {server} | {helper} get` says why")
            }
            Err(other) => other.to_string(),
        };
        return Err(Error::Program { doing: format!("reading your login for {host}"), said });
    }
    Ok(RegistryAuth::Anonymous)
}
