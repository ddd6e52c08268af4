//! A request that a cell makes, with what the scheduler knows of it.

use std::sync::Arc;

use super::admission::Priority;
use crate::exec::{Executor, Limits, Requirements};
use crate::plan::NodeId;
use crate::realize::{Realized, Request};
use crate::recipe::{Kind, ScriptSpec};

/// Numbers the batches of a run in the order in which they began.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct BatchId(pub(super) usize);

pub(crate) type SharedExecutor<'a> = Arc<dyn Executor + Send + Sync + 'a>;

#[derive(Clone)]
pub(super) struct Task<'a> {
    pub(super) node: NodeId,
    /// Its place among the tasks of its cell.
    pub(super) index: usize,
    pub(super) request: Request<'a>,
    pub(super) executor: SharedExecutor<'a>,
    /// For each input of its job: the cell that made it, and that cell's generation.
    pub(super) origins: Vec<(NodeId, u8)>,
    pub(super) priority: Priority,
    /// The run's goal does not let it run, for now.
    pub(super) held_back: bool,
    /// It cannot or may not run here at all.
    pub(super) barred: bool,
}

pub(super) type Ended<'a> = (Arc<Task<'a>>, Realized);

/// A script's limits on a host with so many cores.
pub(crate) fn limits(spec: &ScriptSpec, cores: u32, series: Option<&String>) -> Limits {
    let ScriptSpec { memory, timeout, retries, .. } = *spec;
    let xfail = spec.xfail.iter().map(|it| (it.tests.clone(), it.reason.clone())).collect();
    Limits {
        cores: spec.cores.of(cores),
        memory,
        timeout,
        retries,
        xfail,
        caches: spec.caches.clone(),
        shared_caches: spec.shared_caches.clone(),
        series: series.filter(|_| !spec.shared_caches.is_empty()).cloned(),
    }
}

/// What a script asks of this machine, which ignores the `requires` of a build.
pub(crate) fn requirements(kind: Kind, spec: &ScriptSpec) -> Requirements {
    let is_choosy = matches!(kind, Kind::Test | Kind::Bench);
    Requirements {
        system: spec.system.clone(),
        labels: if is_choosy { spec.requires.clone() } else { Vec::new() },
        devices: spec.devices.clone(),
        profiles: spec.profiles.clone(),
        cpu: spec.host_cpu,
        has_emulator: spec.has_emulator,
        native: kind == Kind::Bench,
    }
}
