//! Channels: builds that one host publishes, and that others use in place of their own recipes.

mod apply;
mod overridden;
mod publish;

pub(crate) use apply::{apply, describe};
pub(crate) use overridden::overridden;
pub(crate) use publish::{build, publication};
