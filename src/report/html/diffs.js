
// The summaries of diffs: totals, the largest changes with their listings, and benchmarks.

const VERDICT_MOODS = { improved: "good", regressed: "bad", same: "idle", not_enough_data: "shaky" };

function diffView({ label, error, summary, notes }) {
  return html(
    "article",
    html("h3", label),
    summary.notes.map((note) => html("p.quiet", note)),
    error && faultView({ message: error }),
    notesView(notes),
    summary.failed.map((it) => faultView({ message: `${pairs(it.partition)} ${it.head}: ${it.reason}` })),
    comparisonsView(summary),
  );
}

/** A row for each comparison and metric. The first is shown in full, and a click shows another. */
function comparisonsView({ comparisons, axis }) {
  const parts = comparisons.flatMap((comparison) =>
    Object.entries(comparison.totals).map(([metric, total]) => ({ comparison, metric, total })));
  if (parts.length === 0) return html("p.quiet", "Nothing was compared.");
  const [panel, chosen] = [html("div"), { part: null }];
  const choose = (part) => {
    chosen.part = part;
    refill(panel, partView(part));
  };
  const picker = (part) => {
    const input = html("input", { type: "radio", name: "part", change: () => choose(part) });
    input.checked = part === chosen.part;
    return html("label.pick", input, part.comparison.head, html("span.quiet", ` against ${part.comparison.base}`));
  };
  choose(parts.find(({ total }) => total.improved + total.regressed > 0) ?? parts[0]);
  const columns = [
    { title: axis, value: (it) => it.comparison.head, show: picker },
    { title: "Group", value: (it) => pairs(it.comparison.group) },
    { title: "Metric", value: (it) => it.metric },
    ...TOTAL_COLUMNS,
  ];
  return [html("form", { submit: (event) => event.preventDefault() }, table(columns, parts)), panel];
}

function countColumn(title, field, { optional = false } = {}) {
  const value = ({ total }) => (optional && total[field] === 0 ? "" : total[field]);
  return { title, style: "number", value, show: ({ total }) => whole.format(total[field]) };
}

/** Benchmarks have no meaningful sum; their total is a geometric mean. */
function sumColumn(title, side) {
  const show = ({ total }) => !total.geomean && quantity(total[side], total.unit);
  return { title, style: "number", value: ({ total }) => (total.geomean ? "" : total[side]), show };
}

const TOTAL_COLUMNS = [
  sumColumn("Base", "base"),
  sumColumn("Head", "head"),
  {
    title: "Change",
    style: "number",
    value: ({ total }) => (total.geomean ? (total.geomean.ratio ?? 1) - 1 : changeOf(total)),
    show: ({ total }) => (total.geomean ? estimateView(total.geomean) : changeView(changeOf(total), total.better)),
  },
  countColumn("Improved", "improved"),
  countColumn("Regressed", "regressed"),
  countColumn("Same", "same"),
  countColumn("Only base", "only_base", { optional: true }),
  countColumn("Only head", "only_head", { optional: true }),
];

function changeView(change, better) {
  const mood = change === 0 ? "idle" : change < 0 === (better === "lower") ? "good" : "bad";
  return html(`span.change.${mood}`, percent(change));
}

function estimateView({ ratio, interval, verdict }) {
  return [
    html(`span.change.${VERDICT_MOODS[verdict]}`, ratio === null ? "–" : percent(ratio - 1)),
    interval && html("small", interval.map((end) => percent(end - 1)).join(" to ")),
  ];
}

const NAME_COLUMNS = [
  { title: "Name", style: "name", value: (it) => it.name },
  { title: "Tags", value: (it) => pairs(it.tags) },
  { title: "Partition", value: (it) => Object.values(it.partition ?? {}).join(", ") },
];

function sideColumns(unit) {
  return [["Base", "base"], ["Head", "head"]].map(([title, side]) =>
    ({ title, style: "number", value: (it) => it[side], show: (it) => quantity(it[side], unit) }));
}

function partView({ comparison, metric, total }) {
  const highlights = comparison.highlights[metric];
  const benchmarks = comparison.benchmarks.filter((it) => it.metric === metric);
  const totals = (title, rows) => rows.length > 1 &&
    folded(`By ${title}`, () => table([{ title, value: (it) => it.name }, ...TOTAL_COLUMNS], rows));
  const partitions = comparison.partitions
    .map((it) => ({ name: pairs(it.partition), total: it.totals[metric] }))
    .filter((it) => it.total);
  const oneSided = (title, field) => highlights?.[field].length > 0 &&
    folded(`${title}: ${whole.format(total[field])}`, () => table(NAME_COLUMNS, highlights[field]));
  return html(
    "div.detail",
    benchmarks.length > 0 ? benchmarksView(benchmarks, comparison, total) : changesView(highlights, metric, total),
    totals("partition", partitions),
    Object.entries(total.tags ?? {}).map(([tag, values]) =>
      totals(tag, Object.entries(values).map(([name, total]) => ({ name, total })))),
    oneSided("Only in the base", "only_base"),
    oneSided("Only in the head", "only_head"),
  );
}

function benchmarksView(benchmarks, { base, head }, { unit }) {
  const plot = (it, options) => {
    const sides = [
      { label: base, values: it.base_rounds, style: "base" },
      { label: head, values: it.head_rounds, style: colour(0) },
    ];
    return distributionPlot(sides, unit, options);
  };
  const verdict = (it) => it.verdict.replaceAll("_", " ");
  const columns = [
    ...NAME_COLUMNS,
    ...sideColumns(unit),
    { title: "Change", style: "number", value: (it) => it.ratio ?? 1, show: estimateView },
    { title: "Verdict", value: verdict, show: (it) => html(`span.pill.${VERDICT_MOODS[it.verdict]}`, verdict(it)) },
    { title: "Rounds", style: "plot", value: (it) => it.rounds, show: (it) => plot(it) },
  ];
  const more = (it) => () => plot(it, { width: 900, rowHeight: 56, labelled: true });
  const title = [html("i.swatch.base"), base, html(`i.swatch.${colour(0)}`), head];
  return table(columns, benchmarks, { more, title });
}

function changesView(highlights, metric, { unit, better }) {
  // A row may be in several rankings. Examples come last, because they alone have a listing.
  const rankings = highlights ? [highlights.regressions, highlights.improvements] : [];
  const listed = rankings.flatMap((it) => [...it.by_amount, ...it.by_percent, ...it.examples]);
  const distinct = new Map(listed.map((it) => [JSON.stringify([it.name, it.tags, it.partition]), it]));
  const changes = [...distinct.values()].sort((a, b) => Math.abs(b.head - b.base) - Math.abs(a.head - a.base));
  if (changes.length === 0) return html("p.quiet", `No row of ${metric} changed.`);
  const difference = (it) => `${it.head > it.base ? "+" : "−"}${quantity(Math.abs(it.head - it.base), unit)}`;
  const columns = [
    ...NAME_COLUMNS,
    ...sideColumns(unit),
    { title: "Difference", style: "number", value: (it) => it.head - it.base, show: difference },
    { title: "Change", style: "number", value: changeOf, show: (it) => changeView(changeOf(it), better) },
  ];
  const more = (it) => it.diff && (() => listingView(it.diff));
  return table(columns, changes, { more, title: `The largest changes in ${metric}` });
}

function listingView(diff) {
  const moods = { "+": "added", "-": "removed", "@": "hunk" };
  return html("pre.listing", diff.split("\n").map((line) => html(`span.${moods[line[0]] ?? ""}`, `${line}\n`)));
}
