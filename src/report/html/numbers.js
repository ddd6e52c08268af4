
// Spells numbers, times and cells.

const SECONDS = [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]];
const whole = new Intl.NumberFormat("en");
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });

const isTime = (unit) => ["s", "second", "seconds"].includes(unit);

/** Counts are exact, and seconds get the prefix that suits their size. */
function quantity(value, unit) {
  if (isTime(unit)) {
    const [size, name] = SECONDS.find(([size]) => Math.abs(value) >= size || value === 0) ?? SECONDS.at(-1);
    return `${rounded.format(value / size)} ${name}`;
  }
  return `${(Number.isInteger(value) ? whole : rounded).format(value)} ${unit ?? ""}`.trim();
}

/** Labels for the ticks of an axis: as short as they can be, and still differ from each other. */
function tickLabels(values, unit) {
  const largest = Math.max(...values.map(Math.abs));
  const [size, name] = isTime(unit) ? (SECONDS.find(([size]) => largest >= size) ?? SECONDS.at(-1)) : [1, ""];
  for (let digits = 3; ; digits += 1) {
    const notation = digits <= 5 && !isTime(unit) ? "compact" : "standard";
    const format = new Intl.NumberFormat("en", { maximumSignificantDigits: digits, notation });
    const labels = values.map((value) => `${format.format(value / size)} ${name}`.trim());
    const isExact = values.every((value) => Math.abs(+(value / size).toPrecision(digits) * size - value) <= largest * 1e-12);
    if (isExact || digits === 15) return labels;
  }
}

/** With as many digits as it takes to show that it is not zero. */
function percent(fraction) {
  if (fraction === 0) return "0%";
  const [sign, size] = [fraction > 0 ? "+" : "−", Math.abs(fraction) * 100];
  if (size === Infinity) return `${sign}∞%`;
  return `${sign}${size.toFixed(Math.min(8, Math.max(2, 1 - Math.floor(Math.log10(size)))))}%`;
}

function changeOf({ base, head }) {
  return base === head ? 0 : (head - base) / Math.abs(base);
}

function duration(seconds) {
  if (seconds < 120) return `${+seconds.toPrecision(seconds < 100 ? 2 : 3)} s`;
  return seconds < 7200 ? `${+(seconds / 60).toFixed(1)} min` : `${+(seconds / 3600).toFixed(1)} h`;
}

function counted(count, noun) {
  return `${whole.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function minute(time) {
  return `${time.slice(0, 16).replace("T", " ")} UTC`;
}

function commitName(id, dirty) {
  return id ? id.slice(0, 10) + (dirty ? "-dirty" : "") : "no commit";
}

function pairs(labels) {
  return Object.entries(labels ?? {}).map(([key, value]) => `${key}=${value}`).join(", ");
}

/** Where a result is from. */
function runView(run) {
  return run && [`series ${run.series}`, run.date && minute(run.date)].filter(Boolean).join(" · ");
}

function median(values) {
  const sorted = [...values].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}
