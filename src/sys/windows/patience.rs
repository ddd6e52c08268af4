//! A file that any process has open may not be replaced, nor a folder with such a file be moved or
//! removed. Virus scanners and the search index open new files for a moment, so it is tried again.

use std::io;
use std::time::Duration;

/// Access denied, a sharing violation, and a folder whose files are not yet gone.
const IN_USE: [i32; 3] = [5, 32, 145];

/// Goes on for about four seconds.
pub(super) fn patiently<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for doublings in 0..12 {
        match attempt() {
            Err(error) if error.raw_os_error().is_some_and(|code| IN_USE.contains(&code)) => {
                std::thread::sleep(Duration::from_millis(1 << doublings));
            }
            done => return done,
        }
    }
    attempt()
}
