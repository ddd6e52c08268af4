//! Messages between frit, the launcher, ushers and inits: a length, JSON, and descriptors.
//!
//! Both ends are the same executable, so the format needs no version.

use std::io::{self, Read, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::syscall;

const HEADER: usize = size_of::<usize>();

pub(crate) fn send(
    mut socket: &UnixStream,
    message: &impl Serialize,
    fds: &[BorrowedFd],
) -> io::Result<()> {
    let mut frame = vec![0; HEADER];
    serde_json::to_writer(&mut frame, message)?;
    let length = frame.len() - HEADER;
    frame[..HEADER].copy_from_slice(&length.to_ne_bytes());
    let sent = syscall::send_with_fds(socket, &frame, fds)?;
    socket.write_all(&frame[sent..])
}

/// Fails with `UnexpectedEof` when the other end has gone.
pub(crate) fn receive<T: DeserializeOwned>(
    mut socket: &UnixStream,
) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut header = [0; HEADER];
    let (received, fds) = syscall::receive_with_fds(socket, &mut header)?;
    socket.read_exact(&mut header[received..])?;
    let mut body = vec![0; usize::from_ne_bytes(header)];
    socket.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&body)?, fds))
}

/// Serde's own encoding of a path refuses names that are not UTF-8.
pub(crate) mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(PathBuf::from)
    }
}
