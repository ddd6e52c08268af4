// Builds the page's elements. Strings only ever become text nodes or plain attributes.
"use strict";

const PAGE_OF_ROWS = 25;

/** `html("td.number", {title: "…"}, "text", child)`. Attributes are optional. */
function html(name, ...contents) {
  const [tag, ...classes] = name.split(".");
  return fill(document.createElement(tag), classes, contents);
}

function svg(name, ...contents) {
  const [tag, ...classes] = name.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, contents);
}

function fill(element, classes, contents) {
  element.classList.add(...classes.filter(Boolean));
  for (const item of contents.flat(Infinity)) {
    if (item === null || item === undefined || item === false) continue;
    if (item instanceof Node || typeof item !== "object") {
      element.append(item);
      continue;
    }
    for (const [name, value] of Object.entries(item)) {
      if (typeof value === "function") element.addEventListener(name, value);
      else element.setAttribute(name, value);
    }
  }
  return element;
}

function refill(element, ...contents) {
  element.replaceChildren();
  return fill(element, [], contents);
}

/** A labelled menu of `[value, text]` pairs. It is left out if there is nothing to choose. */
function menu(label, options, chosen, choose) {
  if (options.length < 2) return null;
  const change = () => choose(options[select.selectedIndex][0]);
  const select = html("select", { change, name: label }, options.map(([, text]) => html("option", text)));
  select.selectedIndex = options.findIndex(([value]) => value === chosen);
  return html("label", label, select);
}

/** Calls `apply` with a test for whether a text has all the words that were typed. */
function searchBox(apply) {
  const input = (event) => {
    const words = event.target.value.toLowerCase().split(/\s+/);
    apply((text) => words.every((word) => text.toLowerCase().includes(word)));
  };
  return html("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", input });
}

/** Closed at first. Its contents are made when it opens. */
function folded(title, contents) {
  const toggle = () => details.children.length === 1 && fill(details, [], [contents()]);
  const details = html("details", { toggle }, html("summary", title));
  return details;
}

/**
 * A table that sorts and filters. A column has a `title`, and `value(row)` to sort by, which is also
 * what it shows unless it has `show(row)`. `more(row)` may give what a click on the row unfolds.
 */
function table(allColumns, rows, { more = () => null, title = null } = {}) {
  const columns = allColumns.filter((column) => rows.some((row) => column.value(row) !== ""));
  const words = (row) => columns.map((column) => column.value(row)).filter((it) => typeof it === "string");
  const state = { rows: [...rows], matches: () => true, limit: PAGE_OF_ROWS };
  const [body, foot] = [html("tbody"), html("div.foot")];

  function draw(change) {
    Object.assign(state, change);
    const found = state.rows.filter((row) => state.matches(words(row).join(" ")));
    refill(body, found.slice(0, state.limit).map((row) => tableRow(columns, row, more(row))));
    const showAll = html("button", { click: () => draw({ limit: Infinity }) }, `Show all ${found.length}`);
    refill(foot, found.length > state.limit && showAll, found.length === 0 && "Nothing matches.");
  }

  const heads = columns.map((column) => {
    const click = () => {
      const descending = head.getAttribute("aria-sort") === "ascending";
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", descending ? "descending" : "ascending");
      const order = (a, b) => compare(column.value(a), column.value(b)) * (descending ? -1 : 1);
      draw({ rows: state.rows.sort(order) });
    };
    const head = html(`th.${column.style ?? ""}`, html("button", { click }, column.title));
    return head;
  });
  draw({});
  const search = rows.length > 3 && searchBox((matches) => draw({ matches }));
  return html(
    "div.table",
    (title || search) && html("div.controls", title && html("h4", title), search),
    html("div.scroll", html("table", html("thead", html("tr", heads)), body)),
    foot,
  );
}

function tableRow(columns, row, more) {
  const cells = columns.map((column) => html(`td.${column.style ?? ""}`, (column.show ?? column.value)(row)));
  if (!more) return html("tr", cells);
  let unfolded = null;
  const click = () => {
    unfolded ??= html("tr.unfolded", html("td", { colspan: columns.length }, more()));
    if (unfolded.isConnected) unfolded.remove();
    else line.after(unfolded);
    line.setAttribute("aria-expanded", unfolded.isConnected);
  };
  const keydown = (event) => event.key === "Enter" && click();
  const line = html("tr", { click, keydown, tabindex: 0, "aria-expanded": false }, cells);
  return line;
}

const collator = new Intl.Collator("en", { numeric: true });

function compare(a, b) {
  return typeof a === "number" && typeof b === "number" ? Math.sign(a - b) || 0 : collator.compare(a, b);
}

/** A map from each key to its items, in the order in which they came. */
function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
