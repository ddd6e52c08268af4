//! Base against head: each partition is compared alone, and the comparisons merge into a summary.

mod compare;
mod differing;
mod document;
mod gate;
mod headline;
mod highlights;
mod layout;
mod listing;
mod merge;
mod rounds;
mod samples;
#[cfg(test)]
mod simulation;
mod summary;
#[cfg(test)]
pub(super) mod tests;
mod total;

pub(crate) use compare::{Listings, Partition, Side, compare};
pub(crate) use differing::Differing;
pub(crate) use document::Table;
pub(crate) use gate::Gates;
pub(crate) use headline::{headline, percent};
pub(crate) use highlights::{Change, Highlights, Ranking, RowName};
pub(crate) use layout::quantity;
pub(crate) use merge::{Compared, merge};
pub(crate) use rounds::compare_rounds;
pub(crate) use samples::{Samples, describe_rounds, samples};
pub(crate) use summary::{Benchmark, Comparison, Failure, Subject, Summary, Totals};
pub(crate) use total::Total;
