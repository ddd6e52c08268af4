//! The HTTP client for downloads. It is made on first use, since reading certificates takes time.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use reqwest::{Client, ClientBuilder};
use url::{Origin, Url};

use crate::sync::locked;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A caching mirror may send nothing until it has the whole file itself.
const READ_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) struct Web {
    configure: fn(ClientBuilder) -> ClientBuilder,
    client: OnceLock<Result<Client, String>>,
    /// When each server that sent `Retry-After` may be asked again, for any file.
    paused_until: Mutex<HashMap<Origin, Instant>>,
}

impl Default for Web {
    fn default() -> Self {
        Self::new(|builder| builder)
    }
}

impl Web {
    pub(super) fn new(configure: fn(ClientBuilder) -> ClientBuilder) -> Self {
        Self { configure, client: OnceLock::new(), paused_until: Mutex::default() }
    }

    pub(super) fn pause(&self, url: &Url, time: Duration) {
        let until = Instant::now() + time;
        let mut paused_until = locked(&self.paused_until);
        let known = paused_until.entry(url.origin()).or_insert(until);
        *known = until.max(*known);
    }

    pub(super) fn pause_left(&self, url: &Url) -> Duration {
        let until = locked(&self.paused_until).get(&url.origin()).copied();
        until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }

    pub(super) fn client(&self) -> Result<&Client, String> {
        let adjust = |builder: ClientBuilder| {
            (self.configure)(builder.connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT))
        };
        let client = self.client.get_or_init(|| crate::http::client(adjust).map_err(explained));
        client.as_ref().map_err(String::clone)
    }
}

/// The URL is left out, since it may hold a password.
pub(super) fn explained(error: reqwest::Error) -> String {
    crate::http::root_cause(&error.without_url())
}
