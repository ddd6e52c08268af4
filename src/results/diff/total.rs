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
    #[serde(flatten)]
    pub(crate) details: Option<Details>,
    /// For benchmarks, whose counts above go by verdict, and for a metric that `aggregate` names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) geomean: Option<Estimate>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) tags: TagTotals,
}

/// What only a detailed comparison finds out. Benchmarks have none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Details {
    /// The rows that both sides have, and that at least one gives a listing.
    pub(crate) listed: u64,
    /// Those of them whose listings are not known to be the same.
    pub(crate) differing: u64,
    pub(crate) only_base_sum: Number,
    pub(crate) only_head_sum: Number,
    /// The rows that have a ratio: their values are equal, or both positive.
    pub(crate) ratios: u64,
    /// The sum of the natural logarithms of those ratios.
    pub(crate) log_ratio_sum: Number,
}

impl Details {
    fn add(&mut self, other: &Self) {
        self.listed += other.listed;
        self.differing += other.differing;
        self.only_base_sum = self.only_base_sum + other.only_base_sum;
        self.only_head_sum = self.only_head_sum + other.only_head_sum;
        self.ratios += other.ratios;
        self.log_ratio_sum = self.log_ratio_sum + other.log_ratio_sum;
    }
}

impl Total {
    pub(crate) fn is_of_benchmarks(&self) -> bool {
        self.geomean.is_some() && self.details.is_none()
    }

    /// Head over base, less one: of the geometric mean if there is one, and else of the sums.
    pub(crate) fn change(&self) -> Option<f64> {
        match self.geomean {
            Some(mean) => mean.ratio.map(|ratio| ratio - 1.0),
            None => Some(self.base.change_to(self.head)),
        }
    }

    /// Makes this total, and those of its tags, the geometric mean of their rows' ratios.
    pub(super) fn take_geometric_mean(&mut self) {
        let Some(Details { ratios, log_ratio_sum, .. }) = self.details else { return };
        let ratio = (ratios > 0).then(|| (log_ratio_sum.to_f64() / ratios as f64).exp());
        let verdict = match ratio {
            Some(ratio) => Conclusion::of(ratio - 1.0, 0.0, self.scale.better),
            None => Conclusion::NotEnoughData,
        };
        self.geomean =
            Some(Estimate { ratio, interval: None, p: None, verdict, rounds: 0, outliers: 0 });
        self.tags.values_mut().flat_map(BTreeMap::values_mut).for_each(Self::take_geometric_mean);
    }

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
        if let Some(details) = &other.details {
            self.details.get_or_insert_default().add(details);
        }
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
    details: Details,
    only_base: Sum,
    only_head: Sum,
    log_ratios: Sum,
}

impl Tally {
    pub(super) fn count(&mut self, base: Number, head: Number, conclusion: Conclusion) {
        self.base.add(base);
        self.head.add(head);
        let (from, to) = (base.to_f64(), head.to_f64());
        if base == head || from > 0.0 && to > 0.0 {
            self.details.ratios += 1;
            if base != head {
                self.log_ratios.add(Number::Float(to.ln() - from.ln()));
            }
        }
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

    pub(super) fn count_only_base(&mut self, value: Number) {
        self.counts.only_base += 1;
        self.only_base.add(value);
    }

    pub(super) fn count_only_head(&mut self, value: Number) {
        self.counts.only_head += 1;
        self.only_head.add(value);
    }

    pub(super) fn count_listed(&mut self, differs: bool) {
        self.details.listed += 1;
        self.details.differing += u64::from(differs);
    }

    pub(super) fn finish(self, scale: &Scale, is_detailed: bool) -> Total {
        Total {
            details: is_detailed.then(|| Details {
                only_base_sum: self.only_base.finish(),
                only_head_sum: self.only_head.finish(),
                log_ratio_sum: self.log_ratios.finish(),
                ..self.details
            }),
            base: self.base.finish(),
            head: self.head.finish(),
            improved_by: self.improved_by.finish(),
            regressed_by: self.regressed_by.finish(),
            scale: scale.clone(),
            ..self.counts
        }
    }
}
