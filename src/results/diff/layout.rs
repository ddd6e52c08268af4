//! Lays a summary out for people: whole, for a pull request comment, and for a terminal.

use super::document::{Block, Table};
use super::headline::{headline, percent};
use super::highlights::{EXAMPLES, TOP};
use super::{
    Benchmark, Change, Comparison, Differing, Highlights, Ranking, RowName, Summary, Total, Totals,
};
use crate::results::stats::FEWEST_ROUNDS;
use crate::results::text::shorten;
use crate::results::{Conclusion, Estimate, Number};

/// GitHub refuses comments over 65,536 characters; this leaves a bot room for its own lines.
const COMMENT_BYTES: usize = 64_000;
/// A tag with more values than this is more of a name, and gets no rows or tables of its own.
const MOST_TAG_VALUES: usize = 12;

/// `summary.json` has more of the smallest methods, and commands of any length.
const MOST_SMALLEST: usize = 5;
const COMMAND_BYTES: usize = 2000;

const NAME_TITLES: &[&str] = &["name", "tags", "partition"];
const CHANGE_TITLES: &[&str] = &["base", "head", "change", "%"];

/// How much a page shows.
#[derive(Clone, Copy)]
struct Detail {
    failures: usize,
    /// Whether there is a row for each partition, and for each unchanged benchmark.
    every_row: bool,
    /// Whether to rank by percent too, and to split the partitions' table by tag.
    every_table: bool,
    top: usize,
    examples: usize,
}

const WHOLE: Detail = Detail {
    failures: usize::MAX,
    every_row: true,
    every_table: true,
    top: TOP,
    examples: EXAMPLES,
};
const TERMINAL: Detail = Detail { every_table: false, top: 5, examples: 0, ..WHOLE };
/// A comment is the first of these that fits.
const COMMENTS: [Detail; 4] = [
    Detail { top: 10, examples: 1, ..WHOLE },
    Detail { top: 10, examples: 0, ..WHOLE },
    Detail { failures: 100, ..TERMINAL },
    Detail { failures: 20, every_row: false, top: 0, ..TERMINAL },
];

impl Summary {
    pub(crate) fn to_markdown(&self) -> String {
        self.blocks(WHOLE).iter().map(Block::to_markdown).collect()
    }

    pub(crate) fn to_terminal(&self) -> String {
        self.blocks(TERMINAL).iter().map(Block::to_terminal).collect()
    }

    /// Markdown that fits a pull request comment, however large the summary is.
    pub(crate) fn to_comment(&self) -> String {
        let mut comment = String::new();
        for detail in COMMENTS {
            comment.clear();
            let fits = self.blocks(detail).iter().map(Block::to_markdown).all(|block| {
                let fits = comment.len() + block.len() <= COMMENT_BYTES;
                comment.extend(fits.then_some(block));
                fits
            });
            if fits {
                return comment;
            }
        }
        comment + "The rest does not fit a comment; see `summary.md`.\n"
    }

    fn blocks(&self, detail: Detail) -> Vec<Block> {
        let subject = &self.subject;
        let title =
            format!("{}: {} against {}", subject.axis, subject.heads.join(", "), subject.base);
        let mut blocks = vec![Block::Heading(1, title)];
        blocks.extend(self.failures(detail));
        blocks.extend(subject.notes.iter().cloned().map(Block::Text));
        for head in &subject.heads {
            let Some(totals) = self.totals_by_head.get(head) else { continue };
            if subject.heads.len() > 1 {
                blocks.push(Block::Heading(2, format!("{head} against {}", subject.base)));
            }
            blocks.extend(headline(self, head).into_iter().map(Block::Text));
            blocks.extend(overview(totals));
            blocks.extend(
                self.differing_by_head.get(head).into_iter().flat_map(|it| smallest(it, detail)),
            );
            let comparisons: Vec<_> = self.comparisons_of(head).collect();
            for comparison in &comparisons {
                if !comparison.group.is_empty() {
                    let level = if subject.heads.len() > 1 { 3 } else { 2 };
                    blocks.push(Block::Heading(level, comparison.group.to_string()));
                }
                if comparisons.len() > 1 {
                    blocks.extend(overview(&comparison.totals));
                }
                blocks.extend(comparison.blocks(detail));
            }
        }
        blocks
    }

