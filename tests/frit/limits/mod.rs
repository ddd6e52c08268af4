//! Each limit is tried just past it, and at it where that is cheap, under a cap on memory and time.

mod caches;
mod outputs;
mod recipes;
mod slow;
mod sources;

use std::fs;
use std::io::{Read, Seek};
use std::process::Command;
use std::time::{Duration, Instant};

use crate::harness::{Project, Ran};

/// It only ends a test that would hang; it measures nothing.
const PATIENCE: Duration = Duration::from_secs(600);

/// Runs frit, and ends it if it passes `mib` of memory, or hangs.
#[track_caller]
pub fn within(mib: u64, mut command: Command) -> Ran {
    struct Killed(std::process::Child);
    impl Drop for Killed {
        fn drop(&mut self) {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
    let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
    command.stdout(files[0].try_clone().unwrap()).stderr(files[1].try_clone().unwrap());
    let Killed(child) = &mut Killed(command.spawn().unwrap());
    let deadline = Instant::now() + PATIENCE;
    while child.try_wait().unwrap().is_none() {
        assert!(Instant::now() < deadline, "{command:?} does not end");
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        let kib: u64 = peak.map_or(0, |peak| peak.trim().parse().unwrap());
        assert!(kib < mib << 10, "{command:?} took more than {mib} MiB");
        std::thread::sleep(Duration::from_millis(10));
    }
    let [stdout, stderr] = files.map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    });
    Ran { code: child.wait().unwrap().code(), stdout, stderr }
}

#[track_caller]
fn capped(project: &Project, arguments: &[&str]) -> Ran {
    within(512, project.command(arguments))
}
