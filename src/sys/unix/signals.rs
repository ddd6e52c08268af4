//! SIGINT and SIGTERM, by which the user asks frit to stop.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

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