    fn failures(&self, detail: Detail) -> Vec<Block> {
        let warnings = self.failed.iter().take(detail.failures).map(|failure| {
            let mut place = failure.partition.to_string();
            if place.is_empty() || self.subject.heads.len() > 1 {
                place = format!("{place} ({})", failure.head).trim_start().to_owned();
            }
            Block::Warning(format!("FAILED {place}: {}", shorten(&failure.reason, 500)))
        });
        let mut blocks: Vec<Block> = warnings.collect();
        if !blocks.is_empty() {
            let count = self.failed.len();
            let partitions = if count == 1 { "partition" } else { "partitions" };
            blocks
                .push(Block::Text(format!("This summary leaves out {count} failed {partitions}.")));
        }
        blocks
    }
}

/// A table of the metrics with their tags, and one of the benchmarks' geometric means.
fn overview(totals: &Totals) -> Vec<Block> {
    let (mut sums, mut means) = (Vec::new(), Vec::new());
    for (metric, total) in totals {
        if let Some(mean) = &total.geomean {
            let counts =
                [total.improved, total.regressed, total.same].map(|count| count.to_string());
            means.push([&[metric.clone()][..], &estimate_cells(mean), &counts].concat());
            means.extend(tag_totals(total).filter_map(|(tag, value, total)| {
                let counts = [total.improved, total.regressed, total.same].map(|it| it.to_string());
                Some(
                    [&[format!("· {tag}={value}")][..], &estimate_cells(&total.geomean?), &counts]
                        .concat(),
                )
            }));
            continue;
        }
        sums.push(total_row(with_unit(metric, total), total));
        for (tag, value, total) in tag_totals(total) {
            sums.push(total_row(format!("· {tag}={value}"), total));
        }
    }
    let mut blocks = Vec::new();
    if !sums.is_empty() {
        blocks.push(totals_table("metric", sums));
    }
    if !means.is_empty() {
        let table = Table::new(means).left(&["metric"]).right(&["geometric mean", "interval"]);
        let table = table.left(&["verdict"]).right(&["improved", "regressed", "no change"]);
        blocks.push(Block::Table(table));
    }
    if blocks.is_empty() {
        blocks.push(Block::Text("Neither side has any rows.".to_owned()));
    }
    blocks
}

impl Comparison {
    fn blocks(&self, detail: Detail) -> Vec<Block> {
        let mut blocks = Vec::new();
        for (metric, total) in &self.totals {
            if total.is_of_benchmarks() {
                blocks.extend(self.benchmark_table(metric, total, detail));
            } else if detail.every_row && self.partitions.len() > 1 {
                let title = format!("{metric} by partition");
                blocks.push(self.partition_table(title, |it| it.get(metric)));
                for (tag, value, _) in tag_totals(total).filter(|_| detail.every_table) {
                    let title = format!("{metric} by partition, {tag}={value}");
                    let table =
                        self.partition_table(title, |it| it.get(metric)?.tags.get(tag)?.get(value));
                    blocks.push(table);
                }
            }
            if let Some(highlights) = self.highlights.get(metric).filter(|_| detail.top > 0) {
                blocks.extend(highlight_blocks(metric, total, highlights, detail));
            }
        }
        blocks
    }

    fn partition_table(&self, title: String, pick: impl Fn(&Totals) -> Option<&Total>) -> Block {
        let rows = (self.partitions.iter())
            .filter_map(|it| Some(total_row(it.partition.values(), pick(&it.totals)?)));
        Block::Folded(title, vec![totals_table("partition", rows.collect())])
    }

