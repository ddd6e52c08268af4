//! A job's log while it is written: it is read as it grows, and sent on as events.

use std::path::Path;
use std::time::Duration;

use super::Job;
use crate::model::event::{Event, Events};
use crate::model::fault::Result;
use crate::model::tree::Node;
use crate::store::{LogName, NewLog, Store};

/// The pauses between two looks at a log. It is looked at again soon after it has grown.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// So many pieces are sent between two looks at the script, and after Ctrl-C.
const PIECES: usize = 8;

/// Where the logs of a project's jobs go.
#[derive(Clone, Copy)]
pub(crate) struct Logs<'a> {
    pub(crate) store: &'a Store,
    pub(crate) project: &'a str,
    pub(crate) events: &'a Events,
}

/// If it is dropped, `frit log` shows it as interrupted.
pub(crate) struct LiveLog<'a> {
    file: NewLog<'a>,
    label: String,
    events: &'a Events,
    pause: Duration,
}

impl<'a> Logs<'a> {
    pub(crate) fn begin(self, job: &Job) -> Result<LiveLog<'a>> {
        let name = LogName::new(self.project, &job.label, job.derivation.key());
        let (file, label) = (NewLog::create(self.store, name)?, job.label.clone());
        Ok(LiveLog { file, label, events: self.events, pause: LONGEST_PAUSE })
    }
}

impl LiveLog<'_> {
    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    pub(crate) fn writer(&self) -> &std::fs::File {
        self.file.writer()
    }

    /// Sends some of what is new, and says how long to wait before the next call.
    pub(crate) fn show_more(&mut self) -> Duration {
        let sent = self.send_pieces();
        self.pause = match sent {
            0 => (self.pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
            PIECES => Duration::ZERO,
            // More than one piece in a pause is a flood, and must not pile up.
            1 => self.pause.max(SHORTEST_PAUSE),
            _ => self.pause / 2,
        };
        if sent == 0 {
            self.events.send(Event::Log { label: &self.label, bytes: b"" });
        }
        self.pause
    }

    /// Sends all that is new.
    pub(crate) fn show_all(&mut self) {
        while self.send_pieces() == PIECES && !self.events.is_interrupted() {}
    }

    /// For a script that has ended.
    pub(crate) fn show_end(&mut self) {
        self.show_all();
        self.events.send(Event::LogEnded { label: &self.label });
    }

    pub(crate) fn store(self) -> Result<Node> {
        Ok(self.file.store()?)
    }

    pub(crate) fn discard(self) {
        self.file.discard();
    }

    fn send_pieces(&mut self) -> usize {
        for sent in 0..PIECES {
            match self.file.read() {
                Ok(bytes @ [_, ..]) => self.events.send(Event::Log { label: &self.label, bytes }),
                // Storing the log reads on from here, and reports an error.
                _ => return sent,
            }
        }
        PIECES
    }
}
