//! Threads for jobs. A job sends back a reply, which the scheduler's own thread carries out.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::Scope;
use std::time::Duration;

use super::Scheduler;
use crate::sync::locked;

pub(super) type Reply<'a> = Box<dyn FnOnce(&mut Scheduler<'a>) + Send + 'a>;
type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Jobs of one lane wait only for each other.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    /// Mostly waiting for a cache to answer.
    Network,
    /// Downloading and unpacking.
    Sources,
    /// Already granted cores by the queue.
    Granted,
    /// Waiting for a farm.
    Farm,
}

const WIDTHS: [usize; 4] = [128, 4, usize::MAX, 2048];

/// Trees may be 512 levels deep, and some are walked by recursion.
const STACK: usize = 16 << 20;

pub(super) struct Pool<'a> {
    add_thread: Box<dyn Fn() + 'a>,
    jobs: Sender<Job<'a>>,
    replies: (Sender<Reply<'a>>, Receiver<Reply<'a>>),
    waiting: [VecDeque<Job<'a>>; 4],
    running: [usize; 4],
    threads: usize,
}

impl<'a> Pool<'a> {
    pub(super) fn new(scope: &'a Scope<'a, '_>) -> Self {
        let (jobs, inbox) = mpsc::channel::<Job<'a>>();
        let inbox = Arc::new(Mutex::new(inbox));
        let add_thread = Box::new(move || {
            let inbox = inbox.clone();
            let next = move || locked(&inbox).recv().ok();
            let serve = move || std::iter::from_fn(next).for_each(|job| job());
            let thread = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, serve);
            thread.expect("the system refused another thread");
        });
        Self {
            add_thread,
            jobs,
            replies: mpsc::channel(),
            waiting: Default::default(),
            running: [0; 4],
            threads: 0,
        }
    }

    /// Runs `work` on another thread, and `then` on the scheduler's.
    pub(super) fn spawn<T: Send + 'a>(
        &mut self,
        lane: Lane,
        work: impl FnOnce() -> T + Send + 'a,
        then: impl FnOnce(&mut Scheduler<'a>, T) + Send + 'a,
    ) {
        let replies = self.mailbox();
        self.waiting[lane as usize].push_back(Box::new(move || {
            // A job that vanished would leave the scheduler waiting for ever.
            let result = panic::catch_unwind(AssertUnwindSafe(work));
            let _ = replies.send(Box::new(move |scheduler: &mut Scheduler<'a>| {
                scheduler.pool.running[lane as usize] -= 1;
                scheduler.pool.fill(lane);
                match result {
                    Ok(result) => then(scheduler, result),
                    Err(payload) => {
                        scheduler.stop();
                        panic::resume_unwind(payload);
                    }
                }
            }));
        }));
        self.fill(lane);
    }

    /// For a job that has something to say before it ends.
    pub(super) fn mailbox(&self) -> Sender<Reply<'a>> {
        self.replies.0.clone()
    }

    pub(super) fn next_reply(&self, patience: Duration) -> Option<Reply<'a>> {
        self.replies.1.recv_timeout(patience).ok()
    }

    pub(super) fn running(&self, lane: Lane) -> usize {
        self.running[lane as usize]
    }

    pub(super) fn is_idle(&self) -> bool {
        self.running == [0; 4]
    }

    fn fill(&mut self, lane: Lane) {
        let lane = lane as usize;
        while self.running[lane] < WIDTHS[lane]
            && let Some(job) = self.waiting[lane].pop_front()
        {
            self.running[lane] += 1;
            if self.threads < self.running.iter().sum() {
                self.threads += 1;
                (self.add_thread)();
            }
            let _ = self.jobs.send(job);
        }
    }
}
