//! Safe forms of the system calls that `std` and `nix` lack.

use std::ffi::{CStr, c_int, c_long, c_uint, c_ulong};
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{mem, ptr};

use nix::errno::Errno;
use nix::sys::signal::{SigHandler, SigSet, Signal};
use nix::sys::socket::{self, ControlMessage, ControlMessageOwned, MsgFlags};
use nix::{NixPath, Result};

pub(crate) const MOUNT_ATTR_RDONLY: u64 = 0x1;
pub(crate) const MOUNT_ATTR_NOSUID: u64 = 0x2;
pub(crate) const MOUNT_ATTR_NODEV: u64 = 0x4;

/// Repeats a call that a signal interrupted.
pub(crate) fn retry<T>(mut call: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            other => return other,
        }
    }
}

/// # Safety
/// `result` must come straight from a call that returns a new descriptor or -1.
unsafe fn new_fd(result: c_long) -> Result<OwnedFd> {
    // SAFETY: the descriptor is new, so nothing else owns it.
    Errno::result(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

/// Keeps a static program to the name services that glibc has built in. Otherwise it loads those
/// that `/etc/nsswitch.conf` names, which were made for the host's glibc, and crashes in them.
pub fn use_built_in_name_services() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        use std::ffi::c_char;
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        // SAFETY: both strings end in a zero, and last as long as the program.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}

/// A pidfd for this process.
pub(crate) fn own_pidfd() -> Result<OwnedFd> {
    // SAFETY: the call takes no pointer, and returns a new descriptor.
    unsafe { new_fd(libc::syscall(libc::SYS_pidfd_open, libc::getpid(), 0)) }
}

/// Ends the process without running exit handlers.
pub(crate) fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Makes every descriptor past standard error close when a program is started.
pub(crate) fn close_others_on_exec() -> Result<()> {
    let flags = libc::CLOSE_RANGE_CLOEXEC;
    // SAFETY: this only sets a flag; no descriptor becomes invalid.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, 3, c_uint::MAX, flags) }).map(drop)
}

/// Undoes `setarch`, which can change `uname` and the layout of memory.
pub(crate) fn reset_personality() -> Result<()> {
    // SAFETY: the call takes no pointer.
    Errno::result(unsafe { libc::personality(0) }).map(drop)
}

/// Gives every signal its default action and unblocks it.
pub(crate) fn reset_signals() -> Result<()> {
    for number in 1..=libc::SIGRTMAX() {
        // SAFETY: no handler is installed. The call fails only for signals that cannot be changed.
        unsafe { libc::signal(number, libc::SIG_DFL) };
    }
    SigSet::empty().thread_set_mask()
}

pub(crate) fn set_ignored(signal: Signal, ignored: bool) -> Result<()> {
    let action = match ignored {
        true => SigHandler::SigIgn,
        false => SigHandler::SigDfl,
    };
    // SAFETY: neither action runs any code.
    unsafe { nix::sys::signal::signal(signal, action) }.map(drop)
}

/// Sends SIGKILL through a pidfd, which unlike a pid cannot come to mean another process.
pub(crate) fn kill(pidfd: BorrowedFd) -> Result<()> {
    let (fd, info) = (pidfd.as_raw_fd(), ptr::null::<libc::siginfo_t>());
    // SAFETY: the only pointer is null, which is allowed.
    let result = unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd, libc::SIGKILL, info, 0) };
    Errno::result(result).map(drop)
}

/// Reaps any child; `None` if `block` is false and none has ended. Unlike `nix`'s `waitpid`, this
/// can report death by a real-time signal.
pub(crate) fn reap(block: bool) -> Result<Option<(u32, ExitStatus)>> {
    let flags = libc::__WALL | if block { 0 } else { libc::WNOHANG };
    let mut status = 0;
    // SAFETY: `status` is valid for the write.
    let pid = retry(|| Errno::result(unsafe { libc::waitpid(-1, &raw mut status, flags) }))?;
    Ok((pid != 0).then(|| (pid as u32, ExitStatus::from_raw(status))))
}

