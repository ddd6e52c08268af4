//! SIGINT and SIGTERM, by which the user asks frit to stop.

use std::io;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::fault::Blame;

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

/// The first signal calls `wind_down`. A second one ends the process, and so does `patience`
/// running out. Either way the store is whole, and the sandboxes die with their parent.
pub(crate) fn watch(
    patience: Duration,
    wind_down: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut stops = runtime.block_on(async { Stops::listen() })?;
    std::thread::spawn(move || {
        runtime.block_on(async {
            stops.next().await;
            wind_down();
            let _ = tokio::time::timeout(patience, stops.next()).await;
        });
        std::process::exit(Blame::Interrupt.exit_status().into());
    });
    Ok(())
}
