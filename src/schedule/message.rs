//! All that another thread can tell the scheduler.

use super::task::BatchId;
use crate::model::fault::Result;
use crate::plan::NodeId;
use crate::realize::Stage;
use crate::source::Resolved;

pub(super) enum Message {
    /// A batch of tasks has reached its next stage.
    Advanced(BatchId, Stage),
    /// It is known exactly what a source or a root of packages is.
    Resolved(NodeId, Result<Box<Resolved>>),
    /// The download for the delivery with this number has ended: true if the bytes are here.
    Downloaded(usize, Result<bool>),
    /// The wait for a worker that suits the cell has ended: true if one joined.
    WorkerAwaited(NodeId, Result<bool>),
    /// A source's listings have been offered to the cache.
    ListingsPushed,
    /// The run's token was cancelled.
    Stop,
}
