
// When the steps of a run were at work.

const LANE_HEIGHT = 26;

/** The last run is shown first. */
function timelinesView(timelines) {
  const [panel, controls] = [html("div"), html("div.controls")];
  const describe = ({ ended, seconds, spans }) =>
    `${ended.slice(0, 19).replace("T", " ")} UTC, ${counted(spans.length, "step")} in ${duration(seconds)}`;
  function draw() {
    const timeline = chosenAmong("timeline.run", timelines, timelines.at(-1), describe);
    const runs = menu("timeline.run", "Run", timelines.map(describe).reverse(), describe(timeline), draw);
    refill(controls, runs ?? html("h3", describe(timeline)));
    refill(panel, timelineView(timeline));
  }
  draw();
  return html("article", controls, panel);
}

function timelineView({ seconds, spans }) {
  const width = plotWidth();
  const x = scale([0, seconds, ...spans.map((span) => span.end)], 1, width - 1, 0);
  const bottom = spans.reduce((lanes, span) => Math.max(lanes, span.lane + 1), 0) * LANE_HEIGHT;
  const unit = seconds < 300 ? 1 : 60;
  const axis = ticks({ low: 0, high: x.high / unit }, Math.floor(width / 100)).map((tick) => tick * unit).map((time) => [
    svg("line.rule", { x1: x(time), x2: x(time), y1: 0, y2: bottom + 16 }),
    svg("text", { x: x(time) + 4, y: bottom + 14 }, duration(time)),
  ]);
  const bars = spans.map((span) => {
    const pointermove = (event) => showTip(event, html("b", span.label),
      html("div", `${span.kind}, ${span.status}: ${duration(span.end - span.start)}`, span.host && ` on ${span.host}`));
    const box = { x: x(span.start), y: span.lane * LANE_HEIGHT, width: Math.max(1.5, x(span.end) - x(span.start) - 1), height: 22 };
    // An inner svg cuts its label off at the end of the bar.
    return svg(
      `svg.bar.${span.critical ? "critical" : ""}.${span.status === "failed" ? "failed" : ""}`,
      { ...box, pointermove, pointerdown: pointermove, pointerleave: hideTip },
      svg("rect", { width: box.width, height: box.height, rx: 3 }),
      box.width > 30 && svg("text", { x: 6, y: 15 }, span.label),
    );
  });
  const critical = spans.filter((span) => span.critical);
  const length = critical.reduce((sum, span) => sum + span.end - span.start, 0);
  const time = (title, value) => ({ title, style: "number", value, show: (it) => duration(value(it)) });
  const columns = [
    { title: "Step", style: "name", value: (it) => it.label },
    { title: "Kind", value: (it) => it.kind },
    { title: "Machine", value: (it) => it.host ?? "" },
    time("Began after", (it) => it.start),
    time("Took", (it) => it.end - it.start),
  ];
  const title = [html(`i.swatch.${colour(0)}`), `The critical path: ${duration(length)} of ${duration(seconds)}`];
  return [canvas("timeline", width, bottom + 20, axis, bars), table("timeline.path", columns, critical, { title })];
}
