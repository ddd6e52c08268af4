//! All that differs between operating systems, apart from running a script, which is in `exec`.

mod host;
pub(crate) mod signals;
mod stamp;

pub(crate) use host::{
    allow_many_files, allowed_processors, host_cores, host_cpu, host_memory, host_name, now,
};
pub(crate) use stamp::Stamp;
