//! Making processes: a copy of the launcher, and an init that borrows its parent's memory.

use std::ffi::{c_int, c_void};
use std::num::NonZeroUsize;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use nix::Result;
use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, mprotect};

use crate::syscall::exit_now;

/// Proof that this process is the launcher or a copy of it, which never start a thread.
pub(crate) struct SingleThreaded(());

/// What an init shares with the process that waits for it.
struct Loan<F> {
    main: Option<F>,
    pid: AtomicI32,
    is_returned: AtomicBool,
}

impl SingleThreaded {
    /// Enters new user and mount namespaces. The kernel refuses that to a process with threads.
    pub(crate) fn unshare_user_and_mounts() -> Result<Self> {
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS).map(|()| Self(()))
    }

    /// True in the child.
    pub(crate) fn fork(&self) -> Result<bool> {
        // SAFETY: there is no other thread, so the child inherits no held lock.
        unsafe { nix::unistd::fork() }.map(|side| side.is_child())
    }

    /// Runs `main` as process 1 of a new pid namespace, in this process's memory, and waits until
    /// it has ended. `main` gets its pid as seen from here, and copies of the descriptors.
    ///
    /// If the init is killed, or leaves a thread running, the memory may be in any state, and this
    /// process exits rather than return. No signal may have a handler.
    pub(crate) fn run_init<F: FnOnce(i32) -> Leaves>(
        &self,
        stack: &mut Stack,
        main: F,
    ) -> Result<()> {
        let mut loan = Loan { main: Some(main), pid: 0.into(), is_returned: false.into() };
        let flags = libc::CLONE_VM | libc::CLONE_NEWPID | libc::CLONE_PARENT_SETTID | libc::SIGCHLD;
        let (loan, null) = (&raw mut loan, ptr::null_mut::<c_void>());
        // SAFETY: the child has a stack of its own, and the heap and the thread's variables to
        // itself: until it has ended, this thread only waits, in calls that write neither. They set
        // `errno` when they fail, which the wait does only once there is no child. `CLONE_VFORK`
        // would wait as well, but the kernel counts that as load.
        unsafe {
            let pid = (*loan).pid.as_ptr();
            let pid = libc::clone(enter::<F>, stack.top(), flags, loan.cast(), pid, null, null);
            Errno::result(pid)?;
            libc::syscall(libc::SYS_wait4, pid, null, 0, null);
            if !(*loan).is_returned.load(Ordering::Acquire) {
                exit_now(1);
            }
        }
        Ok(())
    }
}

/// What an init leaves in the memory that it has borrowed.
#[derive(PartialEq)]
pub(crate) enum Leaves {
    Nothing,
    Thread,
}

extern "C" fn enter<F: FnOnce(i32) -> Leaves>(loan: *mut c_void) -> c_int {
    // SAFETY: `run_init` passes its `Loan<F>`, and leaves it alone until this process has ended.
    let loan = unsafe { &mut *loan.cast::<Loan<F>>() };
    let (main, pid) = (loan.main.take(), loan.pid.load(Ordering::Relaxed));
    let left = panic::catch_unwind(AssertUnwindSafe(|| main.map(|main| main(pid))));
    loan.is_returned.store(matches!(left, Ok(Some(Leaves::Nothing))), Ordering::Release);
    exit_now(0)
}

/// A stack for inits. It lasts as long as the process.
pub(crate) struct Stack(NonNull<c_void>);

impl Stack {
    const SIZE: NonZeroUsize = NonZeroUsize::new(1 << 20).unwrap();
    /// Its lowest part, which makes an overflow a crash. No page is larger.
    const GUARD: usize = 64 << 10;

    pub(crate) fn new() -> Result<Self> {
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        let flags = MapFlags::MAP_PRIVATE | MapFlags::MAP_STACK;
        // SAFETY: the mapping is new, and only its own start is protected.
        unsafe {
            let bottom = mmap_anonymous(None, Self::SIZE, access, flags)?;
            mprotect(bottom, Self::GUARD, ProtFlags::PROT_NONE).map(|()| Self(bottom))
        }
    }

    fn top(&mut self) -> *mut c_void {
        self.0.as_ptr().wrapping_byte_add(Self::SIZE.get())
    }
}
