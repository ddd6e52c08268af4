//! Where a channel is for this user, and with which credentials.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;
use serde::Deserialize;
use url::{Position, Url};

use crate::model::text;
use crate::recipe::CondaChannel;
use crate::settings;
use crate::source::download::Location;
use crate::source::program::{Program, without_passwords};
use crate::source::{Context, Error, Result};
use crate::sys::RealPath;

const MICROMAMBA: Program = Program {
    name: "micromamba",
    remedy: "frit asks it where conda's channels are, unless `mirror` under [conda] in frit's \
             settings or CONDA_CHANNEL_ALIAS says so",
};

pub(super) struct Channels {
    settings: settings::Conda,
    of_machine: OnceLock<Condarc>,
}

/// What micromamba makes of the user's `.condarc` files.
#[derive(Deserialize)]
struct Condarc {
    channel_alias: String,
    #[serde(default)]
    custom_channels: BTreeMap<String, String>,
    #[serde(default)]
    mirrored_channels: BTreeMap<String, Vec<String>>,
}

/// What `micromamba auth login` keeps for a host.
#[derive(Deserialize)]
#[serde(tag = "type")]
enum Login {
    #[serde(rename = "BasicHTTPAuthentication")]
    Basic {
        user: String,
        /// In Base64.
        password: String,
    },
    CondaToken {
        token: String,
    },
    #[serde(other)]
    Other,
}

impl Channels {
    pub(super) fn new(settings: &settings::Conda) -> Self {
        Self { settings: settings.clone(), of_machine: OnceLock::new() }
    }

    pub(super) fn locate(&self, context: &Context, channel: &CondaChannel) -> Result<Location> {
        let CondaChannel { written: name, folder } = channel;
        if let Some(path) = folder {
            let unreadable =
                |cause| Error::Unreadable { what: "channel", path: path.clone(), cause };
            let url = Url::from_file_path(path.real_path().map_err(unreadable)?);
            return Location::parse(url.expect("a canonical path is absolute").as_str());
        }
        let of_environment = std::env::var("CONDA_CHANNEL_ALIAS").ok().filter(|it| !it.is_empty());
        let url = if let Some(url) = self.settings.channels.get(name) {
            url.clone()
        } else if name.contains("://") {
            name.clone()
        } else if let Some(mirror) = self.settings.mirror.as_ref().or(of_environment.as_ref()) {
            beneath(mirror, name)
        } else {
            // micromamba prints asterisks in place of credentials.
            without_secrets(&self.condarc(context)?.url_of(name))
        };
        let place = Location::parse(&url).map_err(|_| {
            Error::invalid(without_secrets(&url), "an `http:`, `https:` or `file:` URL")
        })?;
        Location::parse(logged_in(place.url().clone())?.as_str())
    }

    fn condarc(&self, context: &Context) -> Result<&Condarc> {
        if let Some(known) = self.of_machine.get() {
            return Ok(known);
        }
        let mut command = MICROMAMBA.command();
        command.args(["config", "list", "--json"]);
        command.args(["channel_alias", "custom_channels", "mirrored_channels"]);
        let failure = |said: String| Error::Program {
            doing: "reading micromamba's settings".to_owned(),
            said: without_secrets(&said),
        };
        let printed = MICROMAMBA.run(&mut command, &context.events)?.map_err(failure)?;
        let condarc = serde_json::from_slice(&printed).map_err(|it| failure(it.to_string()))?;
        Ok(self.of_machine.get_or_init(|| condarc))
    }
}

impl Condarc {
    fn url_of(&self, name: &str) -> String {
        if let Some(mirror) = self.mirrored_channels.get(name).and_then(|all| all.first()) {
            return mirror.clone();
        }
        // `NAME/label/dev` lies wherever `NAME` does.
        let first = name.split('/').next().unwrap_or(name);
        let custom = self.custom_channels.get(name).or(self.custom_channels.get(first));
        beneath(custom.unwrap_or(&self.channel_alias), name)
    }
}

fn beneath(base: &str, name: &str) -> String {
    format!("{}/{name}", base.trim_end_matches('/'))
}

/// Adds the user's login for the longest start of `url` that has one, unless it has credentials.
fn logged_in(mut url: Url) -> Result<Url> {
    if !url.has_host() || without_secrets(url.as_str()) != url.as_str() {
        return Ok(url);
    }
    let address = format!("{}/", &url[Position::BeforeHost..Position::AfterPath]);
    let covers = |start: &String| address.starts_with(&beneath(start, ""));
    match logins()?.into_iter().rfind(|(start, _)| covers(start)).map(|(_, login)| login) {
        Some(Login::Basic { user, password }) => {
            let password = BASE64_STANDARD.decode(password).unwrap_or_default();
            let escaped = |bytes| {
                percent_encoding::percent_encode(bytes, percent_encoding::NON_ALPHANUMERIC)
                    .to_string()
            };
            // These fail only for a URL with no host.
            let _ = url.set_username(&escaped(user.as_bytes()));
            let _ = url.set_password(Some(&escaped(&password)));
        }
        Some(Login::CondaToken { token }) => url.set_path(&format!("/t/{token}{}", url.path())),
        Some(Login::Other) | None => {}
    }
    Ok(url)
}

fn logins() -> Result<BTreeMap<String, Login>> {
    let home = std::env::var_os("HOME").map(PathBuf::from);
    let path = home.map(|home| home.join(".mamba/auth/authentication.json"));
    let Some(path) = path.filter(|path| path.exists()) else { return Ok(BTreeMap::new()) };
    let bytes = fs_err::read(&path)?;
    let logins = text::decode(&bytes).ok().and_then(|text| serde_json::from_str(&text).ok());
    // The parser's own message could quote a token.
    let cause = std::io::Error::other("it is not as `micromamba auth login` writes it");
    logins.ok_or(Error::Unreadable { what: "logins in", path, cause })
}

/// Drops the credentials of each URL in `text`. conda's tokens are in the path, as `/t/TOKEN`.
pub(super) fn without_secrets(text: &str) -> String {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(https?://\S*?)/t/[^/\s]+").expect("it is well formed"));
    TOKEN.replace_all(&without_passwords(text), "$1").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_and_passwords_are_dropped() {
        let text =
            "https://me:pw@a.test/t/secret/x or https://b.test/conda/t/secret/y, file:///t/z";
        assert_eq!(
            without_secrets(text),
            "https://a.test/x or https://b.test/conda/y, file:///t/z"
        );
    }

    #[test]
    fn a_mirror_goes_before_a_custom_channel_and_that_before_the_alias() {
        let condarc: Condarc = serde_json::from_value(serde_json::json!({
            "channel_alias": "https://alias.test/",
            "custom_channels": { "a": "https://custom.test", "b": "https://custom.test" },
            "mirrored_channels": { "a": ["https://mirror.test/other"] },
        }))
        .unwrap();
        assert_eq!(
            ["a", "b/label/dev", "c"].map(|name| condarc.url_of(name)),
            [
                "https://mirror.test/other",
                "https://custom.test/b/label/dev",
                "https://alias.test/c"
            ]
        );
    }
}