/// Stops the kernel from clearing this process's capabilities when it stops being root. A new user
/// namespace starts without the setting.
pub(crate) fn keep_capabilities_across_setuid() -> Result<()> {
    const SECBIT_NO_SETUID_FIXUP: c_ulong = 1 << 2;
    // SAFETY: the call takes no pointer.
    Errno::result(unsafe { libc::prctl(libc::PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) }).map(drop)
}

/// Empties the bounding, effective, permitted and inheritable sets.
pub(crate) fn drop_capabilities() -> Result<()> {
    for capability in 0..c_ulong::from(u64::BITS) {
        // SAFETY: the call takes no pointer.
        match Errno::result(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) }) {
            Err(Errno::EINVAL) => break, // past the last one that this kernel knows
            other => other?,
        };
    }
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, sets) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: version 3 takes a header of two words, and two groups of three sets.
    let result = unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) };
    Errno::result(result).map(drop)
}

pub(crate) fn install_seccomp(program: &[libc::sock_filter]) -> Result<()> {
    let program = libc::sock_fprog {
        len: program.len().try_into().map_err(|_| Errno::E2BIG)?,
        filter: program.as_ptr().cast_mut(),
    };
    // Before Linux 5.16 a filter would otherwise turn on mitigations that slow compilers down.
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
    // SAFETY: the kernel only reads `len` instructions, during the call.
    let result = unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) };
    Errno::result(result).map(drop)
}

/// Makes a bind mount of `path` and all mounts below it, attached nowhere yet.
pub(crate) fn clone_tree(path: &Path) -> Result<OwnedFd> {
    const OPEN_TREE_CLONE: c_int = 1;
    let flags = OPEN_TREE_CLONE | libc::O_CLOEXEC | libc::AT_RECURSIVE;
    // SAFETY: the path ends in a NUL, and the call returns a new descriptor.
    path.with_nix_path(|path| unsafe {
        new_fd(libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, path.as_ptr(), flags))
    })?
}

/// Adds `MOUNT_ATTR_*` restrictions to a mount, and cuts it off from mounts made on the host.
pub(crate) fn restrict(mount: BorrowedFd, attributes: u64, recursive: bool) -> Result<()> {
    const MS_PRIVATE: u64 = 1 << 18;
    // struct mount_attr: attr_set, attr_clr, propagation, userns_fd
    let change = [attributes, 0, MS_PRIVATE, 0];
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let (fd, size) = (mount.as_raw_fd(), size_of_val(&change));
    // SAFETY: the path ends in a NUL, and `change` is `size` bytes long.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, change.as_ptr(), size)
    };
    Errno::result(result).map(drop)
}

/// Attaches a mount from [`clone_tree`] at `target`.
pub(crate) fn attach(mount: BorrowedFd, target: &Path) -> Result<()> {
    const MOVE_MOUNT_F_EMPTY_PATH: c_int = 0x04;
    const MOVE_MOUNT_T_SYMLINKS: c_int = 0x10;
    let (fd, flags) = (mount.as_raw_fd(), MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS);
    // SAFETY: both paths end in a NUL.
    let result = target.with_nix_path(|to| unsafe {
        libc::syscall(libc::SYS_move_mount, fd, c"".as_ptr(), libc::AT_FDCWD, to.as_ptr(), flags)
    })?;
    Errno::result(result).map(drop)
}

/// Makes a new file system that is attached nowhere, and lives as long as the descriptor.
pub(crate) fn mount_detached(kind: &CStr) -> Result<OwnedFd> {
    const CLOEXEC: c_int = 1;
    const FSCONFIG_CMD_CREATE: c_int = 6;
    let null = ptr::null::<u8>();
    // SAFETY: `kind` ends in a NUL, the command takes no key or value, and `fsopen` and `fsmount`
    // return new descriptors.
    unsafe {
        let context = new_fd(libc::syscall(libc::SYS_fsopen, kind.as_ptr(), CLOEXEC))?;
        let fd = context.as_raw_fd();
        Errno::result(libc::syscall(libc::SYS_fsconfig, fd, FSCONFIG_CMD_CREATE, null, null, 0))?;
        new_fd(libc::syscall(libc::SYS_fsmount, fd, CLOEXEC, 0))
    }
}

