//! The process's one tokio runtime, and its one rayon pool.

use std::io;
use std::sync::LazyLock;

use tokio::runtime::Runtime;

/// For any thread that walks a tree by recursion: trees may be 512 levels deep.
pub(crate) const STACK_SIZE: usize = 16 << 20;

/// Network clients, timers and signals run on this. Blocking threads wait with `block_on`.
pub(crate) fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_stack_size(STACK_SIZE)
            .enable_all()
            .build();
        runtime.expect("the system refused the threads of the runtime")
    });
    &RUNTIME
}

/// Sets up rayon's global pool. It must come before any parallel iterator runs.
pub(crate) fn start_threads() -> io::Result<()> {
    rayon::ThreadPoolBuilder::new().stack_size(STACK_SIZE).build_global().map_err(io::Error::other)
}
