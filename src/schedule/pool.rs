//! The threads that do the scheduler's blocking work. Each piece of work ends in one message.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, Scope};
use std::time::Instant;

use super::message::Message;
use crate::sync::{STACK_SIZE, locked};

type Work<'a> = (Lane, Box<dyn FnOnce() -> Message + Send + 'a>);
/// With the lane that has room again.
type Letter = (Option<Lane>, thread::Result<Message>);

/// Work waits only for other work of its lane.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    /// Mostly waiting for a cache to answer.
    Network,
    /// Downloading and unpacking.
    Sources,
    /// It has its cores.
    Admitted,
    /// Waiting for a farm.
    Farm,
}

/// How many threads each lane may use.
const WIDTHS: [usize; 4] = [128, 4, usize::MAX, 2048];

pub(super) struct Pool<'a> {
    add_thread: Box<dyn Fn() + 'a>,
    work: Sender<Work<'a>>,
    mailbox: (Sender<Letter>, Receiver<Letter>),
    waiting: [VecDeque<Work<'a>>; 4],
    running: [usize; 4],
    threads: usize,
}

impl<'a> Pool<'a> {
    pub(super) fn new(scope: &'a Scope<'a, '_>) -> Self {
        let ((work, queue), mailbox) = (mpsc::channel::<Work>(), mpsc::channel::<Letter>());
        let (queue, post) = (Arc::new(Mutex::new(queue)), mailbox.0.clone());
        let add_thread = Box::new(move || {
            let (queue, post) = (queue.clone(), post.clone());
            let serve = move || {
                for (lane, work) in std::iter::from_fn(|| locked(&queue).recv().ok()) {
                    // Work that vanished would leave the scheduler waiting for ever.
                    let _ = post.send((Some(lane), panic::catch_unwind(AssertUnwindSafe(work))));
                }
            };
            let thread = thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, serve);
            thread.expect("the system refused another thread");
        });
        Self { add_thread, work, mailbox, waiting: Default::default(), running: [0; 4], threads: 0 }
    }

    pub(super) fn spawn(&mut self, lane: Lane, work: impl FnOnce() -> Message + Send + 'a) {
        self.waiting[lane as usize].push_back((lane, Box::new(work)));
        self.fill(lane as usize);
    }

    /// A function by which any thread can send `message`.
    pub(super) fn sender(&self, message: Message) -> impl FnOnce() + Send + 'static {
        let post = self.mailbox.0.clone();
        move || drop(post.send((None, Ok(message))))
    }

    /// The next message, or `None` at the deadline. An error is the panic of a piece of work.
    pub(super) fn receive(&mut self, deadline: Option<Instant>) -> Option<thread::Result<Message>> {
        let (lane, message) = match deadline {
            Some(at) => self.mailbox.1.recv_timeout(at - Instant::now()).ok()?,
            None => self.mailbox.1.recv().ok()?,
        };
        if let Some(lane) = lane {
            self.running[lane as usize] -= 1;
            self.fill(lane as usize);
        }
        Some(message)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.running == [0; 4]
    }

    fn fill(&mut self, lane: usize) {
        while self.running[lane] < WIDTHS[lane]
            && let Some(work) = self.waiting[lane].pop_front()
        {
            self.running[lane] += 1;
            if self.threads < self.running.iter().sum() {
                self.threads += 1;
                (self.add_thread)();
            }
            let _ = self.work.send(work);
        }
    }
}
