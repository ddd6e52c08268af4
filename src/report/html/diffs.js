
// The summaries of diffs: totals, the largest changes with their listings, and benchmarks.

const VERDICT_MOODS = { improved: "good", regressed: "bad", same: "idle", not_enough_data: "shaky" };
const VERDICTS = { regressed: "regressed", not_enough_data: "not enough data", improved: "improved", same: "no change found" };

function diffView({ label, error, summary, notes, headlines, run }) {
  const ofHead = (head) => {
    const smallest = summary.differing_by_head?.[head]?.smallest ?? [];
    return [
      headlines[head].map((line) => html("p.headline", summary.heads.length > 1 && `${head}: `, line)),
      smallest.length > 0 && methodsView(`diff.${label}.${head}`, smallest),
    ];
  };
  return html(
    "article",
    html("h3", label),
    [runView(run), ...summary.notes].map((note) => note && html("p.quiet", note)),
    error && faultView({ message: error }),
    notesView(notes),
    summary.failed.map((it) => faultView({ message: `${pairs(it.partition)} ${it.head}: ${it.reason}` })),
    summary.heads.map(ofHead),
    comparisonsView(`diff.${label}`, summary),
  );
}

function methodsView(name, methods) {
  const more = (it) => (it.replay || it.diff) && (() => [it.replay && html("pre.command", it.replay), it.diff && listingView(it.diff)]);
  const scope = `the ${counted(methods.length, "smallest method")}`;
  return folded(`${name}.methods`, "The smallest methods that differ", () => table(`${name}.method`, NAME_COLUMNS, methods, { more, scope }));
}

/**
 * A row for each comparison and metric, after the totals over all groups, which the gates judge.
 * One is shown in full.
 */
function comparisonsView(name, { comparisons, axis, base, totals_by_head: overall }) {
  const partsOf = (comparison, totals) => Object.entries(totals).map(([metric, total]) => ({ comparison, metric, total }));
  const parts = comparisons.flatMap((comparison) => partsOf(comparison, comparison.totals));
  if (parts.length === 0) return html("p.quiet", "Nothing was compared.");
  const sums = Object.entries(overall)
    .filter(([head]) => comparisons.filter((it) => it.head === head).length > 1)
    .flatMap(([head, totals]) => partsOf({ head, base, group: null }, totals));
  const groupOf = ({ comparison }) => (comparison.group === null ? "all groups" : pairs(comparison.group));
  const keyOf = (part) => [part.comparison.head, groupOf(part), part.metric].join(" ");
  const usual = parts.find(({ total }) => total.regressed > 0) ?? parts.find(({ total }) => total.improved > 0) ?? parts[0];
  const [panel, current] = [html("div"), () => chosenAmong(`${name}.part`, parts, usual, keyOf)];
  const draw = () => refill(panel, place(`${name}.part`), partView(`${name}.${keyOf(current())}`, current()));
  const picker = (part) => {
    const change = () => {
      choose(`${name}.part`, keyOf(part));
      draw();
    };
    const input = part.comparison.group !== null && html("input", { type: "radio", name: "part", change });
    if (input) input.checked = part === current();
    return html("label.pick", input, part.comparison.head, html("span.quiet", ` against ${part.comparison.base}`));
  };
  draw();
  const columns = [
    { title: axis, value: (it) => it.comparison.head, show: picker },
    { title: "Group", value: groupOf },
    { title: "Metric", value: (it) => it.metric },
    ...TOTAL_COLUMNS,
  ];
  return [html("form", { submit: (event) => event.preventDefault() }, table(name, columns, [...sums, ...parts])), panel];
}

