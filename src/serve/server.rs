//! The state that all requests share.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use tokio::sync::Semaphore;

use super::{access, evict, metrics};
use crate::cache::Folder;
use crate::model::event::Events;
use crate::model::fault::Result;
use crate::settings::Settings;

/// The most memory that uploads take together; further ones wait.
const UPLOAD_MEMORY: usize = 256 << 20;

pub(super) struct Server {
    pub(super) folder: Folder,
    pub(super) access: access::Access,
    pub(super) uploads: Semaphore,
    pub(super) metrics: Arc<metrics::Metrics>,
    pub(super) evictor: SyncSender<()>,
    pub(super) events: Events,
}

impl Server {
    pub(super) fn new(
        path: &Path,
        max_size: Option<u64>,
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
            evictor: evict::start(&path, max_size, metrics.clone(), settings, events)?,
            metrics,
            events: events.clone(),
        })
    }
}
