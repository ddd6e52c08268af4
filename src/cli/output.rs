//! Data goes to standard output, and all else to standard error.

use std::io::{self, Write};
use std::sync::LazyLock;

use serde::Serialize;

use crate::model::diagnostic::Diagnostic;
use crate::model::error::Error;
use crate::model::fault::Fault;
use crate::report::{describe_fault, describe_warning, github};
use crate::runs::Outcomes;

pub(super) fn data(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Fault> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    judge_write(write(&mut out).and_then(|()| out.flush()))
}

/// A reader that has stopped reading, as `head` does, is no error.
pub(super) fn judge_write(written: io::Result<()>) -> Result<(), Fault> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Fault::machine(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Whether GitHub's runner may read standard output, and so obey what it finds there.
pub(super) fn may_reach_runner() -> bool {
    static MAY: LazyLock<bool> =
        LazyLock::new(|| github::is_actions() && !crate::sys::stdout_is_file());
    *MAY
}

pub(super) fn print(text: &str) -> Result<(), Fault> {
    let text = if may_reach_runner() { github::inert(text) } else { text.into() };
    data(|out| out.write_all(text.as_bytes()))
}

pub(super) fn json(document: &impl Serialize) -> Result<(), Fault> {
    data(|out| {
        if may_reach_runner() {
            return writeln!(out, "{}", github::inert_json(&serde_json::to_string(document)?));
        }
        serde_json::to_writer(&mut *out, document)?;
        writeln!(out)
    })
}

/// Writes to standard error, for the person at the terminal.
pub(super) fn tell(text: &str) {
    tell_runner(&github::inert(text));
}

/// Like `tell`, for text that may hold frit's own workflow commands.
pub(super) fn tell_runner(text: &str) {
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
    let outcomes = Outcomes::refused(fault);
    if github::is_actions() {
        tell_runner(&github::annotations(&outcomes, |_| None));
    }
    if as_json {
        let _ = json(&outcomes);
    }
    status
}
