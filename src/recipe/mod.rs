//! Recipes: as they are written, with spans, and as they are evaluated for one cell, without.
//!
//! Loading checks the shape of every file. Values are read later, cell by cell, because an
//! expression can give them another meaning in each; `plan` does that for all steps before a run.

mod axis;
mod cell;
mod evaluate;
mod fields;
mod file;
mod keys;
mod link;
mod listing;
mod load;
mod project;
mod reference;
mod schema;
mod scope;
mod spec;
mod step;
mod value;

pub(crate) use axis::{Axis, AxisValue, AxisValues, Domain, UNKNOWN};
pub(crate) use cell::Cell;
pub(crate) use evaluate::{Spec, Unevaluated};
pub(crate) use link::{Link, Role};
pub(crate) use listing::MAX_LISTING_BYTES;
pub(crate) use project::{PROJECT_FILE, Project};
pub(crate) use reference::{Pick, Reference, encode};
pub(crate) use schema::json_schema;
pub(crate) use spec::{DiffSpec, Kind, Origin, Packages, ScriptSpec, Source, Xfail};
pub(crate) use step::{Step, StepId};
pub(crate) use value::Value;

use crate::model::diagnostic::Diagnostic;

/// The most cells that a project may have.
pub(crate) const MAX_CELLS: usize = 1_000_000;

pub(crate) fn too_many_cells() -> Diagnostic {
    Diagnostic::new("this project has more than 1,000,000 cells")
        .help("a step has a cell for each combination of its axes, counted before `exclude`")
}
