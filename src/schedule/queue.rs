//! Shares out cores and memory, to the longest remaining path first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::mpsc::{self, Sender};

use super::Scheduler;
use super::pool::Reply;
use crate::model::fault::Fault;
use crate::plan::NodeId;

/// A step that has never run is taken to last this long.
const UNKNOWN_SECONDS: f64 = 1.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    pub(super) cores: u32,
    pub(super) memory: u64,
}

pub(super) struct Queue<'a> {
    total: Share,
    free: Share,
    /// By rank, then by arrival. Each entry is called once its share is taken for it.
    waiting: BTreeMap<(Reverse<u64>, u64), (Share, Reply<'a>)>,
    arrivals: u64,
    pub(super) launches: usize,
    /// For each node, the milliseconds from its start to the end of all that waits for it.
    ranks: Vec<u64>,
}

impl Queue<'_> {
    pub(super) fn new(cores: u32, memory: u64) -> Self {
        let total = Share { cores, memory };
        Self {
            total,
            free: total,
            waiting: BTreeMap::new(),
            arrivals: 0,
            launches: 0,
            ranks: Vec::new(),
        }
    }

    /// A step that asks for more than there is gets all of it, and so runs alone.
    pub(super) fn share(&self, cores: u32, memory: u64) -> Share {
        Share { cores: cores.min(self.total.cores), memory: memory.min(self.total.memory) }
    }

    pub(super) fn give_back(&mut self, share: Share) {
        self.free.cores += share.cores;
        self.free.memory += share.memory;
    }
}

impl<'a> Scheduler<'a> {
    /// `then` owns the share, and must give it back.
    pub(super) fn when_granted(&mut self, node: NodeId, share: Share, then: Reply<'a>) {
        if self.queue.ranks.len() < self.cells.len() {
            self.queue.ranks = self.ranks();
        }
        self.queue.arrivals += 1;
        let place = (Reverse(self.queue.ranks[node.index()]), self.queue.arrivals);
        self.queue.waiting.insert(place, (share, then));
    }

    /// Nothing overtakes the first in line, or a step that needs all cores might never start.
    pub(super) fn grant_cores(&mut self) {
        while let Some(first) = self.queue.waiting.first_entry() {
            let (share, free) = (first.get().0, &mut self.queue.free);
            if share.cores > free.cores || share.memory > free.memory {
                return;
            }
            free.cores -= share.cores;
            free.memory -= share.memory;
            first.remove().1(self);
        }
    }

    fn ranks(&self) -> Vec<u64> {
        let mut ranks = vec![0; self.cells.len()];
        for (index, node) in self.graph().nodes[..ranks.len()].iter().enumerate().rev() {
            let seconds = self.last.get(&node.label()).map_or(UNKNOWN_SECONDS, |last| last.seconds);
            ranks[index] += 1 + (seconds * 1000.0) as u64;
            for input in node.dependencies() {
                ranks[input.index()] = ranks[input.index()].max(ranks[index]);
            }
        }
        ranks
    }
}

/// A job's hold on its share. It gives the share up while it waits for someone else.
pub(super) struct Seat<'a> {
    node: NodeId,
    share: Share,
    mailbox: Sender<Reply<'a>>,
    seated: std::cell::Cell<bool>,
}

impl<'a> Seat<'a> {
    pub(super) fn new(node: NodeId, share: Share, mailbox: Sender<Reply<'a>>) -> Self {
        Self { node, share, mailbox, seated: true.into() }
    }

    pub(super) fn cores(&self) -> u32 {
        self.share.cores
    }

    pub(super) fn leave(&self) {
        if let Some(share) = self.take() {
            let _ = self.mailbox.send(Box::new(move |scheduler| scheduler.queue.give_back(share)));
        }
    }

    /// Waits for the share, if it was given up.
    pub(super) fn resume(&self) -> Result<(), Fault> {
        if self.seated.get() {
            return Ok(());
        }
        let (node, share) = (self.node, self.share);
        let (grant, granted) = mpsc::channel();
        let _ = self.mailbox.send(Box::new(move |scheduler| {
            scheduler.when_granted(
                node,
                share,
                Box::new(move |_| grant.send(()).unwrap_or_default()),
            );
        }));
        granted.recv().map_err(|_| Fault::interrupted())?;
        self.seated.set(true);
        Ok(())
    }

    /// The share, if it is still held, for the scheduler to give back.
    pub(super) fn take(&self) -> Option<Share> {
        self.seated.replace(false).then_some(self.share)
    }
}
