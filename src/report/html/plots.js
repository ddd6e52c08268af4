
// The plots, as SVG. Their colours come from the style sheet.

const COLOURS = 8;
const colour = (index) => `colour${index % COLOURS}`;

/** Maps the range of `values`, with some room at each end, onto the pixels `from` to `to`. */
function scale(values, from, to, room = 0.08) {
  let [low, high] = values.reduce(([a, b], it) => [Math.min(a, it), Math.max(b, it)], [Infinity, -Infinity]);
  const margin = high > low ? (high - low) * room : Math.abs(high) * 0.05 || 1;
  [low, high] = [low - margin, high + margin];
  const place = (value) => +(from + ((value - low) / (high - low)) * (to - from)).toFixed(1);
  return Object.assign(place, { low, high });
}

/** At most about `count` round values. */
function ticks({ low, high }, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  const all = Array.from({ length: count + 1 }, (_, index) => (first + index) * step + 0);
  return all.filter((value) => value <= high);
}

function canvas(kind, width, height, ...contents) {
  return svg(`svg.${kind}`, { viewBox: `0 0 ${width} ${height}`, width, height, role: "img" }, contents);
}

/** Each row's `values` as dots, over a smoothed density, with a bar at the median. */
function distributionPlot(rows, unit, { width = 220, rowHeight = 17, labelled = false } = {}) {
  const left = labelled ? 170 : 4;
  const x = scale(rows.flatMap((row) => row.values), left, width - (labelled ? 30 : 4), 0.15);
  const bottom = rows.length * rowHeight;
  const axis = labelled && ticks(x, 6).map((value) => [
    svg("line.rule", { x1: x(value), x2: x(value), y1: 0, y2: bottom }),
    svg("text.middle", { x: x(value), y: bottom + 14 }, tickLabel(value, unit)),
  ]);
  const violins = rows.map(({ label, values, style }, index) => {
    const [y, centre] = [(index + 0.5) * rowHeight, median(values)];
    return svg(
      `g.${style}`,
      svg("title", `${label}: median ${quantity(centre, unit)} of ${counted(values.length, "round")}`),
      labelled && svg("text.end", { x: left - 8, y: y + 4 }, label),
      svg("path.violin", { d: violin(values.map(x), y, rowHeight * 0.46, left, width) }),
      values.slice(0, 200).map((value) => svg("circle.round", { cx: x(value), cy: y, r: labelled ? 2.5 : 1.6 })),
      svg("line.median", { x1: x(centre), x2: x(centre), y1: y - rowHeight * 0.4, y2: y + rowHeight * 0.4 }),
    );
  });
  return canvas("distribution", width, bottom + (labelled ? 20 : 0), axis, violins);
}

/** The outline of a Gaussian kernel density of `places`, mirrored about `y`. */
function violin(places, y, height, left, right) {
  const centre = median(places);
  const spread = 1.48 * median(places.map((place) => Math.abs(place - centre)));
  const bandwidth = Math.max(2.5, spread * places.length ** -0.2);
  const from = Math.max(left, Math.min(...places) - 2.5 * bandwidth);
  const to = Math.min(right, Math.max(...places) + 2.5 * bandwidth);
  const xs = Array.from({ length: 61 }, (_, step) => from + ((to - from) * step) / 60);
  const density = xs.map((x) => places.reduce((sum, at) => sum + Math.exp(-(((x - at) / bandwidth) ** 2) / 2), 0));
  const peak = Math.max(...density);
  const side = (sign) => xs.map((x, i) => `${x.toFixed(1)},${(y + (sign * height * density[i]) / peak).toFixed(1)}`);
  return `M${[...side(-1), ...side(1).reverse()].join("L")}Z`;
}

/** Lines over `revisions`. A line's `points` are `{at, value, from}`, where `at` indexes a revision. */
function linePlot(revisions, lines, unit, { width, height }) {
  const [left, right, bottom] = [58, width - 10, height - 20];
  const x = scale([0, revisions.length - 1], left, right, 0.015);
  const y = scale(lines.flatMap((line) => line.points.map((point) => point.value)), bottom, 6);
  const rules = ticks(y, height > 200 ? 7 : 4).map((value) => [
    svg("line.rule", { x1: left, x2: right, y1: y(value), y2: y(value) }),
    svg("text.end", { x: left - 6, y: y(value) + 4 }, tickLabel(value, unit)),
  ]);
  const gaps = Math.min(revisions.length - 1, Math.floor(width / 200));
  const dates = Array.from({ length: gaps + 1 }, (_, step) => {
    const at = Math.round((step * (revisions.length - 1)) / (gaps || 1));
    const anchor = gaps > 0 && step === 0 ? "start" : gaps > 0 && step === gaps ? "end" : "middle";
    return svg(`text.${anchor}`, { x: x(at), y: height - 4 }, revisions[at].date.slice(0, 10));
  });
  const isSparse = revisions.length * 10 < width;
  const drawn = lines.map(({ points, style }) => {
    const dots = points.filter((point) => isSparse || points.length === 1 || revisions[point.at].dirty);
    const dot = ({ at, value }) =>
      svg(revisions[at].dirty ? "circle.dirty" : "circle", { cx: x(at), cy: y(value), r: 2.5 });
    const d = `M${points.map((point) => `${x(point.at)},${y(point.value)}`).join("L")}`;
    return svg(`g.${style}`, svg("path.line", { d }), dots.map(dot));
  });
  const cursor = svg("line.cursor", { x1: -9, x2: -9, y1: 0, y2: bottom });

  function pointermove(event) {
    const box = plot.getBoundingClientRect();
    const share = (((event.clientX - box.left) * width) / box.width - left) / (right - left);
    const at = Math.max(0, Math.min(revisions.length - 1, Math.round(x.low + share * (x.high - x.low))));
    fill(cursor, [], [{ x1: x(at), x2: x(at) }]);
    const readings = lines.map(({ points, style }) => {
      const point = points.find((point) => point.at === at);
      return point && html("div", html(`i.swatch.${style}`), html("b", quantity(point.value, unit)), ` ${point.from}`);
    });
    const { commit, dirty, date } = revisions[at];
    showTip(event, html("div", html("code", commitName(commit, dirty)), ` ${minute(date)}`), readings);
  }
  const plot = canvas("lines", width, height, { pointermove, pointerleave: hideTip }, rules, dates, drawn, cursor);
  return plot;
}

const tip = html("div.tip", { hidden: "" });

function showTip(event, ...contents) {
  refill(tip, contents).hidden = false;
  const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - tip.offsetWidth - 8);
  tip.style.left = `${Math.max(0, left)}px`;
  tip.style.top = `${Math.max(0, event.clientY - tip.offsetHeight - 12)}px`;
}

function hideTip() {
  tip.hidden = true;
}
