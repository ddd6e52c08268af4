//! What stops a command.

use super::diagnostic::Diagnostic;
use super::fault::{Blame, Fault};

pub(crate) enum Error {
    Fault(Fault),
    Recipe(Diagnostic),
    /// It has been shown already.
    Shown(Blame),
    /// The status of a program that was run for the user.
    Status(u8),
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

impl<E: Into<Fault>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Recipe(diagnostic)
    }
}
