//! Evidence that a file or folder has not changed.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The kernel takes file times from a clock that ticks at least every 10 ms.
const TICK: Duration = Duration::from_millis(20);
/// Of a file system that keeps only whole seconds, or with FAT, every second one.
const COARSE_TICK: Duration = Duration::from_millis(2020);

/// The times of change and of modification in nanoseconds, the inode, the size and the mode. No
/// program can set the time of change back, and a replaced file has another inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp(pub(crate) [u64; 5]);

impl Stamp {
    /// Equals no entry's stamp, since every entry has a mode.
    pub(crate) const UNKNOWN: Self = Self([0; 5]);

    /// The inode, the size, and the time of change in seconds and nanoseconds.
    pub(crate) fn identity(self) -> [u64; 4] {
        let [changed, _, inode, size, _] = self.0;
        [inode, size, changed / 1_000_000_000, changed % 1_000_000_000]
    }

    /// Whether the entry was written, touched or renamed after the one that `earlier` is of.
    pub(crate) fn changed_after(self, earlier: Self) -> bool {
        self.0[0] > earlier.0[0]
    }

    /// Since 1970. An earlier time counts as zero.
    pub(crate) fn modified(self) -> Duration {
        Duration::from_nanos((self.0[1] as i64).max(0) as u64)
    }

    /// The stamp to remember for an entry that is about to be read. A second write within one tick
    /// of the first would leave the same stamp, so this waits for the tick to pass. Returns `UNKNOWN`
    /// if that would take long.
    pub(crate) fn after_tick(self) -> Self {
        let changed = Duration::from_nanos(self.0[0]);
        let is_coarse = changed.subsec_nanos().is_multiple_of(10_000_000);
        let tick_ends = UNIX_EPOCH + changed + if is_coarse { COARSE_TICK } else { TICK };
        let wait = tick_ends.duration_since(SystemTime::now()).unwrap_or_default();
        if wait > TICK {
            return Self::UNKNOWN;
        }
        std::thread::sleep(wait);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed_at(time: Duration) -> Stamp {
        Stamp([time.as_nanos() as u64, 0, 1, 1, 0o100_644])
    }

    #[test]
    fn a_stamp_counts_only_once_its_tick_has_passed() {
        let now = UNIX_EPOCH.elapsed().unwrap();
        let this_second = Duration::from_secs(now.as_secs());
        let fresh = this_second + Duration::from_nanos(u64::from(now.subsec_nanos() | 1));
        assert_eq!(changed_at(fresh - TICK / 2).after_tick(), changed_at(fresh - TICK / 2));
        assert!(UNIX_EPOCH.elapsed().unwrap() >= fresh + TICK / 2);
        assert_eq!(changed_at(fresh + Duration::from_secs(60)).after_tick(), Stamp::UNKNOWN);
        assert_eq!(changed_at(this_second + Duration::from_secs(1)).after_tick(), Stamp::UNKNOWN);
        assert_ne!(changed_at(this_second - Duration::from_secs(3)).after_tick(), Stamp::UNKNOWN);
    }
}
