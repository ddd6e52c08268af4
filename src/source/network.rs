//! What a `fetch` step needs of the host to reach a registry as the user's own tools would.
//!
//! Only settings that say where and how to connect are passed. None is in a key: the pin checks
//! what comes back.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// Where Debian keeps them: its pip reads this file before it looks at any setting.
const CERTIFICATES: &str = "/etc/ssl/certs/ca-certificates.crt";
const SYSTEM_CERTIFICATES: [&str; 4] = [
    CERTIFICATES,
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Each names a file of certificates for some client.
const CERTIFICATE_VARIABLES: [&str; 10] = [
    "SSL_CERT_FILE",
    "NIX_SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
    "GIT_SSL_CAINFO",
    "CONDA_SSL_VERIFY",
    "MAMBA_SSL_VERIFY",
];

/// Passed as they are, in either case of letters.
const VARIABLES: [&str; 22] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_TRUSTED_HOST",
    "PIP_PROXY",
    "PIP_TIMEOUT",
    "PIP_DEFAULT_TIMEOUT",
    "PIP_RETRIES",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "NPM_CONFIG_REGISTRY",
    "NPM_CONFIG_PROXY",
    "NPM_CONFIG_HTTPS_PROXY",
    "NPM_CONFIG_NOPROXY",
    "CARGO_HTTP_PROXY",
    "CARGO_HTTP_TIMEOUT",
    "CARGO_NET_RETRY",
    "CONDA_CHANNEL_ALIAS",
    "GOPROXY",
];

const NPM_KEYS: [&str; 4] = ["registry", "proxy", "https-proxy", "noproxy"];
const CONDA_KEYS: [&str; 5] =
    ["channel_alias", "custom_channels", "mirrored_channels", "default_channels", "proxy_servers"];

#[derive(Debug, Default)]
pub(crate) struct HostNetwork {
    /// By their paths in the sandbox: in `/etc`, `/frit` and `/.cargo`.
    pub(crate) files: Vec<(PathBuf, Vec<u8>)>,
    /// A step's own `env` comes after these.
    pub(crate) env: Vec<(String, String)>,
}

pub(crate) fn host_network() -> HostNetwork {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    let variables = std::env::vars_os().filter_map(text).collect();
    Host { variables, read: &|path| std::fs::read_to_string(path).ok() }.network()
}

struct Host<'a> {
    variables: BTreeMap<String, String>,
    read: &'a dyn Fn(&str) -> Option<String>,
}

/// The settings of each client, gathered.
#[derive(Default)]
struct Gathered {
    files: Vec<(&'static str, String)>,
    env: BTreeMap<String, String>,
    /// Paths on the host.
    certificates: Vec<String>,
}

impl Gathered {
    fn add_file(&mut self, variable: &str, path: &'static str, text: String) {
        if !text.is_empty() {
            self.env.insert(variable.to_owned(), path.to_owned());
            self.files.push((path, text));
        }
    }
}

impl Host<'_> {
    fn network(&self) -> HostNetwork {
        let mut all = Gathered::default();
        self.pip(&mut all);
        self.npm(&mut all);
        self.cargo(&mut all);
        self.conda(&mut all);
        self.certificates(&mut all);
        for path in ["/etc/resolv.conf", "/etc/hosts"] {
            all.files.extend((self.read)(path).map(|text| (path, text)));
        }
        let passed = self.variables.iter().filter(|(name, _)| {
            VARIABLES.contains(&&*name.to_ascii_uppercase())
                || name.starts_with("CARGO_REGISTRIES_") && name.ends_with("_INDEX")
        });
        all.env.extend(passed.map(|(name, value)| (name.clone(), value.clone())));
        HostNetwork {
            files: all.files.into_iter().map(|(path, text)| (path.into(), text.into())).collect(),
            env: all.env.into_iter().collect(),
        }
    }

    /// The files that exist of those named, in order. A name may begin with a variable.
    fn read_all(&self, paths: &[&str]) -> Vec<String> {
        let expanded = |path: &str| {
            let Some(path) = path.strip_prefix('$') else { return Some(path.to_owned()) };
            let (name, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
            Some(format!("{}{rest}", self.variables.get(name)?))
        };
        paths.iter().filter_map(|path| (self.read)(&expanded(path)?)).collect()
    }

    /// One bundle for all clients: the system's, and whatever any of them has been told to trust.
    fn certificates(&self, all: &mut Gathered) {
        let system = SYSTEM_CERTIFICATES.iter().find_map(|path| (self.read)(path));
        let named = CERTIFICATE_VARIABLES.iter().filter_map(|name| self.variables.get(*name));
        let texts = system
            .into_iter()
            .chain(named.chain(&all.certificates).filter_map(|path| (self.read)(path)));
        let texts: Vec<String> = texts.collect();
        // Only certificates: such a file may hold a private key too.
        let (begin, end) = ("-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----");
        let blocks = texts
            .iter()
            .flat_map(|text| text.split(begin).skip(1))
            .filter_map(|rest| rest.split_once(end));
        let blocks: indexmap::IndexSet<&str> = blocks.map(|(block, _)| block).collect();
        if !blocks.is_empty() {
            all.files.push((
                CERTIFICATES,
                blocks.iter().map(|block| format!("{begin}{block}{end}\n")).collect(),
            ));
            all.env.extend(
                CERTIFICATE_VARIABLES.map(|name| (name.to_owned(), CERTIFICATES.to_owned())),
            );
        }
    }

    fn pip(&self, all: &mut Gathered) {
        let files = [
            "/etc/pip.conf",
            "$HOME/.pip/pip.conf",
            "$HOME/.config/pip/pip.conf",
            "$XDG_CONFIG_HOME/pip/pip.conf",
            "$PIP_CONFIG_FILE",
        ];
        for text in self.read_all(&files) {
            // An indented line continues the value above it.
            let text = text.replace("\n ", " ").replace("\n\t", " ");
            for (key, value) in text.lines().filter_map(|line| line.split_once(['=', ':'])) {
                let name = format!("PIP_{}", key.trim().to_ascii_uppercase().replace('-', "_"));
                let value = value.split_whitespace().collect::<Vec<_>>().join(" ");
                if name == "PIP_CERT" {
                    all.certificates.push(value);
                } else if VARIABLES.contains(&&*name) {
                    all.env.insert(name, value);
                }
            }
        }
    }

    fn npm(&self, all: &mut Gathered) {
        let mut kept = String::new();
        for text in self.read_all(&[
            "/etc/npmrc",
            "/usr/etc/npmrc",
            "$HOME/.npmrc",
            "$NPM_CONFIG_USERCONFIG",
        ]) {
            for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
                let key = key.trim();
                if key == "cafile" {
                    all.certificates.push(value.trim().trim_matches('"').to_owned());
                } else if NPM_KEYS.contains(&key)
                    || key.starts_with('@') && key.ends_with(":registry")
                {
                    kept.extend([key, "=", value, "\n"]);
                }
            }
        }
        all.add_file("NPM_CONFIG_GLOBALCONFIG", "/frit/npmrc", kept);
    }

