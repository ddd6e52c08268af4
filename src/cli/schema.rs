//! `frit schema`.

use super::{Result, output};
use crate::recipe::json_schema;

pub(super) fn run() -> Result {
    Ok(output::print(&format!("{:#}\n", json_schema()))?)
}
