//! frit.exe as its users run it. The steps' shell is the `python` on `PATH`, as a profile of the host.

#![cfg(windows)]

mod harness;
mod sharing;
mod steps;
mod trees;
