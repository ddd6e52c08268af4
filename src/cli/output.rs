//! Data goes to standard output, and all else to standard error.

use std::io::{self, Write};

use serde::Serialize;

use crate::model::diagnostic::Diagnostic;
use crate::model::fault::Fault;

/// A reader that has stopped reading, as `head` does, is no error.
pub(super) fn data(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Fault> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Fault::machine(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

pub(super) fn print(text: &str) -> Result<(), Fault> {
    data(|out| out.write_all(text.as_bytes()))
}

pub(super) fn json(document: &impl Serialize) -> Result<(), Fault> {
    data(|out| {
        serde_json::to_writer(&mut *out, document)?;
        writeln!(out)
    })
}

/// For the person at the terminal.
pub(super) fn tell(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub(super) fn rendered(diagnostic: &Diagnostic) -> String {
    format!("{}\n", diagnostic.render(console::colors_enabled_stderr()).trim_end())
}

/// Puts the fields that every `--json` document has before those of `body`.
#[derive(Serialize)]
pub(super) struct Document<'a, T> {
    version: u32,
    ok: bool,
    #[serde(flatten)]
    body: &'a T,
}

impl<'a, T> Document<'a, T> {
    pub(super) fn new(ok: bool, body: &'a T) -> Self {
        Self { version: 1, ok, body }
    }
}
