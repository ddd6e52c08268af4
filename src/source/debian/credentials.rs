//! The user's logins for apt repositories, from apt's `auth.conf` and from `.netrc`.

use std::path::PathBuf;
use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use crate::model::text;
use crate::source::download::Location;

#[derive(Default)]
struct Login {
    /// `[SCHEME://]HOST[:PORT][/PATH]`.
    machine: String,
    user: String,
    password: String,
}

static LOGINS: LazyLock<Vec<Login>> = LazyLock::new(|| {
    let parts = std::fs::read_dir("/etc/apt/auth.conf.d").into_iter().flatten().flatten();
    let mut parts = Vec::from_iter(parts.map(|entry| entry.path()));
    parts.retain(|path| path.extension().is_some_and(|extension| extension == "conf"));
    parts.sort();
    let netrc = std::env::var_os("NETRC").map(PathBuf::from);
    let netrc = netrc.or_else(|| Some(std::env::home_dir()?.join(".netrc")));
    let files = netrc.into_iter().chain(["/etc/apt/auth.conf".into()]).chain(parts);
    let read = |path| {
        let bytes = std::fs::read(path).unwrap_or_default();
        parse(&text::decode(&bytes).unwrap_or_default())
    };
    files.flat_map(read).collect()
});

/// `place` with the user's login for it, unless it has one already.
pub(super) fn added(place: Location) -> Location {
    with_login(place.url(), &LOGINS)
        .and_then(|url| Location::parse(url.as_str()).ok())
        .unwrap_or(place)
}

fn with_login(url: &Url, logins: &[Login]) -> Option<Url> {
    let login = logins.iter().find(|login| url.username().is_empty() && login.is_for(url))?;
    let [user, password] = [&login.user, &login.password]
        .map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string());
    let mut url = url.clone();
    url.set_username(&user).and(url.set_password(Some(&password))).ok().map(|()| url)
}

impl Login {
    /// As in apt, a password goes over plain HTTP only if its entry says `http://`.
    fn is_for(&self, url: &Url) -> bool {
        let (scheme, rest) = self.machine.split_once("://").unwrap_or(("https", &self.machine));
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let name = url.host_str().unwrap_or_default();
        let with_port = format!("{name}:{}", url.port_or_known_default().unwrap_or_default());
        scheme == url.scheme()
            && [name, &with_port].iter().any(|own| own.eq_ignore_ascii_case(host))
            && format!("{}/", url.path()).starts_with(path)
    }
}

fn parse(text: &str) -> Vec<Login> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let (mut words, mut logins) = (lines.flat_map(str::split_whitespace), Vec::<Login>::new());
    while let Some(word) = words.next() {
        let mut value = || {
            let value = words.next().unwrap_or_default();
            value.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(value).to_owned()
        };
        match (word, logins.last_mut()) {
            ("machine", _) => logins.push(Login { machine: value(), ..Login::default() }),
            // It matches nothing here: a recipe must not get a password by naming its own server.
            ("default", _) => logins.push(Login::default()),
            ("login", Some(login)) => login.user = value(),
            ("password", Some(login)) => login.password = value(),
            _ => {}
        }
    }
    logins
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_only_where_its_entry_says() {
        let logins = parse(
            "# machine c.test login no password no\nmachine a.test/deb/ login me password p@ss%41\r\n\
             machine http://b.test:81\n login you\n password \"x\"\ndefault login any password any\n",
        );
        let sent = |url| with_login(&Url::parse(url).unwrap(), &logins).map(String::from);
        assert_eq!(sent("https://a.test/deb").unwrap(), "https://me:p%40ss%2541@a.test/deb");
        assert_eq!(sent("http://b.test:81/x").unwrap(), "http://you:x@b.test:81/x");
        let others = ["http://a.test/deb", "https://a.test/debian", "https://a.test.evil.test/deb"];
        for url in others.into_iter().chain(["http://b.test", "https://c.test"]) {
            assert_eq!(sent(url), None, "{url}");
        }
    }
}
