//! The server's counters, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::http::{Method, StatusCode};

use crate::sync::locked;

#[derive(Default)]
pub(super) struct Number(AtomicU64);

impl Number {
    pub(super) fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    pub(super) fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }

    pub(super) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub(super) struct Metrics {
    requests: Mutex<BTreeMap<(&'static str, u16), u64>>,
    pub(super) hits: Number,
    pub(super) misses: Number,
    pub(super) sent: Number,
    pub(super) received: Number,
    pub(super) evicted: Number,
    /// Measured at the start and at each eviction, and raised by each upload in between.
    pub(super) size: Number,
}

impl Metrics {
    pub(super) fn count(&self, method: &Method, status: StatusCode) {
        // A client may invent methods without end, and each label would stay for ever.
        let known = ["GET", "HEAD", "PUT", "DELETE"].into_iter().find(|name| method == name);
        let mut requests = locked(&self.requests);
        *requests.entry((known.unwrap_or("other"), status.as_u16())).or_default() += 1;
    }

    pub(super) fn to_prometheus(&self) -> String {
        let heading = |name: &str, help: &str| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            format!("# HELP frit_cache_{name} {help}\n# TYPE frit_cache_{name} {kind}\n")
        };
        let mut text = heading("requests_total", "Requests, by method and status.");
        let requests = locked(&self.requests);
        for ((method, status), count) in requests.iter() {
            let labels = format!("method=\"{method}\",status=\"{status}\"");
            let _ = writeln!(text, "frit_cache_requests_total{{{labels}}} {count}");
        }
        for (name, help, number) in [
            ("hits_total", "Records that were asked for and found.", &self.hits),
            ("misses_total", "Records that were asked for and absent.", &self.misses),
            ("sent_bytes_total", "Bytes of objects sent.", &self.sent),
            ("received_bytes_total", "Bytes of objects stored.", &self.received),
            ("evicted_records_total", "Records removed to stay within the size.", &self.evicted),
            ("size_bytes", "The size of the cache, by estimate.", &self.size),
        ] {
            let _ = writeln!(text, "{}frit_cache_{name} {}", heading(name, help), number.get());
        }
        text
    }
}
