//! The user's signing key, and the public keys that a run trusts.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

use super::error::{Error, Result, quoted};
use crate::model::text;
use crate::settings::Settings;

const PUBLIC: &str = "frit-key-1:";
const SECRET: &str = "frit-secret-1:";
const VARIABLE: &str = "FRIT_SIGNING_KEY";

/// Goes in front of what is signed, so that a signature is good for one kind of text only.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Record,
    Document,
}

impl Purpose {
    fn message(self, text: &str) -> Vec<u8> {
        let prefix = match self {
            Self::Record => "frit-record-1\n",
            Self::Document => "frit-document-1\n",
        };
        [prefix, text].concat().into_bytes()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Keys {
    own: Option<(SigningKey, String)>,
    trusted: BTreeMap<String, VerifyingKey>,
}

impl Keys {
    /// The user's own key if there is one, with the keys in the settings and `extra_trusted`.
    pub(crate) fn load(settings: &Settings, extra_trusted: &[String]) -> Result<Self> {
        let mut keys = match std::env::var(VARIABLE) {
            // CI services set an empty variable for a job that may not see the secret.
            Ok(text) if !text.trim().is_empty() => Self::from_secret(&text, VARIABLE)?,
            _ => Self::from_file(&Self::path(settings))?,
        };
        for text in settings.trust.iter().chain(extra_trusted) {
            keys.trusted.insert(text.trim().to_owned(), parse_public(text.trim())?);
        }
        Ok(keys)
    }

    /// Like `load`, but makes the user's key if there is none.
    pub(crate) fn create(settings: &Settings) -> Result<Self> {
        let keys = Self::load(settings, &[])?;
        if keys.own.is_some() {
            return Ok(keys);
        }
        write_new(&Self::path(settings)).map_err(Error::KeyFile)?;
        Self::load(settings, &[])
    }

    /// Sets the key file aside under another name, which is returned, and makes a new one.
    pub(crate) fn rotate(settings: &Settings) -> Result<(Self, Option<(Self, PathBuf)>)> {
        if std::env::var(VARIABLE).is_ok_and(|text| !text.trim().is_empty()) {
            return Err(Error::Setting(format!("{VARIABLE} is set, so no key file is in use")));
        }
        let path = Self::path(settings);
        let old = Self::from_file(&path)?;
        let aside = old.public().map(|public| {
            path.with_file_name(format!("signing-key.retired-{}", &public[PUBLIC.len()..][..8]))
        });
        if let Some(aside) = &aside {
            fs_err::rename(&path, aside).map_err(Error::KeyFile)?;
        }
        Ok((Self::create(settings)?, aside.map(|aside| (old, aside))))
    }

    pub(crate) fn path(settings: &Settings) -> PathBuf {
        settings.folder.join("signing-key")
    }

    /// The user's public key, in the form that `--trust` takes.
    pub(crate) fn public(&self) -> Option<&str> {
        self.own.as_ref().map(|(_, public)| public.as_str())
    }

    pub(crate) fn trusts(&self, signer: &str) -> bool {
        self.trusted.contains_key(signer)
    }

    /// The signer and the signature.
    pub(super) fn sign(&self, purpose: Purpose, text: &str) -> Result<(String, String)> {
        let (secret, public) = self.own.as_ref().ok_or(Error::NoKey)?;
        Ok((public.clone(), BASE64.encode(secret.sign(&purpose.message(text)).to_bytes())))
    }

    pub(super) fn verify(
        &self,
        purpose: Purpose,
        text: &str,
        signer: &str,
        signature: &str,
    ) -> Result<()> {
        let untrusted = || format!("its signer is not trusted (see `--trust`): {signer}");
        let key = self.trusted.get(signer).ok_or_else(|| Error::damaged(untrusted()))?;
        let valid = decode(signature).is_some_and(|bytes| {
            key.verify_strict(&purpose.message(text), &Signature::from_bytes(&bytes)).is_ok()
        });
        if valid { Ok(()) } else { Err(Error::damaged("its signature is wrong")) }
    }

    fn from_file(path: &Path) -> Result<Self> {
        use io::ErrorKind::{NotADirectory, NotFound};
        let bytes = match fs_err::read(path) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => {
                return Ok(Self::default());
            }
            read => read.map_err(Error::KeyFile)?,
        };
        if crate::sys::is_public(path).map_err(Error::KeyFile)? {
            return Err(Error::KeyExposed(path.to_owned()));
        }
        Self::from_secret(&text::decode(&bytes).unwrap_or_default(), &path.display().to_string())
    }

    pub(super) fn from_secret(text: &str, origin: &str) -> Result<Self> {
        let seed = text.trim().strip_prefix(SECRET).and_then(decode);
        let secret = SigningKey::from_bytes(&seed.ok_or_else(|| Error::SecretKey(origin.into()))?);
        let public = format!("{PUBLIC}{}", BASE64.encode(secret.verifying_key().as_bytes()));
        let trusted = [(public.clone(), secret.verifying_key())].into();
        Ok(Self { own: Some((secret, public)), trusted })
    }
}

fn decode<const N: usize>(text: &str) -> Option<[u8; N]> {
    BASE64.decode(text).ok()?.try_into().ok()
}

fn parse_public(text: &str) -> Result<VerifyingKey> {
    if text.contains(SECRET) {
        return Err(Error::SecretAsPublic);
    }
    let bytes = text.strip_prefix(PUBLIC).and_then(decode);
    let key = bytes.and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok());
    key.ok_or_else(|| Error::PublicKey(quoted(text)))
}

/// Of several processes that do this at once, the first wins, and all use its key.
fn write_new(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs_err::create_dir_all(folder)?;
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).map_err(|error| io::Error::other(error.to_string()))?;
    // A temporary file is made for its owner alone.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{SECRET}{}", BASE64.encode(seed))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
