//! A client's copy of the log that a worker is writing. With it, a step on a farm can be watched
//! and followed as one on this machine can, and keeps its log if the client is interrupted.

use std::io::Write;
use std::time::Instant;

use super::live::{Follower, INTERVAL, Piece};
use crate::cache::Caches;
use crate::exec::{Execution, Job, LiveLog, Logs};
use crate::model::digest::Digest;
use crate::model::fault::Result;
use crate::model::tree::Node;
use crate::store::stored_logs;

pub(super) struct Mirror<'a> {
    logs: Logs<'a>,
    caches: &'a Caches<'a>,
    job: &'a Job,
    follower: Follower,
    /// Made when the step is first seen to run, with the time of the next look at the cache.
    copy: Option<(LiveLog<'a>, Instant)>,
}

impl<'a> Mirror<'a> {
    pub(super) fn new(logs: Logs<'a>, caches: &'a Caches<'a>, job: &'a Job) -> Self {
        Self { logs, caches, job, follower: Follower::default(), copy: None }
    }

    /// To be called often while the step runs.
    pub(super) fn update(&mut self, request: Digest) -> Result<()> {
        let (copy, due) = match &mut self.copy {
            Some(copy) => copy,
            None => self.copy.insert((self.logs.begin(self.job)?, Instant::now() + INTERVAL)),
        };
        if *due <= Instant::now() {
            *due = Instant::now() + INTERVAL / 2;
            self.follower.poll(self.caches, request, &mut |piece| append(copy, piece))?;
        }
        copy.show_more();
        Ok(())
    }

    /// Adds the rest from the result, if some of the log has been shown or if `is_wanted`.
    pub(super) fn finish(mut self, execution: &Execution, is_wanted: bool) -> Result<()> {
        let completed = match is_wanted || self.follower.has_begun() {
            true => self.complete(execution),
            false => Ok(()),
        };
        if let Some((mut copy, _)) = self.copy.take() {
            copy.show_end();
            copy.discard();
        }
        completed
    }

    fn complete(&mut self, execution: &Execution) -> Result<()> {
        let notes = match execution {
            Execution::Remote(verdict, ..) => verdict.notes,
            Execution::InCache { key, ran: true } => match self.caches.lookup(*key)? {
                Some(hit) if self.caches.fetch(&hit, &Node::Dir(hit.notes), &self.job.label)? => {
                    hit.notes
                }
                _ => return Ok(()),
            },
            _ => return Ok(()),
        };
        let store = self.logs.store;
        let tries = stored_logs(store, notes)?.into_iter().map(|file| store.open_file(&file));
        let tries = tries.collect::<Result<Vec<_>, _>>()?;
        let (copy, _) = match &mut self.copy {
            Some(copy) => copy,
            None => self.copy.insert((self.logs.begin(self.job)?, Instant::now())),
        };
        self.follower.finish(&tries, &mut |piece| append(copy, piece))
    }
}

impl Drop for Mirror<'_> {
    fn drop(&mut self) {
        self.copy.iter_mut().for_each(|(copy, _)| copy.show_end());
    }
}

fn append(copy: &mut LiveLog, piece: Piece) -> Result<()> {
    match piece {
        Piece::Bytes(bytes) => copy.writer().write_all(bytes)?,
        Piece::Note(note) => writeln!(copy.writer(), "\n{note}")?,
    }
    copy.show_all();
    Ok(())
}
