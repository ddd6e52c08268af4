//! The plain data that all of frit speaks of. Nothing here does I/O.

pub(crate) mod derivation;
pub(crate) mod diagnostic;
pub(crate) mod digest;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod fault;
pub(crate) mod glob;
pub(crate) mod id;
pub(crate) mod included;
pub(crate) mod recipe_format;
pub(crate) mod record;
pub(crate) mod root_env;
pub(crate) mod size;
pub(crate) mod system;
pub(crate) mod text;
pub(crate) mod tree;
