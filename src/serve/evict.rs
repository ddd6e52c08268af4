//! Keeps the served folder within its size, by the same collector as `frit gc --cache`.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};

use super::metrics::Metrics;
use crate::cache::gc::{Collector, Retention};
use crate::cache::layout::FOLDERS;
use crate::cache::{Backend, Folder};
use crate::model::event::Events;
use crate::model::fault::Result;
use crate::settings::Settings;

/// Starts the collector. Send to it after each new record, and when the disk is full: until then,
/// blobs alone give nothing new to choose from.
pub(super) fn start(
    path: &Path,
    max_size: Option<u64>,
    metrics: Arc<Metrics>,
    settings: &Settings,
    events: &Events,
) -> Result<SyncSender<()>> {
    let mut collector = Collector::open(&path.to_string_lossy(), settings, events)?;
    let (folder, events) = (Folder::new(path), events.clone());
    let (wake, woken) = mpsc::sync_channel(1);
    std::thread::spawn(move || {
        let objects = FOLDERS.iter().flat_map(|name| folder.list(name).unwrap_or_default());
        metrics.size.add(objects.map(|object| object.size).sum());
        let Some(limit) = max_size else { return };
        // Room to spare, so that not every upload starts a collection.
        let retention = Retention { max_size: Some(limit - limit / 10), ..Retention::default() };
        let mut threshold = limit;
        for () in std::iter::once(()).chain(woken) {
            let (size, received) = (metrics.size.get(), metrics.received.get());
            if size <= threshold {
                continue;
            }
            let kept = match collector.collect(retention) {
                Ok(summary) => {
                    metrics.evicted.add(summary.records_removed as u64);
                    metrics.size.set(summary.bytes_kept + metrics.received.get() - received);
                    summary.bytes_kept
                }
                Err(error) => {
                    events.warn(format!("eviction failed: {error}"));
                    size
                }
            };
            // Channels may hold more than the limit; it then takes growth to look again.
            threshold = limit.max(kept + limit / 20);
        }
    });
    Ok(wake)
}
