
// The history of a bench or a diff: a plot for each benchmark, over the revisions that were measured.

const SPANS = { all: Infinity, "last 500": 500, "last 100": 100, "last 30": 30 };
const EACH_CONFIGURATION = "each configuration";

function trendView(trend, prefer) {
  const name = (part) => `trend.${trend.step}.${part}`;
  const [menus, legend, shifts, large, cards] = ["span.menus", "div.legend", "div", "div", "div.cards"].map((it) => html(it));
  const byPoints = (lines, field) => [...groupBy(lines, (line) => line[field])]
    .map(([value, own]) => [value, own.reduce((sum, line) => sum + line.points.length, 0)])
    .sort((a, b) => b[1] - a[1]).map(([value]) => value);

  function draw() {
    const allSeries = byPoints(trend.lines, "series");
    const series = chosenAmong(name("series"), allSeries, allSeries.includes("main") ? "main" : allSeries[0]);
    const machines = byPoints(trend.lines.filter((line) => line.series === series), "machine");
    const machine = chosenAmong(name("machine"), machines, machines[0]);
    const own = trend.lines.filter((line) => line.series === series && line.machine === machine);
    const canPrefer = prefer !== null && own.some((line) => Object.hasOwn(line.configuration, prefer.axis));
    const ways = [canPrefer && `the first of ${prefer.values.join(", ")}`, EACH_CONFIGURATION].filter(Boolean);
    const way = chosenAmong(name("lines"), ways, ways[0]);
    const spans = Object.keys(SPANS).filter((span) => span === "all" || SPANS[span] < trend.revisions.length);
    const span = chosenAmong(name("span"), spans, "all");
    refill(
      menus,
      menu(name("series"), "Series", allSeries, series, draw),
      menu(name("machine"), "Machine", machines, machine, draw),
      menu(name("lines"), "Lines", ways, way, draw),
      menu(name("span"), "Revisions", spans, span, draw),
    );
    const layout = layOut(trend, own, SPANS[span], way === EACH_CONFIGURATION ? null : prefer);
    const toggle = (group) => (event) => {
      choose(name(`hide.${group.name}`), isHidden(group) ? null : "yes", name("filter"));
      event.currentTarget.setAttribute("aria-pressed", !isHidden(group));
      drawPlots(layout);
    };
    refill(
      legend,
      html("span.quiet", `${counted(layout.revisions.length, "revision")} of ${series}, on ${machine}`),
      layout.groups.map((group) =>
        html("button", { click: toggle(group), "aria-pressed": !isHidden(group) }, html(`i.swatch.${group.style}`), group.name || trend.step)),
    );
    refill(shifts, shiftsView(name("shifts"), trend, own));
    current = layout;
    drawPlots(layout);
  }

  const isHidden = (group) => chosen(name(`hide.${group.name}`)) !== null;

  function drawPlots(layout) {
    const shown = { ...layout, groups: layout.groups.filter((group) => !isHidden(group)) };
    const all = trend.benchmarks.map((it, index) => ({ ...it, index }));
    const enlarge = () => {
      const benchmark = chosenAmong(name("plot"), all, all.find((it) => it.is_mean), benchmarkTitle);
      refill(large, benchmark && largePlot(name, trend, benchmark, shown));
    };
    enlarge();
    const matches = searchOf(name("filter"));
    refill(cards, all.filter((it) => matches(benchmarkTitle(it))).map((benchmark) =>
      smallPlot(benchmark, shown, () => {
        choose(name("plot"), benchmarkTitle(benchmark));
        enlarge();
        large.querySelector(".lines")?.focus();
      })));
  }

  let current = null;
  draw();
  const search = searchBox(name("filter"), "Filter the plots", () => drawPlots(current));
  return html("article", html("div.controls", html("h3", trend.step), menus, search), legend, shifts, large, cards);
}

function shiftsView(name, trend, lines) {
  const rows = lines.flatMap((line) => line.shifts.map((shift) => ({ ...shift, line })));
  rows.sort((a, b) => b.is_worse - a.is_worse);
  const columns = [
    { title: "Benchmark", style: "name", value: (it) => benchmarkTitle(trend.benchmarks[it.benchmark]) },
    { title: "Configuration", value: (it) => pairs(it.line.configuration) },
    { title: "Since", style: "name", value: (it) => [it.before, it.after].map((at) => revisionName(trend.revisions[at])).join("..") },
    { title: "Change", style: "number", value: (it) => it.ratio, show: (it) => html(`span.change.${it.is_worse ? "bad" : "good"}`, percent(it.ratio - 1)) },
  ];
  return rows.length > 0 && html("div.shifts", table(name, columns, rows, { title: "Lasting shifts" }));
}

