//! Sums and counts over the rows of one metric.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::results::number::Sum;
use crate::results::{Conclusion, Estimate, Number, Scale};

/// Totals for each tag, and in it for each value.
pub(crate) type TagTotals = BTreeMap<String, BTreeMap<String, Total>>;

/// `base` and `head` add up only rows that both sides have.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Total {
    pub(crate) base: Number,
    pub(crate) head: Number,
    pub(crate) improved: u64,
    pub(crate) regressed: u64,
    pub(crate) same: u64,
    pub(crate) only_base: u64,
    pub(crate) only_head: u64,
    /// The sizes of the improvements, added up; never negative.
    pub(crate) improved_by: Number,
    pub(crate) regressed_by: Number,
    #[serde(flatten)]
    pub(crate) scale: Scale,
    /// Only for benchmarks, whose counts above go by verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) geomean: Option<Estimate>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) tags: TagTotals,
}

impl Total {
    /// Adds the rows of `other`, whose scale is known to agree.
    pub(super) fn add(&mut self, other: &Total) {
        self.base = self.base + other.base;
        self.head = self.head + other.head;
        self.improved += other.improved;
        self.regressed += other.regressed;
        self.same += other.same;
        self.only_base += other.only_base;
        self.only_head += other.only_head;
        self.improved_by = self.improved_by + other.improved_by;
        self.regressed_by = self.regressed_by + other.regressed_by;
        self.scale.better = other.scale.better;
        if self.scale.unit.is_none() {
            self.scale.unit.clone_from(&other.scale.unit);
        }
        for (tag, values) in &other.tags {
            for (value, total) in values {
                self.of_tag(tag, value).add(total);
            }
        }
    }

    pub(super) fn of_tag(&mut self, tag: &str, value: &str) -> &mut Total {
        self.tags.entry(tag.to_owned()).or_default().entry(value.to_owned()).or_default()
    }

    /// The rows that both sides have; for benchmarks, those with a verdict.
    pub(crate) fn compared(&self) -> u64 {
        self.improved + self.regressed + self.same
    }
}

/// Collects the rows of a [`Total`], so that its sums do not depend on their order.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) counts: Total,
    base: Sum,
    head: Sum,
    improved_by: Sum,
    regressed_by: Sum,
}

impl Tally {
    pub(super) fn count(&mut self, base: Number, head: Number, conclusion: Conclusion) {
        self.base.add(base);
        self.head.add(head);
        match conclusion {
            Conclusion::Improved => {
                self.counts.improved += 1;
                self.improved_by.add((head - base).abs());
            }
            Conclusion::Regressed => {
                self.counts.regressed += 1;
                self.regressed_by.add((head - base).abs());
            }
            Conclusion::Same => self.counts.same += 1,
            Conclusion::NotEnoughData => {}
        }
    }

    pub(super) fn finish(self, scale: &Scale) -> Total {
        Total {
            base: self.base.finish(),
            head: self.head.finish(),
            improved_by: self.improved_by.finish(),
            regressed_by: self.regressed_by.finish(),
            scale: scale.clone(),
            ..self.counts
        }
    }
}
