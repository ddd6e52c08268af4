//! A failure as a person reads it, with who is to blame, which decides the exit status.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::sync::Cancelled;

pub(crate) type Result<T = (), E = Fault> = std::result::Result<T, E>;

/// Ordered by weight: a run exits with the status of its heaviest fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Blame {
    /// The machine, a cache or the farm failed, or a step may not or cannot run.
    Machine,
    /// A step, a test or a gate failed.
    Step,
    /// The call or the recipe is wrong.
    User,
    Interrupt,
}

impl Blame {
    pub(crate) fn exit_status(self) -> u8 {
        match self {
            Self::Step => 1,
            Self::User => 2,
            Self::Machine => 3,
            Self::Interrupt => 130,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Fault {
    pub(crate) blame: Blame,
    pub(crate) message: String,
    pub(crate) help: Option<String>,
}

impl Fault {
    pub(crate) fn new(blame: Blame, message: impl fmt::Display) -> Self {
        Self { blame, message: message.to_string(), help: None }
    }

    pub(crate) fn step(message: impl fmt::Display) -> Self {
        Self::new(Blame::Step, message)
    }

    pub(crate) fn user(message: impl fmt::Display) -> Self {
        Self::new(Blame::User, message)
    }

    pub(crate) fn machine(message: impl fmt::Display) -> Self {
        Self::new(Blame::Machine, message)
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(Blame::Interrupt, "interrupted")
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::machine(error)
    }
}

impl From<Cancelled> for Fault {
    fn from(_: Cancelled) -> Self {
        Self::interrupted()
    }
}
