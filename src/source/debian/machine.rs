//! How this machine's own apt reaches Debian: its mirror, its proxy and its certificates.

use std::path::{Path, PathBuf};

use reqwest::{Certificate, ClientBuilder, Proxy};

use super::control::{field, paragraphs};

const CODENAMES: [&str; 7] = ["buster", "bullseye", "bookworm", "trixie", "forky", "duke", "sid"];
/// Other vendors' archives use these names too.
const ALIASES: [&str; 4] = ["oldstable", "stable", "testing", "unstable"];

pub(super) fn has_apt() -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join("apt-get").is_file())
}

/// The first of apt's sources that is Debian's main archive.
pub(super) fn mirror() -> Option<String> {
    let parts = std::fs::read_dir("/etc/apt/sources.list.d").into_iter().flatten().flatten();
    let mut files: Vec<PathBuf> = parts.map(|entry| entry.path()).collect();
    files.sort();
    files.insert(0, "/etc/apt/sources.list".into());
    let uris = files
        .iter()
        .flat_map(|path| debian_uris(path, &std::fs::read_to_string(path).unwrap_or_default()));
    uris.filter_map(|uri| through_mirror_list(&uri)).next()
}

fn debian_uris(path: &Path, text: &str) -> Vec<String> {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("list") => text.lines().filter_map(one_line_entry).collect(),
        Some("sources") => {
            paragraphs(text).iter().filter_map(|entry| deb822_entry(entry)).collect()
        }
        _ => Vec::new(),
    }
}

fn one_line_entry(line: &str) -> Option<String> {
    let line =
        line.split('#').next()?.trim().strip_prefix("deb")?.trim_start_matches("-src").trim();
    let (options, rest) =
        line.strip_prefix('[').and_then(|line| line.split_once(']')).unwrap_or(("", line));
    let signed_by = options.split_whitespace().find_map(|option| option.strip_prefix("signed-by="));
    let mut words = rest.split_whitespace();
    let (uri, suite) = (words.next()?, words.next()?);
    (words.any(|component| component == "main") && is_debian(uri, suite, signed_by))
        .then(|| uri.to_owned())
}

fn deb822_entry(entry: &str) -> Option<String> {
    let words = |name| field(entry, name).unwrap_or_default().split_whitespace();
    let uri = words("URIs").next()?;
    let is_main = words("Components").any(|component| component == "main")
        && words("Suites").any(|suite| is_debian(uri, suite, field(entry, "Signed-By")));
    (is_main && field(entry, "Enabled") != Some("no")).then(|| uri.to_owned())
}

fn is_debian(uri: &str, suite: &str, signed_by: Option<&str>) -> bool {
    let is_named_so = uri.trim_end_matches('/').ends_with("/debian");
    match signed_by {
        Some(keys) => {
            keys.contains("debian-archive")
                && (CODENAMES.contains(&suite) || ALIASES.contains(&suite))
        }
        None => CODENAMES.contains(&suite) || ALIASES.contains(&suite) && is_named_so,
    }
}

/// Debian's cloud images name a file that lists mirrors.
fn through_mirror_list(uri: &str) -> Option<String> {
    let is_usable =
        |uri: &&str| ["http:", "https:", "file:"].iter().any(|scheme| uri.starts_with(scheme));
    let Some(path) = uri.strip_prefix("mirror+file:") else {
        return Some(uri).filter(is_usable).map(str::to_owned);
    };
    let list = std::fs::read_to_string(path).ok()?;
    list.lines()
        .filter_map(|line| line.split_whitespace().next())
        .find(is_usable)
        .map(str::to_owned)
}

/// apt's settings for the network, and none of its hooks. Nothing if there is no apt.
pub(super) fn network_settings() -> Vec<(String, String)> {
    const KINDS: [&str; 5] = [
        "acquire::http",
        "acquire::check-",
        "acquire::retries",
        "acquire::forceip",
        "acquire::max-",
    ];
    let dump =
        std::process::Command::new("apt-config").arg("dump").output().map(|output| output.stdout);
    let dump = String::from_utf8(dump.unwrap_or_default()).unwrap_or_default();
    let settings = dump.lines().filter_map(|line| line.strip_suffix("\";")?.split_once(" \""));
    let is_wanted = |key: &str| KINDS.iter().any(|kind| key.to_ascii_lowercase().starts_with(kind));
    let wanted = settings.filter(|(key, value)| is_wanted(key) && !value.is_empty());
    wanted.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// Gives a client the proxy and the certificates that apt has been given.
pub(super) fn like_apt(mut builder: ClientBuilder) -> ClientBuilder {
    let settings = network_settings();
    let get = |settings: &[(String, String)], name: &str| {
        settings
            .iter()
            .find_map(|(key, value)| key.eq_ignore_ascii_case(name).then(|| value.clone()))
    };
    let pem = get(&settings, "Acquire::https::CaInfo").and_then(|path| std::fs::read(path).ok());
    if let Some(certificates) = pem.and_then(|pem| Certificate::from_pem_bundle(&pem).ok()) {
        builder = builder.tls_certs_merge(certificates);
    }
    if !settings.iter().any(|(key, _)| key.to_ascii_lowercase().contains("::proxy")) {
        return builder;
    }
    builder.proxy(Proxy::custom(move |url| {
        let (scheme, host) = (url.scheme(), url.host_str()?);
        let keys = [scheme, "http"].map(|scheme| format!("Acquire::{scheme}::Proxy"));
        let proxy = keys.iter().find_map(|key| {
            get(&settings, &format!("{key}::{host}")).or_else(|| get(&settings, key))
        });
        proxy
            .or_else(|| std::env::var(format!("{scheme}_proxy")).ok())
            .filter(|proxy| proxy.contains("://"))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_debians_main_archive_is_taken() {
        let list = "deb https://a.example/apt stable main\n\
            # deb http://b.example/debian trixie main\n\
            deb [arch=amd64 signed-by=/keys/vendor.gpg] https://c.example/debian trixie main\n\
            deb https://d.example/linux/debian trixie stable\n\
            deb http://e.example/ubuntu noble main\n\
            deb http://f.example/debian-security trixie-security main\n\
            deb [arch=amd64] http://g.example/mirror trixie contrib main # ours\n";
        assert_eq!(debian_uris(Path::new("a.list"), list), ["http://g.example/mirror"]);
        let sources = "URIs: http://a.example/debian\nSuites: trixie\nComponents: main\nEnabled: no\n\n\
            # comment\nTypes: deb\nuris: http://b.example/d\nSuites: stable-updates\n stable\nComponents: main\n\
            Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg\n";
        assert_eq!(debian_uris(Path::new("a.sources"), sources), ["http://b.example/d"]);
        assert!(debian_uris(Path::new("a.sources.bak"), sources).is_empty());
    }
}