/// A new UTS namespace starts with the host's NIS domain; "(none)" is the kernel's word for unset.
pub(crate) fn clear_domain_name() -> Result<()> {
    let name = c"(none)";
    // SAFETY: the length is that of the name.
    Errno::result(unsafe { libc::setdomainname(name.as_ptr(), name.count_bytes()) }).map(drop)
}

/// Brings `lo` up, at which the kernel gives it 127.0.0.1 and ::1. Any socket will do.
pub(crate) fn bring_loopback_up(socket: BorrowedFd) -> Result<()> {
    // SAFETY: all zeroes are a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    let fd = socket.as_raw_fd();
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`.
    Errno::result(unsafe { libc::ioctl(fd, libc::SIOCSIFFLAGS as _, &raw const request) }).map(drop)
}

/// The kernel sends SIGWINCH to the users of `to` if this changes its size.
pub(crate) fn copy_window_size(from: BorrowedFd, to: BorrowedFd) -> Result<()> {
    // SAFETY: all zeroes are a valid `winsize`; the first request writes one, the second reads it.
    unsafe {
        let mut size: libc::winsize = mem::zeroed();
        Errno::result(libc::ioctl(from.as_raw_fd(), libc::TIOCGWINSZ, &raw mut size))?;
        Errno::result(libc::ioctl(to.as_raw_fd(), libc::TIOCSWINSZ, &raw const size)).map(drop)
    }
}

/// Leaves this process without a controlling terminal, and in its session.
pub(crate) fn give_up_terminal(terminal: OwnedFd) -> Result<()> {
    // SAFETY: the request takes no argument.
    Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY) }).map(drop)
}

/// Makes the program lead a new session, which its standard input controls.
pub(crate) fn take_terminal_on_exec(command: &mut Command) {
    // SAFETY: the closure makes two async-signal-safe calls, neither with a pointer.
    unsafe {
        command.pre_exec(|| {
            nix::unistd::setsid()?;
            Errno::result(libc::ioctl(libc::STDIN_FILENO, libc::TIOCSCTTY, 0))?;
            Ok(())
        });
    }
}

/// Returns how many of the bytes went with the descriptors.
pub(crate) fn send_with_fds(to: &UnixStream, bytes: &[u8], fds: &[BorrowedFd]) -> Result<usize> {
    let fds: Vec<RawFd> = fds.iter().map(AsRawFd::as_raw_fd).collect();
    let (bytes, rights) = ([IoSlice::new(bytes)], [ControlMessage::ScmRights(&fds)]);
    retry(|| socket::sendmsg::<()>(to.as_raw_fd(), &bytes, &rights, MsgFlags::MSG_NOSIGNAL, None))
}

/// Returns how many bytes came, and up to three descriptors.
pub(crate) fn receive_with_fds(from: impl AsFd, bytes: &mut [u8]) -> Result<(usize, Vec<OwnedFd>)> {
    let mut space = nix::cmsg_space!([RawFd; 3]);
    let (from, flags) = (from.as_fd().as_raw_fd(), MsgFlags::MSG_CMSG_CLOEXEC);
    retry(|| {
        let mut bytes = [IoSliceMut::new(bytes)];
        let message = socket::recvmsg::<()>(from, &mut bytes, Some(&mut space), flags)?;
        let mut fds = Vec::new();
        for control in message.cmsgs()? {
            if let ControlMessageOwned::ScmRights(received) = control {
                // SAFETY: the kernel has just made these descriptors for this process.
                fds.extend(received.iter().map(|&fd| unsafe { OwnedFd::from_raw_fd(fd) }));
            }
        }
        Ok((message.bytes, fds))
    })
}
