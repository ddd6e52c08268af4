//! The few rows of a metric that a summary names. The best of all partitions are among the best of
//! each, so a partition keeps no more than a summary shows.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::results::{Labels, Number};

pub(super) const TOP: usize = 20;
pub(super) const EXAMPLES: usize = 3;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Highlights {
    pub(crate) improvements: Ranking,
    pub(crate) regressions: Ranking,
    /// The first by name; a total has the count.
    pub(crate) only_base: Vec<RowName>,
    pub(crate) only_head: Vec<RowName>,
}

/// Changes in one direction, largest first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ranking {
    pub(crate) by_amount: Vec<Change>,
    pub(crate) by_percent: Vec<Change>,
    /// The largest whose listings differ, each with its `diff`.
    pub(crate) examples: Vec<Change>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RowName {
    pub(crate) name: String,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub(crate) tags: Labels,
    /// The axes that tell a group's partitions apart. Empty until partitions merge.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub(crate) partition: Labels,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Change {
    #[serde(flatten)]
    pub(crate) row: RowName,
    pub(crate) base: Number,
    pub(crate) head: Number,
    /// A unified diff of the listings, without a header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) diff: Option<String>,
}

/// Orders pairs of base and head, the largest change first.
pub(super) type Comparator = fn([Number; 2], [Number; 2]) -> Ordering;

pub(super) fn by_amount(a: [Number; 2], b: [Number; 2]) -> Ordering {
    (b[1] - b[0]).abs().total_cmp((a[1] - a[0]).abs())
}

pub(super) fn by_percent(a: [Number; 2], b: [Number; 2]) -> Ordering {
    b[0].change_to(b[1]).abs().total_cmp(&a[0].change_to(a[1]).abs())
}

/// Sorts the first `count` of `items` into place, in linear time, and returns them.
pub(super) fn first<T>(items: &mut [T], count: usize, order: impl Fn(&T, &T) -> Ordering) -> &[T] {
    let count = count.min(items.len());
    if count < items.len() {
        items.select_nth_unstable_by(count, &order);
    }
    items[..count].sort_unstable_by(order);
    &items[..count]
}

impl Highlights {
    pub(super) fn add(&mut self, other: &Highlights, partition: &Labels) {
        self.improvements.add(&other.improvements, partition);
        self.regressions.add(&other.regressions, partition);
        for (ours, theirs) in
            [(&mut self.only_base, &other.only_base), (&mut self.only_head, &other.only_head)]
        {
            ours.extend(theirs.iter().map(|row| row.placed_in(partition)));
            ours.sort();
            ours.truncate(TOP);
        }
    }
}

impl Ranking {
    fn add(&mut self, other: &Ranking, partition: &Labels) {
        let lists = [
            (&mut self.by_amount, &other.by_amount, by_amount as Comparator, TOP),
            (&mut self.by_percent, &other.by_percent, by_percent, TOP),
            (&mut self.examples, &other.examples, by_amount, EXAMPLES),
        ];
        for (ours, theirs, order, count) in lists {
            let placed =
                |change: &Change| Change { row: change.row.placed_in(partition), ..change.clone() };
            ours.extend(theirs.iter().map(placed));
            ours.sort_by(|a, b| {
                order([a.base, a.head], [b.base, b.head]).then_with(|| a.row.cmp(&b.row))
            });
            ours.truncate(count);
        }
    }
}

impl RowName {
    pub(super) fn new(name: &str, tags: &Labels) -> Self {
        Self { name: name.to_owned(), tags: tags.clone(), partition: Labels::default() }
    }

    pub(super) fn placed_in(&self, partition: &Labels) -> Self {
        Self { partition: partition.clone(), ..self.clone() }
    }
}
