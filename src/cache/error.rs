//! What can go wrong with a cache or a key. No message here ever holds a token or a secret key.

use std::path::PathBuf;

use crate::model::size::ByteSize;
use crate::store;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("`{url}` cannot be a cache: {why}")]
    Location { url: String, why: String },
    #[error("{0}")]
    Setting(String),
    #[error("`{0}` is not a public key; `frit key` prints one, which starts with `frit-key-1:`")]
    PublicKey(String),
    #[error("a secret key was given as a key to trust; give what `frit key` prints instead")]
    SecretAsPublic,
    #[error("{0} does not hold a signing key, which starts with `frit-secret-1:`")]
    SecretKey(String),
    #[error("others may read the signing key; run `chmod 600 {}`", .0.display())]
    KeyExposed(PathBuf),
    #[error("{0}")]
    KeyFile(std::io::Error),
    #[error("pushing needs a signing key; make one with `frit key`, or set FRIT_SIGNING_KEY")]
    NoKey,
    #[error("{0} needs a cache; name one with `--cache URL`")]
    NoCache(&'static str),
    #[error("cannot write to the cache {0} while `--offline`")]
    Offline(String),
    #[error("authentication with the cache {cache} failed: {cause}")]
    Denied { cache: String, cause: String },
    #[error("the cache {cache} refused a request: {cause}")]
    Refused { cache: String, cause: String },
    #[error("the cache {cache} is not available: {cause}")]
    Unavailable { cache: String, cause: String },
    #[error("the cache {cache} cannot be used: {cause}")]
    Unusable { cache: String, cause: String },
    #[error("the cache {cache} is full: {cause}; make room with `frit gc --cache`")]
    Full { cache: String, cause: String },
    /// Something that the cache sent, or should have had, is absent or not what it must be.
    #[error("{0}")]
    Damaged(String),
    #[error("`{cell}` unpacks to {size}, and the limit is {limit}; raise `max-unpacked`")]
    TooLarge { cell: String, size: ByteSize, limit: ByteSize },
    #[error("`{cell}` cannot be pushed: {why}")]
    Unpushable { cell: String, why: &'static str },
    #[error("`{0}` cannot be pushed: its files are neither in the store nor in a cache")]
    Incomplete(String),
    #[error(
        "`{0}` is not a channel; write NAME or NAME@NUMBER, with up to 100 letters, digits and `._-`"
    )]
    ChannelName(String),
    #[error("the channel `{channel}` cannot be used: {why}")]
    Channel { channel: String, why: String },
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error("cannot compress: {0}")]
    Compress(std::io::Error),
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// The call or a setting is wrong, rather than the cache or the machine.
    pub(crate) fn is_usage(&self) -> bool {
        matches!(
            self,
            Self::Location { .. }
                | Self::Setting(_)
                | Self::PublicKey(_)
                | Self::SecretAsPublic
                | Self::SecretKey(_)
                | Self::KeyExposed(_)
                | Self::NoKey
                | Self::NoCache(_)
                | Self::Offline(_)
                | Self::ChannelName(_)
        )
    }

    /// The cause may quote what a cache sent, so it is cut short and cannot steer a terminal.
    pub(super) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(quoted(&cause.to_string()))
    }
}

/// Text from a cache, made fit for one line of a terminal.
pub(super) fn quoted(text: &str) -> String {
    crate::results::printable(&text[..text.floor_char_boundary(400)]).into_owned()
}

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

impl From<Error> for crate::model::fault::Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Interrupted => Self::interrupted(),
            _ if error.is_usage() => Self::user(error),
            _ => Self::machine(error),
        }
    }
}
