//! Makes a step's compilation database fit for an editor, which runs outside the sandbox.
//!
//! A lasting folder in the store holds copies of the step's root and inputs, and the `/build` of a
//! run of its script. The database's paths are moved there, or to the user's own checkout.

mod commands;
mod paths;
mod workspace;

pub(crate) use workspace::make;
