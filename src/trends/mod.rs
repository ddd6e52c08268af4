//! What the history says over time, for the terminal, JSON and the page alike.
//!
//! | file | job |
//! |---|---|
//! | `lines` | a bench's or a diff's values by commit, with their geometric means |
//! | `shifts` | where such a line has moved for good |
//! | `marks` | a test cell's results, one for each commit |
//! | `cases` | since when each case has failed in each cell |

mod cases;
mod lines;
mod marks;
mod shifts;

pub(crate) use cases::{CaseState, CaseTable, case_tables};
pub(crate) use lines::{Benchmark, Line, Point, Trend, trends};
pub(crate) use marks::{Mark, MarksByCell, marks_by_cell};
