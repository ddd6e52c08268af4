//! Writes one log to standard output.

use std::fs::File;
use std::io::{self, Read, Write};

use crate::cli::output;
use crate::farm::live::Piece;
use crate::model::error::{Error, Result};
use crate::model::fault;
use crate::report::{Lines, github};

pub(in crate::cli) struct Printer {
    /// With none, the bytes pass as they are.
    lines: Option<Lines>,
    /// The reader has stopped reading, as `head` does.
    is_closed: bool,
}

impl Printer {
    /// `label` goes before each line, for a log that is printed among others.
    pub(in crate::cli) fn new(label: Option<&str>) -> Self {
        let lines =
            label.map(Lines::after).or_else(|| output::may_reach_runner().then(Lines::default));
        Self { lines, is_closed: false }
    }

    pub(in crate::cli) fn show(&mut self, piece: Piece) -> fault::Result {
        match (piece, &mut self.lines) {
            (Piece::Note(note), _) => output::tell(&format!("{note}\n")),
            (Piece::Bytes(bytes), None) => self.write(bytes)?,
            (Piece::Bytes(bytes), Some(lines)) => {
                let mut out = Vec::new();
                lines.push(bytes, &mut out);
                self.write(&out)?;
            }
        }
        Ok(())
    }

    /// Prints what `file` has beyond its position now, however fast it grows.
    pub(super) fn copy(&mut self, file: &File) -> Result {
        let (mut rest, mut bytes) = (file.take(file.metadata()?.len()), Vec::new());
        while rest.by_ref().take(1 << 17).read_to_end(&mut bytes)? > 0 {
            self.show(Piece::Bytes(&bytes))?;
            self.go_on()?;
            bytes.clear();
        }
        Ok(())
    }

    /// Ends the command, with success, once nobody reads its output.
    pub(in crate::cli) fn go_on(&self) -> Result {
        if self.is_closed { Err(Error::Status(0)) } else { Ok(()) }
    }

    pub(in crate::cli) fn finish(&mut self) -> Result {
        let mut out = Vec::new();
        self.lines.iter_mut().for_each(|lines| lines.finish(&mut out));
        Ok(self.write(&out)?)
    }

    fn write(&mut self, bytes: &[u8]) -> fault::Result {
        let mut out = io::stdout().lock();
        let written = match output::may_reach_runner() {
            true => out.write_all(github::inert(&String::from_utf8_lossy(bytes)).as_bytes()),
            false => out.write_all(bytes),
        };
        let written = written.and_then(|()| out.flush());
        self.is_closed |= written.is_err();
        output::judge_write(written)
    }
}
