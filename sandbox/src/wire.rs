//! Messages between frit, the launcher and inits: a length, JSON, and descriptors.
//!
//! Both ends are the same executable, so the format needs no version.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const HEADER: usize = size_of::<usize>();
/// Room for the most descriptors that a message has: three standard streams, and mapped folders.
const FD_SPACE: usize = rustix::cmsg_space!(ScmRights(3 + MAX_MOUNTS));
pub(crate) const MAX_MOUNTS: usize = 32;

pub(crate) fn send(
    mut socket: &UnixStream,
    message: &impl Serialize,
    fds: &[BorrowedFd],
) -> io::Result<()> {
    let mut frame = vec![0; HEADER];
    serde_json::to_writer(&mut frame, message)?;
    let length = frame.len() - HEADER;
    frame[..HEADER].copy_from_slice(&length.to_ne_bytes());

    let mut space = [MaybeUninit::uninit(); FD_SPACE];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    assert!(rights.push(SendAncillaryMessage::ScmRights(fds)), "too many descriptors");
    let bytes = [IoSlice::new(&frame)];
    let sent = retry_on_intr(|| sendmsg(socket, &bytes, &mut rights, SendFlags::NOSIGNAL))?;
    socket.write_all(&frame[sent..])
}

/// Fails with `UnexpectedEof` when the other end has gone.
pub(crate) fn receive<T: DeserializeOwned>(
    mut socket: &UnixStream,
) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut header = [0; HEADER];
    let mut space = [MaybeUninit::uninit(); FD_SPACE];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    let mut bytes = [IoSliceMut::new(&mut header)];
    let received =
        retry_on_intr(|| recvmsg(socket, &mut bytes, &mut rights, RecvFlags::CMSG_CLOEXEC))?;
    let fds = match rights.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(fds)) => fds.collect(),
        _ => Vec::new(),
    };
    if received.flags.contains(ReturnFlags::CTRUNC) {
        return Err(Errno::NOBUFS.into());
    }

    socket.read_exact(&mut header[received.bytes..])?;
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