    fn benchmark_table(&self, metric: &str, total: &Total, detail: Detail) -> Vec<Block> {
        let of_metric = || self.benchmarks.iter().filter(|benchmark| benchmark.metric == metric);
        let is_shown =
            |it: &&Benchmark| detail.every_row || it.estimate.verdict != Conclusion::Same;
        let mut shown: Vec<_> = of_metric().filter(is_shown).collect();
        if shown.is_empty() {
            return Vec::new();
        }
        let ratio = |it: &Benchmark| it.estimate.ratio.unwrap_or(1.0);
        shown.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
        let row = |it: &Benchmark| {
            let rounds = match (it.estimate.rounds, it.estimate.outliers) {
                (kept, 0) => kept.to_string(),
                (kept, outliers) => format!("{kept} of {}", kept + outliers),
            };
            let values =
                [it.base, it.head].map(|value| quantity(value, total.scale.unit.as_deref()));
            [&name_cells(&it.row)[..], &values, &estimate_cells(&it.estimate), &[rounds]].concat()
        };
        let table =
            Table::new(shown.into_iter().map(row)).left(&["benchmark", "tags", "partition"]);
        let table = table
            .right(&["base", "head", "ratio", "interval"])
            .left(&["verdict"])
            .right(&["rounds"]);
        let mut caption =
            format!("{metric}: ratios are head over base; intervals hold together at 99%.");
        if of_metric().any(|benchmark| benchmark.estimate.verdict == Conclusion::NotEnoughData) {
            caption += &format!(
                " A verdict needs {FEWEST_ROUNDS} rounds with positive values on both sides."
            );
        }
        vec![Block::Text(caption), Block::Table(table)]
    }
}

/// The smallest methods that differ, each with its command, and the first with their diffs.
fn smallest(differing: &Differing, detail: Detail) -> Vec<Block> {
    let methods = differing.smallest.iter().take(detail.top.min(MOST_SMALLEST)).enumerate();
    let blocks = methods.map(|(index, method)| {
        let names =
            Vec::from_iter(name_cells(&method.row).into_iter().filter(|cell| !cell.is_empty()));
        let diff = method.diff.clone().filter(|_| index < detail.examples).map(Block::Diff);
        let replay =
            method.replay.clone().filter(|it| it.len() <= COMMAND_BYTES).map(Block::Command);
        Block::Folded(
            format!("differs: {}", names.join(", ")),
            replay.into_iter().chain(diff).collect(),
        )
    });
    let blocks = Vec::from_iter(blocks);
    let caption = blocks.first().map(|_| Block::Text("The smallest methods that differ:".into()));
    caption.into_iter().chain(blocks).collect()
}

fn highlight_blocks(
    metric: &str,
    total: &Total,
    highlights: &Highlights,
    detail: Detail,
) -> Vec<Block> {
    let mut blocks = Vec::new();
    for (kind, ranking) in
        [("regressions", &highlights.regressions), ("improvements", &highlights.improvements)]
    {
        blocks.extend(ranking_blocks(&format!("{metric}: largest {kind}"), ranking, detail));
    }
    let one_sided = [
        ("base", total.only_base, &highlights.only_base),
        ("head", total.only_head, &highlights.only_head),
    ];
    for (side, count, names) in one_sided.into_iter().filter(|(_, count, _)| *count > 0) {
        let names = &names[..names.len().min(detail.top)];
        let shown = (names.len() as u64 != count).then(|| format!(", first {}", names.len()));
        let shown = shown.unwrap_or_default();
        let title = format!("{metric}: only in the {side}, and not in the totals ({count}{shown})");
        let table = Table::new(names.iter().map(|row| name_cells(row).to_vec())).left(NAME_TITLES);
        blocks.push(Block::Folded(title, vec![Block::Table(table)]));
    }
    blocks
}