function countColumn(title, field, { optional = false } = {}) {
  const value = ({ total }) => (optional && !total[field] ? "" : total[field]);
  return { title, style: "number", value, show: ({ total }) => whole.format(total[field] ?? 0) };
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
  countColumn("Regressed", "regressed"),
  countColumn("Improved", "improved"),
  countColumn("No change", "same"),
  countColumn("Differing", "differing", { optional: true }),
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

function partView(name, { comparison, metric, total }) {
  const highlights = comparison.highlights[metric];
  const benchmarks = comparison.benchmarks.filter((it) => it.metric === metric);
  const totals = (title, rows) => rows.length > 1 &&
    folded(`${name}.by.${title}`, `By ${title}`, () => table(`${name}.${title}`, [{ title, value: (it) => it.name }, ...TOTAL_COLUMNS], rows));
  const partitions = comparison.partitions
    .map((it) => ({ name: pairs(it.partition), total: it.totals[metric] }))
    .filter((it) => it.total);
  const oneSided = (title, field) => highlights?.[field].length > 0 &&
    folded(`${name}.${field}`, `${title}: ${whole.format(total[field])}`, () =>
      table(`${name}.${field}.rows`, NAME_COLUMNS, highlights[field], { scope: `the first ${highlights[field].length} names` }));
  return html(
    "div.detail",
    benchmarks.length > 0 ? benchmarksView(name, benchmarks, comparison, total) : changesView(name, highlights, metric, total),
    totals("partition", partitions),
    Object.entries(total.tags ?? {}).map(([tag, values]) =>
      totals(tag, Object.entries(values).map(([name, total]) => ({ name, total })))),
    oneSided("Only in the base", "only_base"),
    oneSided("Only in the head", "only_head"),
  );
}

function benchmarksView(name, benchmarks, { base, head }, { unit }) {
  const plot = (it, options) => {
    const sides = [
      { label: base, values: it.base_rounds, style: "base" },
      { label: head, values: it.head_rounds, style: colour(0) },
    ];
    return distributionPlot(sides, unit, options);
  };
  const verdict = (it) => VERDICTS[it.verdict];
  const [order, size] = [(it) => Object.keys(VERDICTS).indexOf(it.verdict), (it) => Math.abs(Math.log(it.ratio ?? 1))];
  benchmarks.sort((a, b) => order(a) - order(b) || size(b) - size(a));
  const columns = [
    ...NAME_COLUMNS,
    ...sideColumns(unit),
    { title: "Change", style: "number", value: (it) => it.ratio ?? 1, show: estimateView },
    { title: "Verdict", value: verdict, show: (it) => html(`span.pill.${VERDICT_MOODS[it.verdict]}`, verdict(it)) },
    { title: "Rounds", style: "plot", value: (it) => it.rounds, show: (it) => plot(it) },
  ];
  const more = (it) => () => plot(it, { width: Math.min(900, plotWidth()), rowHeight: 56, labelled: true });
  const title = [html("i.swatch.base"), base, html(`i.swatch.${colour(0)}`), head];
  return table(name, columns, benchmarks, { more, title });
}

function changesView(name, highlights, metric, { unit, better }) {
  // A row may be in several rankings. Examples come last, because they alone have a listing.
  const rankings = highlights ? [highlights.regressions, highlights.improvements] : [];
  const listed = rankings.flatMap((it) => [...it.by_amount, ...it.by_percent, ...it.examples]);
  const distinct = new Map(listed.map((it) => [JSON.stringify([it.name, it.tags, it.partition]), it]));
  const isWorse = (it) => it.head > it.base === (better === "lower");
  const changes = [...distinct.values()].sort((a, b) => isWorse(b) - isWorse(a) || Math.abs(b.head - b.base) - Math.abs(a.head - a.base));
  if (changes.length === 0) return html("p.quiet", `No row of ${metric} changed.`);
  const difference = (it) => `${it.head > it.base ? "+" : "−"}${quantity(Math.abs(it.head - it.base), unit)}`;
  const columns = [
    ...NAME_COLUMNS,
    ...sideColumns(unit),
    { title: "Difference", style: "number", value: (it) => it.head - it.base, show: difference },
    { title: "Change", style: "number", value: changeOf, show: (it) => changeView(changeOf(it), better) },
  ];
  const more = (it) => it.diff && (() => listingView(it.diff));
  const scope = `these ${counted(changes.length, "largest change")}; the metrics files of the compared step have every row`;
  return table(name, columns, changes, { more, scope, title: `The largest changes in ${metric}` });
}

function listingView(diff) {
  const moods = { "+": "added", "-": "removed", "@": "hunk" };
  return html("pre.listing", { tabindex: 0 }, diff.split("\n").map((line) => html(`span.${moods[line[0]] ?? ""}`, `${line}\n`)));
}
