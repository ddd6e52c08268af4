//! What a reviewer asks of a diff first: does anything differ, and was everything compared?

use super::{Summary, Total, Totals};
use crate::results::Number;

/// The sentences that open the part about `head`. Only a detailed comparison has them.
pub(crate) fn headline(summary: &Summary, head: &str) -> Vec<String> {
    let (Some(differing), Some(totals)) =
        (summary.differing_by_head.get(head), summary.totals_by_head.get(head))
    else {
        return Vec::new();
    };
    let details =
        || totals.iter().filter_map(|(metric, total)| Some((metric, total, total.details?)));
    let listed = details().map(|(.., it)| it.listed).max().unwrap_or(0).max(differing.count);
    let mut lines = Vec::from_iter(match (differing.count, listed) {
        (_, 0) => None,
        (0, listed) => Some(format!("Zero diffs: all {} listings are the same.", count(listed))),
        (differing, listed) => {
            Some(format!("Diffs: {} of {} listings differ.", count(differing), count(listed)))
        }
    });

    let missed = Missed::of(totals.values());
    let each =
        summary.partitions_of(head).map(|(axes, totals)| (axes, Missed::in_partition(totals)));
    let worst = each
        .filter(|(axes, _)| !axes.is_empty())
        .max_by(|a, b| a.1.share().total_cmp(&b.1.share()));
    let worst = worst.filter(|(_, it)| it.share() > missed.share());
    let worst =
        worst.map(|(axes, it)| format!("; in {axes}, {}", share(it.share()))).unwrap_or_default();
    lines.push(format!("Missed: the head lacks {missed}{worst}."));

    for (metric, total, details) in details() {
        let sides = [
            ("base", total.only_base, details.only_base_sum),
            ("head", total.only_head, details.only_head_sum),
        ];
        for (side, rows, sum) in sides.into_iter().filter(|(_, rows, _)| *rows > 0) {
            let unit = total.scale.unit.as_ref().map(|unit| format!(" {unit}")).unwrap_or_default();
            lines.push(format!(
                "Only in the {side}, and in no total: {} of {metric}, with {sum}{unit}.",
                rows_of(rows)
            ));
        }
        let without = total.compared() - details.ratios;
        if total.geomean.is_some() && without > 0 {
            lines.push(format!(
                "The geometric mean of {metric} leaves out {} with a value of 0 or less.",
                rows_of(without)
            ));
        }
    }
    lines
}

/// How many of the base's rows the head lacks.
#[derive(Clone, Copy)]
pub(super) struct Missed {
    rows: u64,
    of: u64,
}

impl Missed {
    pub(super) fn of<'a>(totals: impl Iterator<Item = &'a Total>) -> Self {
        totals.fold(Self { rows: 0, of: 0 }, |sum, total| Self {
            rows: sum.rows + total.only_base,
            of: sum.of + total.only_base + total.compared(),
        })
    }

    pub(super) fn in_partition(totals: &Totals) -> Self {
        Self::of(totals.values())
    }

    pub(super) fn share(self) -> f64 {
        self.rows as f64 / self.of.max(1) as f64
    }
}

impl std::fmt::Display for Missed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} of the base's {} ({})",
            count(self.rows),
            rows_of(self.of),
            share(self.share())
        )
    }
}

fn share(fraction: f64) -> String {
    percent(fraction).trim_start_matches('+').to_owned()
}

fn count(count: u64) -> Number {
    Number::Integer(count.into())
}

fn rows_of(rows: u64) -> String {
    format!("{} {}", count(rows), if rows == 1 { "row" } else { "rows" })
}

/// A fraction in percent, with as many digits as it takes to show that it is not zero.
pub(crate) fn percent(fraction: f64) -> String {
    match fraction * 100.0 {
        0.0 => "0%".to_owned(),
        percent if percent.is_infinite() => if percent > 0.0 { "+∞%" } else { "-∞%" }.to_owned(),
        percent => {
            let digits = (1.0 - percent.abs().log10().floor()).clamp(2.0, 8.0) as usize;
            format!("{percent:+.digits$}%")
        }
    }
}
