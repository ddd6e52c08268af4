//! What the process does when the user asks it to stop.

use std::io;
use std::time::Duration;

use super::Stops;
use crate::sync::{CancelToken, runtime};

/// The first signal cancels `token`. A second one ends the process with `status`, and so does
/// `patience` running out. Either way the store is whole, and the sandboxes die with their parent.
pub(crate) fn watch_for_stops(
    token: CancelToken,
    patience: Duration,
    status: u8,
) -> io::Result<()> {
    let _inside = runtime().enter();
    let mut stops = Stops::listen()?;
    runtime().spawn(async move {
        stops.next().await;
        token.cancel();
        let _ = tokio::time::timeout(patience, stops.next()).await;
        std::process::exit(status.into());
    });
    Ok(())
}
