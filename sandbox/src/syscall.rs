//! The system calls that `std`, `rustix` and `nix` have no safe form of.

use std::ffi::{c_int, c_uint};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, io, mem};

use nix::Result;
use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use rustix::mount::{MountAttrFlags, MountPropagationFlags};
use rustix::net::{AddressFamily, SocketType};

/// Proof that this process is the launcher, which never starts a thread.
pub(crate) struct SingleThreaded(());

/// Which side of [`SingleThreaded::fork_init`] this process is.
pub(crate) enum Forked {
    Launcher { pid: i32, pidfd: OwnedFd },
    Init,
}

impl SingleThreaded {
    /// Enters new user and mount namespaces. The kernel refuses that to a process with threads.
    pub(crate) fn unshare_user_and_mounts() -> Result<Self> {
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS).map(|()| Self(()))
    }

    /// Like `fork`, but the child is process 1 of a new pid namespace. `unshare` and then `fork`
    /// would work only once in a process.
    pub(crate) fn fork_init(&self) -> Result<Forked> {
        let flags = (libc::CLONE_NEWPID | libc::CLONE_PIDFD | libc::SIGCHLD) as usize;
        let (mut pidfd, null): (c_int, usize) = (-1, 0);
        // SAFETY: there is no other thread, so the child inherits no held lock. Given no stack, it
        // goes on with a copy of this one. The kernel writes a new descriptor to the parent's `pidfd`.
        unsafe {
            let pid = libc::syscall(libc::SYS_clone, flags, null, &raw mut pidfd, null, null);
            Ok(match Errno::result(pid)? {
                0 => Forked::Init,
                pid => Forked::Launcher { pid: pid as i32, pidfd: OwnedFd::from_raw_fd(pidfd) },
            })
        }
    }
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

/// Ends the process without running exit handlers.
pub(crate) fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Makes every descriptor past standard error close when a program is started.
pub(crate) fn close_others_on_exec() -> io::Result<()> {
    let flags = libc::CLOSE_RANGE_CLOEXEC;
    // SAFETY: this only sets a flag; no descriptor becomes invalid.
    if unsafe { libc::syscall(libc::SYS_close_range, 3, c_uint::MAX, flags) } == 0 {
        return Ok(());
    }
    // Linux 5.10 lacks that flag.
    for entry in fs::read_dir("/proc/self/fd")? {
        if let Ok(fd @ 3..) = entry?.file_name().to_string_lossy().parse::<c_int>() {
            // SAFETY: as above.
            Errno::result(unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) })?;
        }
    }
    Ok(())
}

/// Ignores a signal, or gives it its default action. Does nothing to one that cannot be changed.
pub(crate) fn set_ignored(signal: c_int, ignored: bool) {
    // SAFETY: neither action runs any code.
    unsafe { libc::signal(signal, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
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

pub(crate) fn has_mount_setattr() -> bool {
    // SAFETY: the kernel refuses the size 0 before it reads anything.
    let result = unsafe { libc::syscall(libc::SYS_mount_setattr, -1, 0usize, 0, 0usize, 0usize) };
    Errno::result(result) != Err(Errno::ENOSYS)
}

/// Adds restrictions to a mount, and cuts it off from mounts made on the host.
pub(crate) fn restrict(mount: BorrowedFd, add: MountAttrFlags, recursive: bool) -> Result<()> {
    let change = [add.bits(), 0, MountPropagationFlags::PRIVATE.bits(), 0].map(u64::from);
    mount_setattr(mount, change, recursive)
}

/// Gives a detached mount the id maps of a user namespace.
pub(crate) fn map_ids(mount: BorrowedFd, namespace: BorrowedFd) -> Result<()> {
    let set = MountAttrFlags::MOUNT_ATTR_IDMAP.bits().into();
    mount_setattr(mount, [set, 0, 0, namespace.as_raw_fd() as u64], false)
}

/// `change` is a `struct mount_attr`: `attr_set`, `attr_clr`, `propagation`, `userns_fd`.
fn mount_setattr(mount: BorrowedFd, change: [u64; 4], recursive: bool) -> Result<()> {
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let (fd, size) = (mount.as_raw_fd(), size_of_val(&change));
    // SAFETY: the path ends in a NUL, and `change` is `size` bytes long.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, change.as_ptr(), size)
    };
    Errno::result(result).map(drop)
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

/// Gives `lo` one more address.
pub(crate) fn add_loopback_ipv4(address: Ipv4Addr) -> Result<()> {
    let socket = datagram_socket(AddressFamily::INET)?;
    // SAFETY: all zeroes are a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    // Under the interface's own name, the address would replace the first.
    request.ifr_name[..4].copy_from_slice(&b"lo:1".map(|byte| byte as _));
    let mut port_and_address = [0; 14];
    port_and_address[2..6].copy_from_slice(&address.octets().map(|byte| byte as _));
    request.ifr_ifru.ifru_addr =
        libc::sockaddr { sa_family: libc::AF_INET as _, sa_data: port_and_address };
    let fd = socket.as_raw_fd();
    // SAFETY: SIOCSIFADDR reads one `ifreq`.
    Errno::result(unsafe { libc::ioctl(fd, libc::SIOCSIFADDR as _, &raw const request) }).map(drop)
}

/// Gives `lo`, which is interface 1 of every namespace, one more address.
pub(crate) fn add_loopback_ipv6(address: Ipv6Addr) -> Result<()> {
    let socket = datagram_socket(AddressFamily::INET6)?;
    let address = libc::in6_addr { s6_addr: address.octets() };
    let request = libc::in6_ifreq { ifr6_addr: address, ifr6_prefixlen: 128, ifr6_ifindex: 1 };
    let fd = socket.as_raw_fd();
    // SAFETY: on an IPv6 socket, SIOCSIFADDR reads one `in6_ifreq`.
    Errno::result(unsafe { libc::ioctl(fd, libc::SIOCSIFADDR as _, &raw const request) }).map(drop)
}

fn datagram_socket(family: AddressFamily) -> Result<OwnedFd> {
    rustix::net::socket(family, SocketType::DGRAM, None)
        .map_err(|errno| Errno::from_raw(errno.raw_os_error()))
}

/// Leaves this process without a controlling terminal, and in its session.
pub(crate) fn give_up_terminal(terminal: OwnedFd) -> Result<()> {
    // SAFETY: the request takes no argument.
    Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY) }).map(drop)
}

/// Makes the program lead a new session, which its standard input controls.
pub(crate) fn take_terminal_on_exec(command: &mut Command) {
    let take = || {
        rustix::process::setsid()?;
        Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
    };
    // SAFETY: the closure makes two async-signal-safe calls.
    unsafe { command.pre_exec(take) };
}
