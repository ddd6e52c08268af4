//! The `frit` program.

use mimalloc::MiMalloc;

// A run with nothing to do is mostly small allocations, and the page faults behind them.
#[cfg(unix)]
#[global_allocator]
static ALLOCATOR: frit_sandbox::ExceptInLauncher<MiMalloc> =
    frit_sandbox::ExceptInLauncher(MiMalloc);

#[cfg(windows)]
#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

#[cfg(unix)]
fn main() -> std::process::ExitCode {
    frit_sandbox::enter_if_launcher();
    frit_sandbox::use_built_in_name_services();
    frit::main()
}

/// The first thread's stack is too small there for a deep tree.
#[cfg(windows)]
fn main() -> std::io::Result<std::process::ExitCode> {
    let thread = std::thread::Builder::new().stack_size(16 << 20).spawn(frit::main)?;
    Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}
