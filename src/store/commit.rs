//! Makes additions durable in groups, on a thread of its own: first the files, then their rows.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::{At, Error, Result, index, paths};
use crate::model::tree::File;

/// How long additions gather before they are committed, unless someone waits for them.
const GATHER: Duration = Duration::from_millis(200);

type Change = Box<dyn FnOnce(&Transaction) -> rusqlite::Result<()> + Send>;
type Callback = Box<dyn FnOnce() + Send>;

enum Message {
    File(File),
    Change(Change),
    Afterwards(Callback),
    Flush(Sender<Option<String>>),
}

pub(super) struct Committer {
    running: Option<(Sender<Message>, JoinHandle<()>)>,
}

impl Committer {
    pub(super) fn start(root: PathBuf) -> Self {
        let (sender, receiver) = mpsc::channel();
        let thread = std::thread::spawn(move || write_groups(&root, &receiver));
        Self { running: Some((sender, thread)) }
    }

    pub(super) fn add_file(&self, file: File) {
        self.send(Message::File(file));
    }

    /// `change` runs once every file that was added before it is durable.
    pub(super) fn change(
        &self,
        change: impl FnOnce(&Transaction) -> rusqlite::Result<()> + Send + 'static,
    ) {
        self.send(Message::Change(Box::new(change)));
    }

    /// `callback` runs once all that was added before it is committed. After a failure it is dropped.
    pub(super) fn once_saved(&self, callback: impl FnOnce() + Send + 'static) {
        self.send(Message::Afterwards(Box::new(callback)));
    }

    pub(super) fn flush(&self) -> Result<()> {
        let (reply, answer) = mpsc::channel();
        self.send(Message::Flush(reply));
        self.running.iter().for_each(|(_, thread)| thread.thread().unpark());
        let failure = answer.recv().unwrap_or_else(|_| Some("the writer has stopped".into()));
        failure.map_or(Ok(()), |cause| Err(Error::Commit(cause)))
    }

    fn send(&self, message: Message) {
        // If the thread is gone, the next flush says so.
        if let Some((sender, _)) = &self.running {
            let _ = sender.send(message);
        }
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        // Whoever needed to know of a failure has flushed already.
        let _ = self.flush();
        if let Some((sender, thread)) = self.running.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

#[derive(Default)]
struct Group {
    files: Vec<File>,
    changes: Vec<Change>,
    callbacks: Vec<Callback>,
    waiters: Vec<Sender<Option<String>>>,
}

impl Group {
    fn add(&mut self, message: Message, waiting: &mut Vec<File>) {
        match message {
            Message::File(file) => return waiting.push(file),
            Message::Change(change) => self.changes.push(change),
            Message::Afterwards(callback) => self.callbacks.push(callback),
            Message::Flush(waiter) => self.waiters.push(waiter),
        }
        self.files.append(waiting);
    }
}

fn write_groups(root: &Path, messages: &Receiver<Message>) {
    let mut connection = None;
    // After one failure nothing more is committed: a later record could name a file that was lost.
    let mut failure = None;
    let mut waiting = Vec::new();
    while let Some(group) = gather(messages, &mut waiting) {
        if failure.is_none() && !(group.files.is_empty() && group.changes.is_empty()) {
            let done = commit(root, &mut connection, &group.files, group.changes);
            failure = done.err().map(|error| error.to_string());
        }
        group.callbacks.into_iter().filter(|_| failure.is_none()).for_each(|callback| callback());
        for waiter in group.waiters {
            let _ = waiter.send(failure.clone());
        }
    }
}

/// Returns `None` once the store is closed. Files stay in `waiting` until another kind of message
/// follows them: syncing in the middle of a large download would only slow it.
fn gather(messages: &Receiver<Message>, waiting: &mut Vec<File>) -> Option<Group> {
    let first = loop {
        match messages.recv().ok()? {
            Message::File(file) => waiting.push(file),
            other => break other,
        }
    };
    let mut group = Group::default();
    std::iter::once(first).chain(messages.try_iter()).for_each(|it| group.add(it, waiting));
    if group.waiters.is_empty() {
        // Only a flush wakes the thread. Waiting on the channel would cost every sender a wake-up.
        std::thread::park_timeout(GATHER);
        messages.try_iter().for_each(|message| group.add(message, waiting));
    }
    Some(group)
}

fn commit(
    root: &Path,
    connection: &mut Option<Connection>,
    files: &[File],
    changes: Vec<Change>,
) -> Result<()> {
    make_durable(root, files)?;
    let connection = match connection {
        Some(connection) => connection,
        None => connection.insert(index::open(root)?),
    };
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut insert = transaction.prepare_cached("INSERT OR IGNORE INTO files VALUES (?, ?, ?)")?;
    for file in files {
        insert.execute((file.digest, file.executable, file.size as i64))?;
    }
    drop(insert);
    for change in changes {
        change(&transaction)?;
    }
    Ok(transaction.commit()?)
}

fn make_durable(root: &Path, added: &[File]) -> Result<()> {
    let paths = Vec::from_iter(added.iter().map(|file| paths::file(root, file)));
    crate::sys::sync_files(root, &paths).at("sync", root)
}
