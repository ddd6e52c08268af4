//! The methods whose listings differ, whatever their values. A method is a name with its tags, and
//! may have a row for each of several metrics.

use serde::{Deserialize, Serialize};

use super::RowName;
use super::highlights::{EXAMPLES, TOP};
use crate::model::text::shell_word;
use crate::results::Labels;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Differing {
    pub(crate) count: u64,
    /// Those with the shortest listings, since they are the easiest to read.
    pub(crate) smallest: Vec<Method>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Method {
    #[serde(flatten)]
    pub(crate) row: RowName,
    /// Of the longer of its two listings.
    pub(crate) listing_bytes: u64,
    /// A unified diff of the listings. Only the first few have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) diff: Option<String>,
    /// The command that compiles it alone with the head.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) replay: Option<String>,
}

impl Differing {
    /// `replay` is the start of the command for a method of that partition.
    pub(super) fn add(&mut self, other: &Self, partition: &Labels, replay: Option<&str>) {
        self.count += other.count;
        self.smallest.extend(other.smallest.iter().map(|method| Method {
            row: method.row.placed_in(partition),
            replay: replay.map(|start| command(start, &method.row)),
            ..method.clone()
        }));
        self.smallest.sort_by(|a, b| (a.listing_bytes, &a.row).cmp(&(b.listing_bytes, &b.row)));
        self.smallest.truncate(TOP);
        self.smallest.iter_mut().skip(EXAMPLES).for_each(|method| method.diff = None);
    }
}

fn command(start: &str, RowName { name, tags, .. }: &RowName) -> String {
    let tags = tags.iter().map(|(tag, value)| format!("{tag}={value}"));
    let words = [name.clone()].into_iter().chain(tags).map(|word| shell_word(&word));
    format!("{start} {}", Vec::from_iter(words).join(" "))
}
