//! SIGINT and SIGTERM, by which the user asks frit to stop.

use std::io;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::sync::{CancelToken, runtime};

pub(crate) struct Stops([Signal; 2]);

impl Stops {
    /// No signal from here on is missed. It must be called inside a runtime.
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub(crate) async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () }
    }
}

/// The first signal cancels `token`. A second one ends the process with `status`, and so does
/// `patience` running out. Either way the store is whole, and the sandboxes die with their parent.
pub(crate) fn watch(token: CancelToken, patience: Duration, status: u8) -> io::Result<()> {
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
