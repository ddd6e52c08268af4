
// The cases of a test by its cells: where each fails, since which commit, and how often it was flaky.

function casesView(tables) {
  const [{ step }, panel, menus] = [tables[0], html("div"), html("span.menus")];
  const name = `cases.${step}`;
  function draw() {
    const all = tables.map((it) => it.series);
    const series = chosenAmong(`${name}.series`, all, all.includes("main") ? "main" : all[0]);
    refill(menus, menu(`${name}.series`, "Series", all, series, draw) ?? html("span.quiet", `series ${series}`));
    refill(panel, caseTable(name, tables[all.indexOf(series)]));
  }
  draw();
  return html("article", html("div.controls", html("h3", step), menus), panel);
}

/** Failures come first, then flaky cases. */
function caseTable(name, { cells, states, since, cases }) {
  const weights = states.map(({ outcome, flaky }) =>
    ({ failed: 1e6, xpass: 1e6, xfail: 1 }[outcome] ?? 0) + (flaky > 0 ? 1e3 : 0));
  const weight = (at) => (at === null ? 0 : weights[at]);
  const rows = Object.entries(cases).map(([name, row]) => ({ name, row, weight: row.reduce((sum, at) => sum + weight(at), 0) }));
  rows.sort((a, b) => b.weight - a.weight);
  const varying = Object.keys(cells[0]).filter((axis) => cells.some((cell) => cell[axis] !== cells[0][axis]));
  const stateView = (at) => {
    if (at === null) return null;
    const { outcome, flaky, results } = states[at];
    return [
      html(`span.pill.${CASE_MOODS[outcome] ?? "good"}`, outcome),
      since[at] && html("small", `since ${since[at]}`),
      flaky > 0 && html("small.shaky", `flaky in ${flaky} of ${results}`),
    ];
  };
  const columns = cells.map((cell, index) => ({
    title: varying.map((axis) => cell[axis]).join(" · ") || "Result",
    style: "state",
    value: ({ row }) => -weight(row[index]),
    show: ({ row }) => stateView(row[index]),
  }));
  return table(name, [{ title: "Case", style: "name", value: (it) => it.name }, ...columns], rows, { keyOf: (it) => it.name });
}
