//! Data goes to standard output, and all else to standard error.

use std::io::{self, Write};

use serde::Serialize;

use crate::model::diagnostic::Diagnostic;
use crate::model::error::Error;
use crate::model::fault::Fault;
use crate::report::{describe_fault, describe_warning};
use crate::runs::Outcomes;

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

/// Writes to standard error, for the person at the terminal.
pub(super) fn tell(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// For a warning that comes while no progress is shown.
pub(super) fn warn(text: &str) {
    tell(&describe_warning(text));
}

pub(super) fn rendered(diagnostic: &Diagnostic) -> String {
    format!("{}\n", diagnostic.render(console::colors_enabled_stderr()).trim_end())
}

/// Prints `body` as JSON, after the fields that every `--json` document has.
pub(super) fn document(ok: bool, body: &impl Serialize) -> Result<(), Fault> {
    #[derive(Serialize)]
    struct Document<T> {
        version: u32,
        ok: bool,
        #[serde(flatten)]
        body: T,
    }
    json(&Document { version: 1, ok, body })
}

/// Shows what stopped a command, and returns the exit status.
pub(super) fn error(error: Error, as_json: bool) -> u8 {
    let (text, fault) = match error {
        Error::Shown(blame) => return blame.exit_status(),
        Error::Status(status) => return status,
        Error::Fault(fault) => (describe_fault(&fault), fault),
        Error::Recipe(diagnostic) => (rendered(&diagnostic), Fault::user(&diagnostic)),
    };
    tell(&text);
    let status = fault.blame.exit_status();
    if as_json {
        let _ = json(&Outcomes::refused(fault));
    }
    status
}
