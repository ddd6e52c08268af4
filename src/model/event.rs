//! What happens during a run, as one stream that every reporter reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use crate::sync::CancelToken;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Ran,
    /// Its record was in the store.
    Cached,
    /// Its record came from a cache.
    Fetched,
    Failed,
    /// An input failed, or the run stopped first.
    Skipped,
    /// No host here can run it.
    Unplaced,
    /// It has no result yet, and this run was only to look.
    #[default]
    Pending,
    /// In a merged report: no job said anything of it.
    Missing,
}

impl Status {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Ran => "ran",
            Self::Cached => "cached",
            Self::Fetched => "fetched",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Unplaced => "unplaced",
            Self::Pending => "pending",
            Self::Missing => "missing",
        }
    }
}

#[derive(Debug)]
pub(crate) enum Event<'a> {
    /// How many cells the run has, and how many of them have finished.
    Progress {
        finished: usize,
        total: usize,
    },
    /// Work on a cell began, or went on to another phase. `id` lasts until `Ended`.
    Working {
        id: usize,
        label: &'a str,
        phase: &'a str,
        expected_seconds: Option<f64>,
    },
    Ended {
        id: usize,
    },
    /// More of a running job's log. While there is none, it comes with no bytes now and then.
    Log {
        label: &'a str,
        bytes: &'a [u8],
    },
    /// A try or a round of the job has ended, and all of its log has come.
    LogEnded {
        label: &'a str,
    },
    /// A cell ran, was fetched, or failed.
    Finished {
        label: &'a str,
        status: Status,
        seconds: f64,
        detail: &'a str,
    },
    TransferBegan {
        id: u64,
        what: &'a str,
        total: Option<u64>,
    },
    TransferAdvanced {
        id: u64,
        bytes: u64,
    },
    TransferEnded {
        id: u64,
    },
    Note(&'a str),
    Warning(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Down,
    Up,
}

/// Where any thread sends its events, and learns that the user has interrupted the run.
#[derive(Clone)]
pub(crate) struct Events(Arc<Shared>);

struct Shared {
    observer: Box<dyn Fn(Event) + Send + Sync>,
    transfers: AtomicU64,
    bytes: [AtomicU64; 2],
    interrupted: CancelToken,
}

impl Events {
    pub(crate) fn new(observer: impl Fn(Event) + Send + Sync + 'static) -> Self {
        let (transfers, bytes, interrupted) = Default::default();
        Self(Arc::new(Shared { observer: Box::new(observer), transfers, bytes, interrupted }))
    }

    pub(crate) fn send(&self, event: Event) {
        (self.0.observer)(event);
    }

    pub(crate) fn note(&self, text: impl AsRef<str>) {
        self.send(Event::Note(text.as_ref()));
    }

    pub(crate) fn warn(&self, text: impl AsRef<str>) {
        self.send(Event::Warning(text.as_ref()));
    }

    /// Shows a progress bar until the result is dropped.
    pub(crate) fn transfer(
        &self,
        direction: Direction,
        what: &str,
        total: Option<u64>,
    ) -> Transfer {
        let id = self.0.transfers.fetch_add(1, Ordering::Relaxed);
        self.send(Event::TransferBegan { id, what, total });
        Transfer { events: self.clone(), id, direction }
    }

    /// Counts bytes that are too few for a bar.
    pub(crate) fn count(&self, direction: Direction, bytes: u64) {
        self.0.bytes[direction as usize].fetch_add(bytes, Ordering::Relaxed);
    }

    pub(crate) fn bytes(&self, direction: Direction) -> u64 {
        self.0.bytes[direction as usize].load(Ordering::Relaxed)
    }

    /// Cancelled when the user interrupts the run. Long waits and transfers wait on it.
    pub(crate) fn token(&self) -> &CancelToken {
        &self.0.interrupted
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.0.interrupted.is_cancelled()
    }
}

pub(crate) struct Transfer {
    events: Events,
    id: u64,
    direction: Direction,
}

impl Transfer {
    /// Also adds to the run's totals.
    pub(crate) fn advance(&self, bytes: u64) {
        self.events.count(self.direction, bytes);
        self.events.send(Event::TransferAdvanced { id: self.id, bytes });
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.events.send(Event::TransferEnded { id: self.id });
    }
}
