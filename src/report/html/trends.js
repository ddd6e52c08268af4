
// The history of a bench: a plot for each benchmark, over the revisions that were measured.

/** CI runners that are made for one job each have a name of their own. */
const MOST_MACHINES = 8;
const SPANS = [[Infinity, "all"], [500, "last 500"], [100, "last 100"], [30, "last 30"]];

function trendView(trend, prefer) {
  const runs = trend.runs.map((run, index) => ({ ...run, index }));
  const canPrefer = prefer !== null && runs.some((run) => Object.hasOwn(run.configuration, prefer.axis));
  const allSeries = byFrequency(runs.map((run) => run.series));
  const series = allSeries.includes("main") ? "main" : allSeries[0];
  const machinesOf = (series) => byFrequency(runs.filter((run) => run.series === series).map((run) => run.machine));
  const likeliest = (series) => (machinesOf(series).length > MOST_MACHINES ? null : machinesOf(series)[0]);
  const view = { series, machine: likeliest(series), span: Infinity, prefer: canPrefer ? prefer : null };
  const [hidden, chosen] = [new Set(), { benchmark: null, matches: () => true }];
  const [menus, legend, large, cards] = ["span.menus", "div.legend", "div", "div.cards"].map((name) => html(name));

  function drawMenus() {
    const machines = machinesOf(view.series).map((name) => [name, name]);
    const lines = canPrefer ? [[prefer, `the first of ${prefer.values.join(", ")}`]] : [];
    const chooseSeries = (series) => {
      draw({ series, machine: likeliest(series) });
      drawMenus();
    };
    refill(
      menus,
      menu("Series", allSeries.map((name) => [name, name]), view.series, chooseSeries),
      machines.length > 1 && menu("Machine", [...machines, [null, "all, mixed"]], view.machine, (machine) => draw({ machine })),
      menu("Lines", [...lines, [null, "each configuration"]], view.prefer, (prefer) => draw({ prefer })),
      menu("Revisions", SPANS.filter(([span], index) => index === 0 || span < runs.length), view.span, (span) => draw({ span })),
    );
  }

  function draw(change) {
    Object.assign(view, change);
    const layout = layOut(runs, view);
    const shown = { ...layout, lines: layout.lines.filter((line) => !hidden.has(line.name)) };
    const enlarge = (benchmark) => {
      chosen.benchmark = benchmark;
      refill(large, benchmark && largePlot(benchmark, shown));
    };
    const toggle = (name) => {
      if (!hidden.delete(name)) hidden.add(name);
      draw({});
    };
    const where = `${counted(layout.revisions.length, "revision")} of ${view.series}, on ${view.machine ?? "several machines"}`;
    refill(legend, html("span.quiet", where), layout.lines.map(({ name, style }) =>
      html("button", { click: () => toggle(name), "aria-pressed": !hidden.has(name) }, html(`i.swatch.${style}`), name || trend.step)));
    enlarge(chosen.benchmark);
    refill(cards, trend.benchmarks.filter((it) => chosen.matches(benchmarkTitle(it))).map((benchmark) =>
      smallPlot(benchmark, shown, () => {
        enlarge(benchmark);
        large.scrollIntoView({ block: "nearest" });
      })));
  }

  drawMenus();
  draw({});
  const search = searchBox((matches) => {
    chosen.matches = matches;
    draw({});
  });
  return html("article", html("div.controls", html("h3", trend.step), menus, search), legend, large, cards);
}

function byFrequency(names) {
  return [...groupBy(names, (name) => name).values()].sort((a, b) => b.length - a.length).map(([name]) => name);
}

/**
 * What all of a bench's plots share: the revisions in order, and the lines. At each revision a line
 * has its candidates, the most preferred first, each a list of the runs of one configuration.
 */
function layOut(runs, { series, machine, span, prefer }) {
  const rank = (run) => (prefer ? prefer.values.indexOf(run.configuration[prefer.axis]) : 0);
  const wanted = runs.filter((run) => run.series === series && (machine ?? run.machine) === run.machine && rank(run) >= 0);
  const byRevision = [...groupBy(wanted, (run) => `${run.commit ?? run.date} ${run.dirty}`).values()]
    .sort((a, b) => Date.parse(a[0].date) - Date.parse(b[0].date))
    .slice(-span);
  const placed = byRevision.flatMap((group, at) => group.map((run) => ({ ...run, at, from: pairs(run.configuration) })));
  const nameOf = (run) => {
    if (!prefer) return run.from;
    return pairs({ ...run.configuration, [prefer.axis]: prefer.values.join(" > ") });
  };
  const lines = [...groupBy(placed, nameOf)].map(([name, own], index) => ({
    name,
    style: colour(index),
    stops: [...groupBy(own, (run) => run.at).values()].map((here) =>
      [...groupBy(here.sort((a, b) => rank(a) - rank(b)), rank).values()]),
  }));
  return { revisions: byRevision.map(([run]) => run), lines };
}

/** A revision that was measured more than once counts with the median of its runs. */
function linesOf({ medians }, layout) {
  const valuesOf = (runs) => runs.map((run) => medians[run.index]).filter((value) => value !== null);
  const pointAt = (candidates) => {
    const runs = candidates.find((runs) => runs.some((run) => medians[run.index] !== null));
    return runs && { at: runs[0].at, from: runs[0].from, value: median(valuesOf(runs)), runs };
  };
  const lines = layout.lines.map((line) => ({ ...line, points: line.stops.map(pointAt).filter(Boolean) }));
  return lines.filter((line) => line.points.length > 0);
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
    linePlot(layout.revisions, lines, benchmark.unit, { width: 350, height: 140 }),
  );
}

function largePlot(benchmark, layout) {
  const lines = linesOf(benchmark, layout);
  if (lines.length === 0) return null;
  const newest = lines.flatMap(({ points, style }) => {
    const { from, runs } = points.at(-1);
    const values = runs.map((run) => benchmark.rounds[run.index]).findLast((rounds) => rounds?.length > 0);
    return values ? [{ label: from, values, style }] : [];
  });
  return html(
    "div.detail.large",
    html("h4", benchmarkTitle(benchmark), html("span.quiet", ` ${benchmark.better} is better`)),
    linePlot(layout.revisions, lines, benchmark.unit, { width: 1100, height: 300 }),
    newest.length > 0 && [
      html("h4", "The rounds of the newest revision"),
      distributionPlot(newest, benchmark.unit, { width: 1100, rowHeight: 44, labelled: true }),
    ],
  );
}
