//! A wrapper for a global allocator, kept for programs that still name it.

#![allow(deprecated)]

use std::alloc::{GlobalAlloc, Layout};

/// Passes every call on to `A`.
#[deprecated(note = "the launcher works with any allocator; use `A` itself")]
#[derive(Debug)]
pub struct ExceptInLauncher<A>(pub A);

// SAFETY: `A` serves every call.
unsafe impl<A: GlobalAlloc> GlobalAlloc for ExceptInLauncher<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `A` needs.
        unsafe { self.0.alloc(layout) }
    }

    unsafe fn dealloc(&self, at: *mut u8, layout: Layout) {
        // SAFETY: `at` came from `A`, with this layout.
        unsafe { self.0.dealloc(at, layout) }
    }
}
