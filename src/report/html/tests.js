
// The grids of test cells, and what is known of one cell.

function moodOf(cell) {
  if (cell.status === "failed" || cell.status === "missing") return "bad";
  if (["skipped", "unplaced", "pending"].includes(cell.status)) return "idle";
  return cell.tests?.flaky ? "shaky" : "good";
}

function cellsOf(grid) {
  return grid.rows.flatMap(([, cells]) => cells).filter(Boolean);
}

/** The first failure is open from the start. */
function gridView(grid) {
  const [name, panel, buttons] = [`grid.${grid.step}`, html("div"), new Map()];
  const failure = cellsOf(grid).find((cell) => cell.status === "failed");
  const opened = () => (chosen(name) === "none" ? null : chosenAmong(name, cellsOf(grid), failure, (it) => it.label));
  function draw() {
    const cell = opened();
    buttons.forEach((button, other) => button.setAttribute("aria-pressed", other === cell));
    refill(panel, cell && cellView(cell));
  }
  for (const cell of cellsOf(grid)) {
    const click = () => {
      choose(name, opened() === cell ? "none" : cell.label);
      draw();
    };
    buttons.set(cell, html(`button.cell.${moodOf(cell)}`, { click, title: cell.label }, cell.verdict));
  }
  const head = html("tr", html("th", html("h3", grid.step)), grid.columns.map((column) => html("th", column)));
  const rows = grid.rows.map(([values, cells]) =>
    html("tr", html("th", values.join(" · ")), cells.map((cell) => html("td", buttons.get(cell)))));
  draw();
  return html("article", place(name), html("div.scroll", html("table.grid", html("thead", head), html("tbody", rows))), panel);
}

const CASE_MOODS = { failed: "bad", xpass: "bad", flaky: "shaky", xfail: "idle", skipped: "idle" };

const CASE_COLUMNS = [
  { title: "Test", style: "name", value: (it) => it.name },
  { title: "Outcome", value: (it) => it.outcome, show: (it) => html(`span.pill.${CASE_MOODS[it.outcome]}`, it.outcome) },
  { title: "Since main", value: (it) => it.change ?? "" },
  { title: "Reason", value: (it) => it.reason ?? "" },
  { title: "Time", style: "number", value: (it) => it.seconds || "", show: (it) => quantity(it.seconds, "s") },
];

function cellView(cell) {
  const facts = [
    cell.status,
    runView(cell.run),
    cell.host && `${duration(cell.seconds)} on ${cell.host}`,
    cell.key && `key ${cell.key.slice(0, 12)}`,
    cell.because && `for want of ${cell.because}`,
    cell.needs && `needs ${cell.needs.join(", ")}`,
  ];
  const said = html("span", { "aria-live": "polite" });
  const earlier = cell.earlier.map(({ ok, commit, date, verdict, series, set, runs }) => {
    const parts = [commit ?? "no commit", series, minute(date), pairs(set), runs > 1 && counted(runs, "run")];
    const title = `${parts.filter(Boolean).join(", ")}: ${verdict}`;
    return html(`button.${ok ? "good" : "bad"}`, { title, "aria-label": title, click: () => refill(said, ` ${title}`) });
  });
  const groups = cell.baseline ? (cell.failures ?? []) : [];
  const changes = new Map(groups.flatMap((group) => group.cases.map((name) => [name, group.new ? "new" : "old"])));
  const cases = cell.cases.map((it) => ({ ...it, change: changes.get(it.name) }));
  const more = (it) => it.message && (() => html("pre", it.message));
  return html(
    "div.detail",
    html("h4.name", cell.label),
    html("p.quiet", facts.filter(Boolean).join(" · ")),
    earlier.length > 1 && html("p.earlier.quiet", "By commit ", earlier, said),
    cell.error && faultView(cell.error),
    notesView(cell.notes),
    cases.length > 0 && table(`cell.${cell.label}`, CASE_COLUMNS, cases, { more, keyOf: (it) => it.name, scope: "the cases that did not simply pass" }),
    cell.cases_left_out > 0 && html("p.quiet", `${cell.cases_left_out} more are left out; --junit lists them all.`),
    cell.excerpt && !cell.log.includes(cell.excerpt) && [html("h4", "From its log"), html("pre.excerpt", cell.excerpt)],
    cell.log !== "" && [html("h4", "The end of its log"), html("div.log", { tabindex: 0 }, html("pre", cell.log))],
  );
}

/** What was tested, and since when it has failed. */
function notesView(notes) {
  const line = ({ heading, detail, command }) =>
    command ? html("pre", command) : html(detail ? "p.quiet" : "p", heading ?? detail);
  return notes.length > 0 && html("div.notes", notes.map(line));
}

function faultView({ message, help }) {
  return html("p.notice.bad", message, help && html("small", help));
}
