//! What the back ends for HTTP and buckets share: time limits, and waiting for a request.

use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};

use super::{BackendError, Tried};
use crate::cache::error::quoted;
use crate::model::event::Events;
use crate::sync::runtime;

/// How long a request may go on after Ctrl-C, so that a lease can be released on the way out.
const TIME_TO_STOP: Duration = Duration::from_millis(500);
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server may stay silent.
pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(20);
/// The most that any transfer may take.
pub(super) const TRANSFER_TIMEOUT: Duration = Duration::from_secs(300);

/// An upload gives no sign of life until it ends, so it is given a second more for each 15 KiB.
pub(super) fn upload_time(bytes: usize) -> Duration {
    TRANSFER_TIMEOUT.min(READ_TIMEOUT + Duration::from_secs(bytes as u64 / (15 << 10)))
}

/// Runs a request on the calling thread, until it ends or the user interrupts the run.
pub(super) fn wait<T>(events: &Events, request: impl Future<Output = Tried<T>>) -> Tried<T> {
    let interrupted = async {
        events.token().cancelled().await;
        tokio::time::sleep(TIME_TO_STOP).await;
    };
    runtime().block_on(async {
        tokio::select! { result = request => result, () = interrupted => Err(BackendError::Interrupted) }
    })
}

pub(super) async fn within<T>(time: Duration, step: impl Future<Output = T>) -> Tried<T> {
    let silent = |_| BackendError::Transient(format!("no answer in {} s", time.as_secs()), None);
    tokio::time::timeout(time, step).await.map_err(silent)
}

pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    quoted(&crate::http::root_cause(error))
}

/// The wait that `Retry-After` asks for, as a number of seconds or as a date.
pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let date = httpdate::parse_http_date(text).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    })
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let read =
        |text: &str| retry_after(&HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]));
    assert_eq!(read("7"), Some(Duration::from_secs(7)));
    assert_eq!(read("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
    assert!(read("Fri, 31 Dec 2100 23:59:59 GMT").unwrap() > Duration::from_secs(60));
    assert_eq!(read("soon"), None);
}
