
// Puts the page together. A section with nothing to show is left out.

function testTally(grids) {
  const moods = groupBy(grids.flatMap(cellsOf), moodOf);
  const words = { bad: "failed", shaky: "flaky", good: "passed", idle: "not run" };
  return Object.entries(words).map(([mood, word]) =>
    moods.has(mood) && html(`span.pill.${mood}`, `${counted(moods.get(mood).length, "cell")} ${word}`));
}

function themeButton() {
  const root = document.documentElement;
  const click = () => {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = isDark ? "light" : "dark";
  };
  return html("button.theme", { click, title: "Light or dark", "aria-label": "Light or dark" });
}

/** Unlike following the link, this keeps the reader's other choices. */
function goTo(id) {
  return (event) => {
    event.preventDefault();
    choose("at", id, id);
    document.getElementById(id).focus({ preventScroll: true });
    scrollToChosen();
  };
}

function showReport(data) {
  const failures = [...data.errors.map(faultView), ...data.failures.map((cell) => html("article", cellView(cell)))];
  const sections = [
    { id: "failures", title: "Failures", parts: failures },
    { id: "tests", title: "Tests", parts: data.grids.map(gridView), aside: testTally(data.grids) },
    { id: "cases", title: "Cases", parts: [...groupBy(data.cases, (it) => it.step).values()].map(casesView) },
    { id: "diffs", title: "Diffs", parts: data.diffs.map(diffView) },
    { id: "trends", title: "Trends", parts: data.trends.map((trend) => trendView(trend, data.prefer)) },
    { id: "timeline", title: "Timeline", parts: data.timelines.length > 0 ? [timelinesView(data.timelines)] : [] },
  ].filter(({ parts }) => parts.length > 0);
  document.title = `${data.project} · Frit report`;
  page.replaceChildren(
    html(
      "header",
      html("h1", data.project),
      html("nav", sections.map(({ id, title }) => html("a", { href: `#at=${id}`, click: goTo(id) }, title))),
      html("span.quiet", `Frit report, ${minute(data.made)}`),
      themeButton(),
    ),
    html(
      "main",
      sections.map(({ id, title, parts, aside }) => html("section", { id, tabindex: -1 }, place(id), html("div.heading", html("h2", title), aside), parts)),
      sections.length === 0 && html("p.quiet", "There is nothing to report yet."),
    ),
    tip,
  );
}

const report = JSON.parse(document.getElementById("data").textContent);
const page = document.body.appendChild(html("div"));
let drawnWidth = null;

function redraw() {
  drawnWidth = plotWidth();
  showReport(report);
}

function followAddress() {
  redraw();
  scrollToChosen();
}

addEventListener("hashchange", followAddress);
addEventListener("resize", () => drawnWidth !== plotWidth() && redraw());
followAddress();
