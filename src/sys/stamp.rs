//! What `stat` says of an entry, as evidence that it has not changed.

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, Stat};

/// The kernel takes file times from a clock that ticks at least every 10 ms.
const TICK: Duration = Duration::from_millis(20);
/// Of a file system that keeps only whole seconds, or with FAT, every second one.
const COARSE_TICK: Duration = Duration::from_millis(2020);

/// No program can set the time of change back, and a replaced file has another inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp(pub(crate) [u64; 5]);

impl Stamp {
    /// Is like no entry's, since every entry has a mode.
    pub(crate) const UNKNOWN: Self = Self([0; 5]);

    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between architectures")]
    pub(crate) fn of(stat: &Stat) -> Self {
        let time = |seconds: i64, nanos: u64| {
            (seconds as u64).wrapping_mul(1_000_000_000).wrapping_add(nanos)
        };
        Self([
            time(stat.st_ctime as i64, stat.st_ctime_nsec as u64),
            time(stat.st_mtime as i64, stat.st_mtime_nsec as u64),
            stat.st_ino as u64,
            stat.st_size as u64,
            stat.st_mode as u64,
        ])
    }

    /// Of a link itself, not of what it leads to.
    pub(crate) fn at(folder: BorrowedFd, path: &Path) -> std::io::Result<Self> {
        Ok(Self::of(&rustix::fs::statat(folder, path, AtFlags::SYMLINK_NOFOLLOW)?))
    }

    /// The inode, the size, and the time of change in seconds and nanoseconds.
    pub(crate) fn identity(self) -> [u64; 4] {
        let [changed, _, inode, size, _] = self.0;
        [inode, size, changed / 1_000_000_000, changed % 1_000_000_000]
    }

    /// Call this before reading the entry. A second write within one tick of the first would leave
    /// the same stamp, so this waits for the tick to pass, or if that takes long, disowns the stamp.
    pub(crate) fn settled(self) -> Self {
        match self.unsettled_for() {
            None => self,
            Some(wait) if wait <= TICK => {
                std::thread::sleep(wait);
                self
            }
            Some(_) => Self::UNKNOWN,
        }
    }

    /// Whether any change from now on will give another stamp.
    pub(crate) fn is_settled(self) -> bool {
        self.unsettled_for().is_none()
    }

    fn unsettled_for(self) -> Option<Duration> {
        let changed = Duration::from_nanos(self.0[0]);
        let tick =
            if changed.subsec_nanos().is_multiple_of(10_000_000) { COARSE_TICK } else { TICK };
        (UNIX_EPOCH + changed + tick).duration_since(SystemTime::now()).ok()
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
        assert_eq!(changed_at(fresh - TICK / 2).settled(), changed_at(fresh - TICK / 2));
        assert!(UNIX_EPOCH.elapsed().unwrap() >= fresh + TICK / 2);
        assert_eq!(changed_at(fresh + Duration::from_secs(60)).settled(), Stamp::UNKNOWN);
        assert_eq!(changed_at(this_second + Duration::from_secs(1)).settled(), Stamp::UNKNOWN);
        assert_ne!(changed_at(this_second - Duration::from_secs(3)).settled(), Stamp::UNKNOWN);
    }
}
