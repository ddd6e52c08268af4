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
    #[error("{reason}")]
    Transient { reason: String, wait: Option<Duration> },
    #[error("{0}")]
    Failed(String),
}

impl Unserved {
    pub(super) fn had_wrong_bytes(&self) -> bool {
        let mut refusals = self.answers.iter().map(|(_, refusal)| refusal);
        refusals.any(|refusal| matches!(refusal, Refusal::WrongDigest(_) | Refusal::TooLong(_)))
    }

    /// The first mirror answered, and said that it has no such file.
    pub(super) fn is_gone(&self) -> bool {
        matches!(self.answers.first(), Some((_, Refusal::Absent(_)))) && !self.had_wrong_bytes()
    }
}

impl fmt::Display for Unserved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot download {}, with sha256 {}", self.name, self.sha256)?;
        self.answers.iter().try_for_each(|(mirror, refusal)| write!(f, "\n  {mirror}: {refusal}"))
    }
}