/**
 * What all plots of a step share: its revisions in order, and groups of lines. A group is drawn as one
 * line, which takes at each revision the first of its members that has a value there.
 */
function layOut(trend, lines, span, prefer) {
  const rank = (line) => (prefer ? prefer.values.indexOf(line.configuration[prefer.axis]) : 0);
  const wanted = lines.filter((line) => rank(line) >= 0);
  const used = [...new Set(wanted.flatMap((line) => line.points.map((point) => point.revision)))].sort((a, b) => a - b).slice(-span);
  const nameOf = (line) => pairs(prefer ? { ...line.configuration, [prefer.axis]: prefer.values.join(" > ") } : line.configuration);
  const groups = [...groupBy(wanted, nameOf)].map(([name, members], index) =>
    ({ name, style: colour(index), members: members.sort((a, b) => rank(a) - rank(b)) }));
  return { revisions: used.map((index) => trend.revisions[index]), places: new Map(used.map((index, at) => [index, at])), groups };
}

function linesOf(benchmark, { groups, places }) {
  const lines = groups.map(({ members, style }) => {
    const [points, gaps, shifts] = [[], [], []];
    for (const line of members) {
      const from = pairs(line.configuration);
      line.points.forEach((point, index) => {
        const [at, value] = [places.get(point.revision), line.values[benchmark.index][index]];
        if (at === undefined) return;
        if (point.gap) gaps.push({ at, why: point.gap });
        else if (value !== null) points[at] ??= { at, value, from, line, note: baseNote(point, benchmark) };
      });
      for (const { benchmark: index, before, after, is_worse: isWorse } of line.shifts) {
        if (index === benchmark.index && places.has(before)) shifts.push({ from: places.get(before), to: places.get(after), isWorse });
      }
    }
    return { style, points: points.filter(Boolean), gaps: gaps.filter((gap) => !points[gap.at]), shifts };
  });
  return lines.filter((line) => line.points.length > 0);
}

/** Only a geometric mean, or a diff's total, is compared with a commit's base. */
function baseNote({ base, over_base: ratios }, benchmark) {
  if (!base || !(benchmark.is_mean || (benchmark.name === "total" && pairs(benchmark.tags) === ""))) return null;
  const ratio = ratios?.[benchmark.metric];
  return ratio === undefined ? ` (its base ${commitName(base)} was not measured)` : ` (${percent(ratio - 1)} against ${commitName(base)})`;
}

function benchmarkTitle({ name, tags, metric }) {
  return [name, pairs(tags), metric].filter(Boolean).join(" · ");
}

function smallPlot(benchmark, layout, click) {
  const lines = linesOf(benchmark, layout);
  if (lines.length === 0) return null;
  const note = [pairs(benchmark.tags), benchmark.metric, !isTime(benchmark.unit) && benchmark.unit];
  return html(
    "button.card",
    { click },
    html("span.caption", html("b", benchmark.name), html("span.quiet", note.filter(Boolean).join(" · "))),
    linePlot(layout.revisions, lines, benchmark.unit, { width: Math.min(350, plotWidth() - 18), height: 140 }),
  );
}

function largePlot(name, trend, benchmark, layout) {
  const [lines, { revisions }, width] = [linesOf(benchmark, layout), layout, plotWidth()];
  if (lines.length === 0) return null;
  const newest = lines.flatMap(({ points, style }) => {
    const { at, from, line } = points.at(-1);
    const values = at === revisions.length - 1 && line.rounds[benchmark.index];
    return values ? [{ label: from, values, style }] : [];
  });
  const reading = html("div.reading", { "aria-live": "polite" });
  const read = (at) => refill(reading, readings(revisions[at], at, lines, benchmark.unit));
  const onPoint = (at) => {
    choose(name("commit"), revisionName(revisions[at]), name("plot"));
    read(at);
  };
  const cursorAt = revisions.indexOf(chosenAmong(name("commit"), revisions, revisions.at(-1), revisionName));
  read(cursorAt);
  const references = new Set(lines.flatMap(({ points }) => points.map((point) => point.line.reference)));
  const against = benchmark.is_mean && `, against ${[...references].map((at) => revisionName(trend.revisions[at])).join(" and ")}`;
  return html(
    "div.detail.large",
    place(name("plot")),
    html("h4", benchmarkTitle(benchmark), html("span.quiet", ` ${benchmark.better} is better`, against)),
    linePlot(revisions, lines, benchmark.unit, { width, height: width < 500 ? 220 : 300, cursorAt, onPoint }),
    reading,
    newest.length > 0 && [
      html("h4", `The rounds of the newest revision, ${revisionName(revisions.at(-1))}`),
      distributionPlot(newest, benchmark.unit, { width, rowHeight: 44, labelled: true }),
    ],
  );
}
