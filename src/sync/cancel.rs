//! The token by which Ctrl-C, `--fail-fast` or a withdrawn request ends every wait.

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::threads::runtime;

/// Clones are the same token. Its blocking methods must not be called from async code.
#[derive(Clone, Debug, Default)]
pub(crate) struct CancelToken(CancellationToken);

/// A wait ended because its token was cancelled.
#[derive(Debug, PartialEq)]
pub(crate) struct Cancelled;

impl CancelToken {
    /// A token that is cancelled with this one, and can also be cancelled alone.
    pub(crate) fn child(&self) -> Self {
        Self(self.0.child_token())
    }

    pub(crate) fn cancel(&self) {
        self.0.cancel();
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// For async code.
    pub(crate) async fn cancelled(&self) {
        self.0.cancelled().await;
    }

    /// Blocks until `future` is ready or the token is cancelled.
    pub(crate) fn block_on<T>(&self, future: impl Future<Output = T>) -> Result<T, Cancelled> {
        runtime().block_on(self.0.run_until_cancelled(future)).ok_or(Cancelled)
    }

    /// Blocks until the token is cancelled.
    pub(crate) fn wait(&self) {
        runtime().block_on(self.0.cancelled());
    }

    /// Blocks for `time`, or until the token is cancelled.
    pub(crate) fn sleep(&self, time: Duration) -> Result<(), Cancelled> {
        self.block_on(async { tokio::time::sleep(time).await })
    }

    /// Calls `action` when the token is cancelled, unless the result has been dropped by then.
    /// It runs on the runtime, so it must not block.
    pub(crate) fn on_cancel(
        &self,
        action: impl FnOnce() + Send + 'static,
    ) -> AbortOnDropHandle<()> {
        let cancelled = self.0.clone().cancelled_owned();
        AbortOnDropHandle::new(runtime().spawn(async {
            cancelled.await;
            action();
        }))
    }
}
