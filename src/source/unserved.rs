//! Why no mirror gave a file.

use std::fmt;
use std::time::Duration;

use crate::model::digest::Digest;
use crate::model::size::ByteSize;

/// What each mirror answered in place of the file.
#[derive(Debug)]
pub(crate) struct Unserved {
    pub(super) name: String,
    pub(super) sha256: Digest,
    pub(super) answers: Vec<(String, Refusal)>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("{0}")]
    Absent(String),
    #[error("its sha256 is {0}")]
    WrongDigest(Digest),
    #[error("it is longer than {0}, the most that its pin or `max-unpacked` allows")]
    TooLong(ByteSize),
    #[error("{0}")]
    Transient(String),
    #[error("it asks to be left alone for another {}", humantime::format_duration(*.0))]
    Busy(Duration),
    #[error("{0}")]
    Failed(String),
}

impl Unserved {
    pub(super) fn had_wrong_bytes(&self) -> bool {
        let mut refusals = self.answers.iter().map(|(_, refusal)| refusal);
        refusals.any(|refusal| matches!(refusal, Refusal::WrongDigest(_) | Refusal::TooLong(_)))
    }

    /// Every place answered, and said that it has no such file.
    pub(super) fn is_gone(&self) -> bool {
        self.answers.iter().all(|(_, refusal)| matches!(refusal, Refusal::Absent(_)))
    }

    /// Some places said that they have no such file, and the others could not be asked.
    pub(super) fn may_be_gone(&self) -> bool {
        let mut refusals = self.answers.iter().map(|(_, refusal)| refusal);
        refusals.any(|refusal| matches!(refusal, Refusal::Absent(_))) && !self.had_wrong_bytes()
    }
}

impl fmt::Display for Unserved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot download {}, with sha256 {}", self.name, self.sha256)?;
        self.answers.iter().try_for_each(|(mirror, refusal)| write!(f, "\n  {mirror}: {refusal}"))
    }
}
