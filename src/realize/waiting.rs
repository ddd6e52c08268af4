//! What a request can wait for, how often it looks again, and how that is shown.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::model::digest::Digest;
use crate::model::event::{Event, Events};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// The longest pause between two tries of a lock on this machine.
const LOCK_PAUSE: Duration = Duration::from_millis(100);
/// A shorter wait for a lock is not worth a line.
const LONG: Duration = Duration::from_secs(1);

/// Something that another holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Busy {
    /// The key's lock in the store.
    Key(Digest),
    /// The key's lease in the cache, held by the machine of this name.
    Lease(Digest, String),
    /// One of the devices with these locks.
    Devices(BTreeSet<String>),
    /// The machine, which a bench has or waits for.
    Bench,
    /// The machine, which a bench wants and steps have.
    Steps,
}

/// One wait so far.
pub(crate) struct Wait {
    pub(crate) busy: Busy,
    since: Instant,
    pause: Duration,
    shown: Option<Activity>,
    is_silent: bool,
}

impl Wait {
    pub(super) fn new(busy: Busy) -> Self {
        Self { busy, since: Instant::now(), pause: FIRST_PAUSE, shown: None, is_silent: false }
    }

    /// For a part of a step, such as one package of a root. The step itself is shown as running.
    pub(super) fn silent(busy: Busy) -> Self {
        Self { is_silent: true, ..Self::new(busy) }
    }

    /// How long to let pass before the next try.
    pub(crate) fn pause(&self) -> Duration {
        self.pause
    }

    /// Notes that it is still busy. A long wait is announced once, and any wait for a lease.
    pub(super) fn go_on(mut self, label: &str, events: &Events, lease_time: Duration) -> Self {
        let is_lease = matches!(self.busy, Busy::Lease(..));
        self.pause = (self.pause * 2).min(if is_lease { lease_time / 15 } else { LOCK_PAUSE });
        let is_due = !self.is_silent && (is_lease || self.since.elapsed() >= LONG);
        if is_due && self.shown.is_none() {
            self.shown.insert(Activity::new(events, None)).show(label, "waiting");
            let waits_for = |whom: &str| format!("{label} is waiting for {whom}");
            events.note(match &self.busy {
                Busy::Key(_) => waits_for("another frit process, which is running it"),
                Busy::Lease(_, holder) => waits_for(&format!("{holder}, which is running it")),
                Busy::Devices(_) => waits_for("a device that another step is using"),
                Busy::Bench => waits_for("a benchmark of another frit process"),
                Busy::Steps => {
                    "the benchmarks are waiting for the steps of other frit processes to end".into()
                }
            });
        }
        self
    }
}

/// A line of the progress display, until this is dropped.
pub(crate) struct Activity {
    events: Events,
    id: usize,
    expected_seconds: Option<f64>,
}

impl Activity {
    pub(crate) fn new(events: &Events, expected_seconds: Option<f64>) -> Self {
        static IDS: AtomicUsize = AtomicUsize::new(0);
        Self { events: events.clone(), id: IDS.fetch_add(1, Ordering::Relaxed), expected_seconds }
    }

    pub(crate) fn show(&self, label: &str, phase: &str) {
        let (id, expected_seconds) = (self.id, self.expected_seconds);
        self.events.send(Event::Working { id, label, phase, expected_seconds });
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        self.events.send(Event::Ended { id: self.id });
    }
}
