//! BuildGrid and its database, as `scripts/farm` starts them.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tempfile::TempDir;

use crate::harness::Ran;

const TOP: &str = env!("CARGO_MANIFEST_DIR");

/// More than there are tests that share an engine.
const INSTANCES: usize = 64;

/// Stopped when it is dropped.
pub struct Engine {
    folder: TempDir,
}

impl Engine {
    /// One that is not running yet.
    pub fn new() -> Self {
        Self { folder: tempfile::Builder::new().prefix("frit-engine-").tempdir().unwrap() }
    }

    /// An engine takes seconds to start, so tests that run at the same time share one. Each gets
    /// the URL of an instance, which has its own queue and workers.
    pub fn shared() -> (Arc<Self>, String) {
        static RUNNING: Mutex<(Weak<Engine>, String)> = Mutex::new((Weak::new(), String::new()));
        static NEXT: AtomicUsize = AtomicUsize::new(0);

        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let engine = running.0.upgrade().unwrap_or_else(|| {
            let engine = Arc::new(Self::new());
            let names = Vec::from_iter((0..INSTANCES).map(|number| format!("lab{number}")));
            let url =
                engine.start(|config| config.replace("name: \"\"", &format!("name: {names:?}")));
            *running = (Arc::downgrade(&engine), url);
            engine
        });
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        assert!(number < INSTANCES, "raise INSTANCES");
        (engine, format!("{}/lab{number}", running.1))
    }

    /// Starts it with the shipped configuration as `edit` leaves it, and less patience for a silent
    /// worker. Returns its URL, which stays the same when it is started again.
    pub fn start(&self, edit: impl Fn(String) -> String) -> String {
        let shipped = fs::read_to_string(format!("{TOP}/packaging/buildgrid/server.yml")).unwrap();
        let config = edit(shipped.replace("keepalive-timeout: 15", "keepalive-timeout: 7"));
        fs::write(self.folder.path().join("engine.yml"), config).unwrap();
        self.script("start-engine").ok().stdout.trim().to_owned()
    }

    pub fn stop(&self) {
        self.script("stop-engine").ok();
    }

    fn script(&self, command: &str) -> Ran {
        let mut script = Command::new(format!("{TOP}/scripts/farm"));
        script.env("BUILDGRID_CONFIG", self.folder.path().join("engine.yml"));
        script.arg(command).arg(self.folder.path()).output().unwrap().into()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.script("stop-engine");
    }
}
