//! Runs git and apt, and stops them when the run is interrupted.

use std::io::{self, Read};
use std::process::{Child, Command, Stdio};

use tokio::task::JoinHandle;

use super::error::shown;
use super::{Error, Result};
use crate::model::event::Events;
use crate::sync::runtime;

#[derive(Clone, Copy)]
pub(super) struct Program {
    pub(super) name: &'static str,
    /// What to do if it is not installed.
    pub(super) remedy: &'static str,
}

/// What a program printed if it succeeded, or else all that it said, on either stream.
pub(super) type Answer = Result<Vec<u8>, String>;

impl Program {
    pub(super) fn command(self) -> Command {
        let mut command = Command::new(self.name);
        command
            .env("LC_ALL", "C")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub(super) fn spawn(self, command: &mut Command) -> Result<Child> {
        command.spawn().map_err(|cause| Error::Spawn {
            program: self.name,
            cause,
            remedy: self.remedy,
        })
    }

    pub(super) fn run(self, command: &mut Command, events: &Events) -> Result<Answer> {
        let mut child = self.spawn(command)?;
        let (printed, said) = (collect(child.stdout.take()), collect(child.stderr.take()));
        let streams =
            events.token().block_on(async { io::Result::Ok((printed.await??, said.await??)) });
        if !matches!(streams, Ok(Ok(_))) {
            // Not killed: git and apt remove their lock files when they are asked to stop.
            crate::sys::ask_to_stop(&child);
        }
        let status = child.wait()?;
        let (printed, said) = streams.map_err(|_| Error::Interrupted)??;
        if events.is_interrupted() {
            return Err(Error::Interrupted);
        }
        if status.success() {
            return Ok(Ok(printed));
        }
        Ok(Err(without_passwords(&shown(&[printed, said].concat()))))
    }
}

fn collect(stream: Option<impl Read + Send + 'static>) -> JoinHandle<io::Result<Vec<u8>>> {
    runtime().spawn_blocking(|| {
        let mut bytes = Vec::new();
        stream.map_or(Ok(0), |mut stream| stream.read_to_end(&mut bytes)).map(|_| bytes)
    })
}

/// Drops the user and password of each HTTP URL in `text`. Either may be a token.
pub(crate) fn without_passwords(text: &str) -> String {
    let mut parts = text.split("://");
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority =
            part.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or_default();
        let is_http = clean.ends_with("http") || clean.ends_with("https");
        let start = authority.rfind('@').filter(|_| is_http).map_or(0, |at| at + 1);
        clean.extend(["://", &part[start..]]);
    }
    clean
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_credentials_are_dropped() {
        let text = "at https://me:p@ss@host/a@b and ssh://git@host/x";
        assert_eq!(super::without_passwords(text), "at https://host/a@b and ssh://git@host/x");
    }
}
