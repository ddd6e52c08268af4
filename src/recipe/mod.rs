//! Recipes: as they are written, with spans, and as they are evaluated for one cell, without.
//!
//! Loading checks the shape of every file. Values are read later, cell by cell, because an
//! expression can give them another meaning in each; `plan` does that for all steps before a run.

mod assemble;
mod axis;
mod cell;
mod conda;
mod confine;
mod definition;
mod diff;
mod evaluate;
mod extends;
mod fields;
mod file;
mod git_include;
mod image;
mod include;
mod keys;
#[cfg(all(test, unix))]
mod keys_page;
mod link;
mod listing;
mod load;
mod matrix;
mod members;
mod project;
mod reference;
mod repositories;
mod schema;
mod scope;
mod spec;
mod step;
mod value;
mod xfail;

pub(crate) use axis::{Axis, AxisValue, AxisValues, Domain, MAX_CELLS, UNKNOWN, too_many_cells};
pub(crate) use cell::{Cell, encode};
pub(crate) use evaluate::Unevaluated;
pub(crate) use git_include::GitInclude;
pub(crate) use link::{Link, Role};
pub(crate) use listing::MAX_LISTING_BYTES;
pub(crate) use project::{IncludedProject, LOCK_FILE, PROJECT_FILE, Project};
pub(crate) use reference::{Pick, Reference};
pub(crate) use schema::json_schema;
pub(crate) use spec::{
    Conda, CondaChannel, DiffSpec, Image, ImagePlace, Kind, Origin, Packages, Repository,
    ScriptSpec, Source, Spec,
};
pub(crate) use step::{Step, StepId};
pub(crate) use value::Value;
pub(crate) use xfail::XfailFile;
