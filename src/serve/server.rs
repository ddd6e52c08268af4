//! The state that all requests share.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::Semaphore;

use super::{access, evict, metrics};
use crate::cache::{BackendError, Folder};
use crate::model::event::Events;
use crate::model::fault::Result;
use crate::settings::Settings;

/// The most memory that finished uploads take together; further ones wait.
const UPLOAD_MEMORY: usize = 256 << 20;

pub(super) type Refusal = (StatusCode, String);

pub(super) fn refusal(status: StatusCode, why: impl std::fmt::Display) -> Refusal {
    (status, format!("{why}\n"))
}

pub(super) struct Server {
    pub(super) folder: Folder,
    pub(super) access: access::Access,
    pub(super) uploads: Semaphore,
    pub(super) idle_timeout: Duration,
    pub(super) metrics: Arc<metrics::Metrics>,
    pub(super) evictor: SyncSender<()>,
    pub(super) events: Events,
}

impl Server {
    pub(super) fn new(
        path: &Path,
        max_size: Option<u64>,
        idle_timeout: Duration,
        access: access::Access,
        settings: &Settings,
        events: &Events,
    ) -> Result<Self> {
        let path = std::path::absolute(path)?;
        fs_err::create_dir_all(&path)?;
        let metrics = Arc::new(metrics::Metrics::default());
        Ok(Self {
            folder: Folder::new(&path),
            access,
            uploads: Semaphore::new(UPLOAD_MEMORY),
            idle_timeout,
            evictor: evict::start(&path, max_size, metrics.clone(), settings, events)?,
            metrics,
            events: events.clone(),
        })
    }

    pub(super) fn check_size(&self) {
        // If the channel is full, a look is due already.
        let _ = self.evictor.try_send(());
    }

    /// The cause names paths, so it goes to the server's log and not to the client.
    pub(super) fn disk_failed(&self, fault: BackendError) -> Refusal {
        self.events.warn(fault.to_string());
        if !matches!(fault, BackendError::Full(_)) {
            return refusal(StatusCode::INTERNAL_SERVER_ERROR, "the server's disk failed");
        }
        self.check_size();
        refusal(StatusCode::INSUFFICIENT_STORAGE, "the server's disk is full")
    }
}