    /// Cargo takes a replaced source only from a file, and looks for one in every folder up to `/`.
    fn cargo(&self, all: &mut Gathered) {
        let home =
            if self.variables.contains_key("CARGO_HOME") { "$CARGO_HOME" } else { "$HOME/.cargo" };
        let text =
            self.read_all(&[&format!("{home}/config.toml"), &format!("{home}/config")]).pop();
        let config: toml::Table = text.and_then(|text| text.parse().ok()).unwrap_or_default();
        let text_at =
            |table: &str, key: &str| Some(config.get(table)?.get(key)?.as_str()?.to_owned());
        all.certificates.extend(text_at("http", "cainfo"));
        all.env
            .extend(text_at("http", "proxy").map(|proxy| ("CARGO_HTTP_PROXY".to_owned(), proxy)));
        let index_of = |name: &str| {
            let at = |table: &str, key: &str| config.get(table)?.get(name)?.get(key)?.as_str();
            at("source", "registry").or_else(|| at("registries", "index"))
        };
        let replacement = || config.get("source")?.get("crates-io")?.get("replace-with")?.as_str();
        let text = replacement().and_then(index_of).map(|index| {
            let index = toml::Value::from(index);
            format!(
                "[source.crates-io]\nreplace-with = \"host\"\n\n[source.host]\nregistry = {index}\n"
            )
        });
        all.files.extend(text.map(|text| ("/.cargo/config.toml", text)));
    }

    fn conda(&self, all: &mut Gathered) {
        let mut kept: BTreeMap<&str, String> = BTreeMap::new();
        for text in
            self.read_all(&["/etc/conda/.condarc", "$HOME/.condarc", "$HOME/.mambarc", "$CONDARC"])
        {
            let mut within = None;
            for line in text.lines() {
                // A key at the top starts in the first column, and owns the lines up to the next.
                if line.starts_with(char::is_alphabetic) {
                    let (key, value) = line.split_once(':').unwrap_or_default();
                    all.certificates.extend((key == "ssl_verify").then(|| value.trim().to_owned()));
                    within = CONDA_KEYS.into_iter().find(|known| *known == key);
                    within.map(|key| kept.remove(key));
                }
                if let Some(key) = within {
                    kept.entry(key).or_default().extend([line, "\n"]);
                }
            }
        }
        all.add_file("CONDARC", "/frit/condarc", kept.into_values().collect());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_passed_and_tokens_are_not() {
        let variables = [
            ("HOME", "/home"),
            ("https_proxy", "http://proxy"),
            ("FRIT_TOKEN", "secret"),
            ("CARGO_REGISTRIES_A_TOKEN", "secret"),
        ];
        let read = |path: &str| {
            Some(match path {
                "/etc/pip.conf" => "[global]\ncert = /ca.pem\nextra-index-url =\n  https://a/\n  https://b/\nfind-links = /opt",
                "/ca.pem" => "-----BEGIN CERTIFICATE-----\nAA\n-----END CERTIFICATE-----\nsecret key",
                "/home/.npmrc" => "registry=https://npm/\n//npm/:_authToken=secret",
                "/home/.condarc" => "custom_channels:\n  a: https://conda\ntoken: secret",
                "/home/.cargo/config.toml" => {
                    "source.crates-io.replace-with = 'a'\nregistries.a = { index = 'sparse+https://crates/', token = 'secret' }"
                }
                _ => return None,
            }.to_owned())
        };
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let HostNetwork { files, env } = Host { variables, read: &read }.network();
        let files: String = files.iter().map(|(_, text)| String::from_utf8_lossy(text)).collect();
        let env: String = env.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
        for wanted in
            ["registry=https://npm/", "  a: https://conda", "sparse+https://crates/", "\nAA\n"]
        {
            assert!(files.contains(wanted), "{wanted} is not in {files}");
        }
        for wanted in [
            "https_proxy=http://proxy\n",
            "PIP_EXTRA_INDEX_URL=https://a/ https://b/\n",
            "PIP_CERT=/etc/",
        ] {
            assert!(env.contains(wanted), "{wanted} is not in {env}");
        }
        assert!(!format!("{files}{env}").contains("secret") && !env.contains("/opt"));
    }
}
