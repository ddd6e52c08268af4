//! Who may read and who may write.

use std::path::Path;

use axum::http::{HeaderMap, Method, StatusCode, header};

use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};

/// Kept as digests, so that the time that a comparison takes tells nothing of a token.
#[derive(Default)]
pub(crate) struct Tokens {
    read: Vec<Digest>,
    write: Vec<Digest>,
}

impl Tokens {
    /// From the files and the variables, in which white space parts one token from the next.
    pub(crate) fn load(read: Option<&Path>, write: Option<&Path>) -> Result<Self> {
        let (read, write) = (load(read, "FRIT_READ_TOKENS")?, load(write, "FRIT_WRITE_TOKENS")?);
        Ok(Self { read, write })
    }
}

/// An empty source is an error: taking it for "no tokens" would open the cache by accident.
fn load(file: Option<&Path>, variable: &str) -> Result<Vec<Digest>> {
    let mut sources = Vec::new();
    if let Some(path) = file {
        let unreadable = |cause| Fault::user(format!("cannot read tokens: {cause}"));
        let text = fs_err::read_to_string(path).map_err(unreadable)?;
        sources.push((path.display().to_string(), text));
    }
    if let Some(text) = std::env::var_os(variable) {
        sources.push((variable.to_owned(), text.to_string_lossy().into_owned()));
    }
    let mut tokens = Vec::new();
    for (origin, text) in sources {
        if text.trim().is_empty() {
            return Err(Fault::user(format!("{origin} holds no token")));
        }
        tokens.extend(text.split_whitespace().map(|token| Digest::of(token.as_bytes())));
    }
    Ok(tokens)
}

pub(super) struct Access {
    tokens: Tokens,
    /// Only a server on loopback that has no tokens at all.
    anyone_writes: bool,
}

impl Access {
    pub(super) fn new(tokens: Tokens, on_loopback: bool) -> Self {
        let anyone_writes = on_loopback && tokens.read.is_empty() && tokens.write.is_empty();
        Self { tokens, anyone_writes }
    }

    pub(super) fn has_tokens(&self) -> bool {
        !(self.tokens.read.is_empty() && self.tokens.write.is_empty())
    }

    pub(super) fn describe(&self) -> &'static str {
        match (self.tokens.read.is_empty(), self.tokens.write.is_empty()) {
            _ if self.anyone_writes => "anyone on this machine may read and write",
            (true, true) => "anyone may read; nobody may write, since there is no write token",
            (true, false) => "anyone may read; writing needs a token",
            (false, true) => "reading needs a token; nobody may write",
            (false, false) => "reading and writing need tokens",
        }
    }

    pub(super) fn check(&self, method: &Method, headers: &HeaderMap) -> Result<(), StatusCode> {
        let given = headers.get(header::AUTHORIZATION).and_then(|value| {
            let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
            scheme.eq_ignore_ascii_case("bearer").then(|| Digest::of(token.trim().as_bytes()))
        });
        let is_in = |tokens: &[Digest]| given.is_some_and(|given| tokens.contains(&given));
        let Tokens { read, write } = &self.tokens;
        let reads = matches!(*method, Method::GET | Method::HEAD);
        if self.anyone_writes || is_in(write) || reads && (read.is_empty() || is_in(read)) {
            Ok(())
        } else if is_in(read) || write.is_empty() && !reads {
            Err(StatusCode::FORBIDDEN)
        } else {
            Err(StatusCode::UNAUTHORIZED)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_tokens_only_a_server_on_loopback_takes_writes() {
        let check = |loopback, method| {
            Access::new(Tokens::default(), loopback).check(&method, &HeaderMap::new())
        };
        assert_eq!(check(true, Method::PUT), Ok(()));
        assert_eq!(check(false, Method::GET), Ok(()));
        assert_eq!(check(false, Method::PUT), Err(StatusCode::FORBIDDEN));
        assert_eq!(check(false, Method::DELETE), Err(StatusCode::FORBIDDEN));
    }
}
