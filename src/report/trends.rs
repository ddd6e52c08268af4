//! Trends and the histories of cases, as tables for a terminal.

use crate::results::diff::{Table, percent};
use crate::results::{Number, Outcome, printable};
use crate::trends::{Benchmark, CaseState, CaseTable, Line, Point, Trend};

/// Of each line. `--json` has all.
const LAST_POINTS: usize = 20;
const MOST_SHIFTS: usize = 20;

pub(crate) fn trend_tables(trends: &[Trend]) -> String {
    let lines =
        trends.iter().flat_map(|trend| trend.lines.iter().map(move |line| of_line(trend, line)));
    Vec::from_iter(lines).join("\n")
}

fn of_line(trend: &Trend, line: &Line) -> String {
    let has_means = trend.benchmarks.iter().any(|it| it.is_mean);
    let reference = match line.reference {
        _ if !has_means => String::new(),
        Some(at) => format!("; the reference is {}", trend.revisions[at].name()),
        None => "; the reference was not measured here".to_owned(),
    };
    let configuration = if line.configuration.is_empty() {
        String::new()
    } else {
        format!(" ({})", line.configuration)
    };
    let title =
        format!("{}{configuration}, in {} on {}{reference}", trend.step, line.series, line.machine);

    // A bench shows its geometric means, and a diff its totals over all groups.
    let shown = trend
        .benchmarks
        .iter()
        .zip(&line.values)
        .filter(|(it, _)| it.is_mean || !has_means && it.tags.is_empty());
    let rows = |(at, point): (usize, &Point)| {
        let revision = trend.revisions[point.revision];
        let start = [revision.name(), revision.date.to_minute()];
        if let Some(gap) = point.gap {
            return vec![
                [&start[..], &["", "", "", "", "", &format!("gap: {gap}")].map(str::to_owned)]
                    .concat(),
            ];
        }
        let row = |(benchmark, values): (&Benchmark, &Vec<Option<Number>>)| {
            let value = values[at].map(|it| it.to_string()).unwrap_or_default();
            let (total, mean) =
                if has_means { (String::new(), value) } else { (value, String::new()) };
            let over_base = point.over_base.get(benchmark.metric).map(|ratio| percent(ratio - 1.0));
            let over_base =
                over_base.or(point.base.map(|_| "not measured".into())).unwrap_or_default();
            let base = point.base.map(|base| format!("{base:.10}")).unwrap_or_default();
            [
                &start[..],
                &[benchmark.metric.to_owned(), total, mean, base, over_base, String::new()],
            ]
            .concat()
        };
        shown.clone().map(row).collect()
    };
    let last = line.points.iter().enumerate().skip(line.points.len().saturating_sub(LAST_POINTS));
    let table = Table::new(last.flat_map(rows))
        .left(&["commit", "date", "metric"])
        .right(&["total", "geometric mean"]);
    let mut text = format!(
        "{}\n{}",
        printable(&title),
        table.whole().left(&["base"]).right(&["against it"]).left(&[""]).to_terminal()
    );

    for shift in line.shifts.iter().take(MOST_SHIFTS) {
        let it = &trend.benchmarks[shift.benchmark];
        let name = [it.name, &it.tags.to_string(), it.metric]
            .into_iter()
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
            .join(" ");
        let [before, after] = [shift.before, shift.after].map(|at| trend.revisions[at].name());
        let verdict = if shift.is_worse { "WORSE" } else { "better" };
        text += &format!(
            "  {verdict} since {before}..{after}: {} {}\n",
            printable(&name),
            percent(shift.ratio - 1.0)
        );
    }
    if line.shifts.len() > MOST_SHIFTS {
        text +=
            &format!("  and {} more shifts; `--json` has all\n", line.shifts.len() - MOST_SHIFTS);
    }
    text
}

/// A row for each case in each cell.
pub(crate) fn case_history(tables: &[CaseTable]) -> String {
    let mut rows = Vec::new();
    for CaseTable { series, step, cells, states, cases } in tables {
        for (name, row) in cases {
            for (cell, state) in
                cells.iter().zip(row).filter_map(|(cell, at)| Some((cell, &states[(*at)?])))
            {
                let flaky =
                    (state.flaky > 0).then(|| format!("{} of {}", state.flaky, state.results));
                let start = [name.clone(), series.to_string(), cell.label(step)];
                rows.push(
                    [
                        &start[..],
                        &[outcome(state.outcome).into(), since(state), flaky.unwrap_or_default()],
                    ]
                    .concat(),
                );
            }
        }
    }
    rows.sort_by(|a, b| a[0].cmp(&b[0]));
    Table::new(rows)
        .whole()
        .left(&["case", "series", "cell", "now", "failing since", "flaky"])
        .to_terminal()
}

fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Passed => "passed",
        Outcome::Failed => "FAILED",
        Outcome::Skipped => "skipped",
        Outcome::Flaky => "flaky",
        Outcome::Xfail => "xfail",
        Outcome::Xpass => "XPASS",
    }
}

pub(super) fn since(state: &CaseState) -> String {
    match (state.last_passed, state.first_failed) {
        (_, None) => String::new(),
        (Some(_), Some(_)) if !state.ranges.is_empty() => state.ranges.join(", "),
        (Some(_), Some(first)) => first.date.to_minute(),
        (None, Some(first)) => {
            let name =
                first.commit.map_or_else(|| first.date.to_minute(), |it| format!("{it:.10}"));
            format!("its first result, {name}")
        }
    }
}