fn ranking_blocks(title: &str, ranking: &Ranking, detail: Detail) -> Vec<Block> {
    let table = |title: String, changes: &[Change]| {
        let row =
            |it: &Change| [&change_cells(it.base, it.head)[..], &name_cells(&it.row)].concat();
        let table = Table::new(changes.iter().take(detail.top).map(row)).right(CHANGE_TITLES);
        Block::Folded(title, vec![Block::Table(table.left(NAME_TITLES))])
    };
    let mut blocks = Vec::new();
    if !ranking.by_amount.is_empty() {
        blocks.push(table(title.to_owned(), &ranking.by_amount));
    }
    if detail.every_table && ranking.by_percent != ranking.by_amount {
        blocks.push(table(format!("{title}, by percent"), &ranking.by_percent));
    }
    for example in ranking.examples.iter().take(detail.examples) {
        let [_, _, change, percent] = change_cells(example.base, example.head);
        let names: Vec<_> =
            name_cells(&example.row).into_iter().filter(|cell| !cell.is_empty()).collect();
        let title = format!("example, {change} ({percent}): {}", names.join(", "));
        blocks.push(Block::Folded(title, example.diff.iter().cloned().map(Block::Diff).collect()));
    }
    blocks
}

fn tag_totals(total: &Total) -> impl Iterator<Item = (&str, &str, &Total)> {
    let few_valued = total.tags.iter().filter(|(_, values)| values.len() <= MOST_TAG_VALUES);
    few_valued.flat_map(|(tag, values)| {
        values.iter().map(move |(value, total)| (tag.as_str(), value.as_str(), total))
    })
}

fn totals_table(first_column: &'static str, rows: Vec<Vec<String>>) -> Block {
    let counts = ["improved", "regressed", "same", "only base", "only head"];
    Block::Table(Table::new(rows).left(&[first_column]).right(CHANGE_TITLES).right(&counts))
}

fn total_row(label: String, total: &Total) -> Vec<String> {
    let count = |count: u64| Number::Integer(count.into()).to_string();
    let changed = |rows: u64, by: Number| {
        if rows == 0 { count(0) } else { format!("{} by {by}", count(rows)) }
    };
    let one_sided = |rows: u64| if rows == 0 { String::new() } else { count(rows) };
    let counts = [
        changed(total.improved, total.improved_by),
        changed(total.regressed, total.regressed_by),
        count(total.same),
        one_sided(total.only_base),
        one_sided(total.only_head),
    ];
    let changes = match total.geomean {
        Some(_) => {
            ["", "", "", &total.change().map(percent).unwrap_or_default()].map(str::to_owned)
        }
        None => change_cells(total.base, total.head),
    };
    [&[label][..], &changes, &counts].concat()
}

fn name_cells(row: &RowName) -> [String; 3] {
    [row.name.clone(), row.tags.values(), row.partition.values()]
}

fn change_cells(base: Number, head: Number) -> [String; 4] {
    let change = format!("{:+}", head - base);
    [base.to_string(), head.to_string(), change, percent(base.change_to(head))]
}

fn estimate_cells(estimate: &Estimate) -> [String; 3] {
    let ratio = |ratio: f64| Number::Float(ratio).to_string();
    let verdict = match estimate.verdict {
        Conclusion::Improved => "improved",
        Conclusion::Regressed => "REGRESSED",
        Conclusion::Same => "no change",
        Conclusion::NotEnoughData => "not enough data",
    };
    let interval =
        estimate.interval.map(|[low, high]| format!("{} to {}", ratio(low), ratio(high)));
    [estimate.ratio.map(ratio).unwrap_or_default(), interval.unwrap_or_default(), verdict.into()]
}

fn with_unit(metric: &str, total: &Total) -> String {
    total.scale.unit.as_ref().map_or_else(|| metric.to_owned(), |unit| format!("{metric} ({unit})"))
}

/// Seconds get the prefix that suits their size.
pub(crate) fn quantity(value: f64, unit: Option<&str>) -> String {
    let (factor, unit) = match unit {
        Some("s" | "second" | "seconds") => [(1.0, "s"), (1e3, "ms"), (1e6, "µs")]
            .into_iter()
            .find(|(factor, _)| value.abs() * factor >= 1.0)
            .unwrap_or((1e9, "ns")),
        other => (1.0, other.unwrap_or_default()),
    };
    format!("{} {unit}", Number::from(value * factor)).trim_end().to_owned()
}
