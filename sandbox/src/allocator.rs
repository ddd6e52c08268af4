//! Keeps the program's choice of allocator out of the launcher.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CStr, c_char};
use std::sync::LazyLock;

use crate::launcher;

/// Uses `A`, except in the launcher, which uses the system's allocator.
///
/// Each init is a fork of the launcher, and copies every page that it writes to. An allocator such
/// as mimalloc keeps a page for each size of block, which costs a step some 30 more page faults.
#[derive(Debug)]
pub struct ExceptInLauncher<A>(pub A);

/// Read before `main`, so it must not allocate.
static IS_LAUNCHER: LazyLock<bool> = LazyLock::new(|| {
    unsafe extern "C" {
        static program_invocation_name: *const c_char;
    }
    // SAFETY: the C library sets this to `argv[0]` or null before any of our code runs.
    unsafe {
        !program_invocation_name.is_null()
            && CStr::from_ptr(program_invocation_name).to_bytes() == launcher::NAME.as_bytes()
    }
});

// SAFETY: every call of a process goes to the same allocator, with the caller's own promises.
unsafe impl<A: GlobalAlloc> GlobalAlloc for ExceptInLauncher<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        unsafe { if *IS_LAUNCHER { System.alloc(layout) } else { self.0.alloc(layout) } }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        unsafe {
            if *IS_LAUNCHER { System.alloc_zeroed(layout) } else { self.0.alloc_zeroed(layout) }
        }
    }

    unsafe fn dealloc(&self, at: *mut u8, layout: Layout) {
        // SAFETY: see above.
        unsafe {
            if *IS_LAUNCHER { System.dealloc(at, layout) } else { self.0.dealloc(at, layout) }
        }
    }

    unsafe fn realloc(&self, at: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: see above.
        unsafe {
            if *IS_LAUNCHER {
                System.realloc(at, layout, size)
            } else {
                self.0.realloc(at, layout, size)
            }
        }
    }
}
