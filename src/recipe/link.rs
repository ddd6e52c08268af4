//! The references of one cell: which steps it names, and what for.

use super::reference::Reference;
use crate::model::diagnostic::Span;
use crate::model::tree::Name;

#[derive(Debug)]
pub(crate) struct Link {
    pub role: Role,
    pub reference: Reference,
    pub span: Span,
}

/// The key under which a reference stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Root,
    Input(Name),
    Runtime,
    /// From `[project]`, for a step of a system that it names an emulator for.
    Emulator,
    Revision,
    Of,
}
