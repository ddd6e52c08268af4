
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

/** The width that a plot has in an article, so that its text is drawn at its own size. */
function plotWidth() {
  const page = Math.min(1280, document.documentElement.clientWidth);
  return Math.max(240, page - (page <= 600 ? 42 : 78));
}

function canvas(kind, width, height, ...contents) {
  return svg(`svg.${kind}`, { viewBox: `0 0 ${width} ${height}`, width, height, role: "img" }, contents);
}

/** Each row's `values` as dots, over a smoothed density, with a bar at the median. */
function distributionPlot(rows, unit, { width = 220, rowHeight = 17, labelled = false } = {}) {
  const left = labelled ? Math.min(170, width * 0.3) : 4;
  const x = scale(rows.flatMap((row) => row.values), left, width - (labelled ? 30 : 4), 0.15);
  const bottom = rows.length * rowHeight;
  const marks = ticks(x, Math.max(2, Math.min(6, Math.floor((width - left) / 110))));
  const labels = tickLabels(marks, unit);
  const axis = labelled && marks.map((value, index) => [
    svg("line.rule", { x1: x(value), x2: x(value), y1: 0, y2: bottom }),
    svg("text.middle", { x: x(value), y: bottom + 14 }, labels[index]),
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

/**
 * Lines over `revisions`. A line has `points` of `{at, value, from, note}`, where `at` indexes a revision;
 * `gaps` of `{at, why}`; and `shifts` of `{from, to, isWorse}`. `onPoint` makes it a control, and hears of its cursor.
 */
function linePlot(revisions, lines, unit, { width, height, cursorAt = null, onPoint = null }) {
  const [right, bottom] = [width - 10, height - 20];
  const y = scale(lines.flatMap((line) => line.points.map((point) => point.value)), bottom, 6);
  const marks = ticks(y, height > 200 ? 7 : 4);
  const labels = tickLabels(marks, unit);
  const left = 12 + 6.5 * Math.max(4, ...labels.map((label) => label.length));
  const x = scale([0, revisions.length - 1], left, right, 0.015);
  const rules = marks.map((value, index) => [
    svg("line.rule", { x1: left, x2: right, y1: y(value), y2: y(value) }),
    svg("text.end", { x: left - 6, y: y(value) + 4 }, labels[index]),
  ]);
  const spans = Math.min(revisions.length - 1, Math.floor(width / 200));
  const places = Array.from({ length: spans + 1 }, (_, step) => Math.round((step * (revisions.length - 1)) / (spans || 1)));
  const days = places.map((at) => revisions[at].date.slice(0, 10));
  const dates = places.map((at, step) => {
    const anchor = spans > 0 && step === 0 ? "start" : spans > 0 && step === spans ? "end" : "middle";
    const label = new Set(days).size === days.length ? days[step] : revisionName(revisions[at]);
    return svg(`text.${anchor}`, { x: x(at), y: height - 4 }, label);
  });
  const isSparse = revisions.length * 10 < width;
  const drawn = lines.map(({ points, gaps, shifts, style }) => {
    const missing = new Set(gaps.map((gap) => gap.at));
    const isCut = (index) => index === 0 || gaps.some(({ at }) => points[index - 1].at < at && at < points[index].at);
    const isAlone = (index) => isCut(index) && (index + 1 === points.length || isCut(index + 1));
    const dots = points.filter((point, index) => isSparse || revisions[point.at].dirty || isAlone(index));
    const dot = ({ at, value }) =>
      svg(revisions[at].dirty ? "circle.dirty" : "circle", { cx: x(at), cy: y(value), r: 2.5 });
    const d = points.map((point, index) => `${isCut(index) ? "M" : "L"}${x(point.at)},${y(point.value)}`).join("");
    const band = ({ from, to, isWorse }) =>
      svg(`rect.shift.${isWorse ? "bad" : "good"}`, { x: x(from), width: Math.max(2, x(to) - x(from)), y: 0, height: bottom });
    const cross = (at) => svg("text.gap.middle", { x: x(at), y: bottom - 2 }, "×");
    return svg(`g.${style}`, shifts.map(band), svg("path.line", { d }), dots.map(dot), [...missing].map(cross));
  });
  const cursor = svg("line.cursor", { x1: -9, x2: -9, y1: 0, y2: bottom });

  function moveTo(at) {
    cursorAt = Math.max(0, Math.min(revisions.length - 1, at));
    fill(cursor, [], [{ x1: x(cursorAt), x2: x(cursorAt) }]);
  }
  function point(event) {
    const box = plot.getBoundingClientRect();
    const share = (((event.clientX - box.left) * width) / box.width - left) / (right - left);
    moveTo(Math.round(x.low + share * (x.high - x.low)));
    showTip(event, readings(revisions[cursorAt], cursorAt, lines, unit));
    if (event.type === "pointerdown") onPoint?.(cursorAt);
  }
  function keydown(event) {
    const last = revisions.length - 1;
    const to = { ArrowLeft: (cursorAt ?? last + 1) - 1, ArrowRight: (cursorAt ?? -1) + 1, Home: 0, End: last }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    moveTo(to);
    onPoint(cursorAt);
  }
  if (cursorAt !== null) moveTo(cursorAt);
  const control = onPoint && { keydown, tabindex: 0, "aria-label": "A plot. The arrow keys go from commit to commit." };
  const pointing = { pointermove: point, pointerdown: point, pointerleave: hideTip };
  const plot = canvas("lines", width, height, pointing, control, rules, dates, drawn, cursor);
  return plot;
}

const revisionName = ({ commit, dirty, date }) => (commit ? commitName(commit, dirty) : minute(date));

/** What the lines say of one revision. */
function readings({ commit, dirty, date }, at, lines, unit) {
  const each = lines.map(({ points, gaps, style }) => {
    const [point, gap] = [points, gaps].map((all) => all.find((it) => it.at === at));
    const said = point ? [html("b", quantity(point.value, unit)), ` ${point.from}`, point.note] : gap && `gap: ${gap.why}`;
    return said && html("div", html(`i.swatch.${style}`), said);
  });
  return [html("div", html("code", commitName(commit, dirty)), ` ${minute(date)}`), each];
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
