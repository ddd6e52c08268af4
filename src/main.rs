//! The `frit` program.

use frit_sandbox::ExceptInLauncher;
use mimalloc::MiMalloc;

// A run with nothing to do is mostly small allocations, and the page faults behind them.
#[global_allocator]
static ALLOCATOR: ExceptInLauncher<MiMalloc> = ExceptInLauncher(MiMalloc);

fn main() -> std::process::ExitCode {
    frit_sandbox::enter_if_launcher();
    frit_sandbox::use_built_in_name_services();
    frit::main()
}
