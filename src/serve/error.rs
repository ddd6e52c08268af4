//! Why the server cannot start.

use std::path::PathBuf;

use crate::cache;
use crate::model::fault::Fault;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: String, cause: std::io::Error },
    #[error("cannot use {} for TLS: {cause}", path.display())]
    Tls { path: PathBuf, cause: String },
    #[error("{0} holds no token")]
    NoToken(String),
    #[error("cannot read tokens: {0}")]
    TokenFile(std::io::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Cache(#[from] cache::Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        if error.is_usage() { Self::user(error) } else { Self::machine(error) }
    }
}

impl Error {
    fn is_usage(&self) -> bool {
        match self {
            Self::Listen { cause, .. } => cause.kind() == std::io::ErrorKind::InvalidInput,
            Self::Tls { .. } | Self::NoToken(_) | Self::TokenFile(_) => true,
            Self::Io(_) => false,
            Self::Cache(error) => error.is_usage(),
        }
    }
}
