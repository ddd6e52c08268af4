
// Tables that sort and filter, and in which a row can be chosen.

const PAGE_OF_ROWS = 25;
/** More would keep the browser busy for seconds. The filter finds the others. */
const MOST_ROWS = 1000;

/**
 * A column has a `title`, and `value(row)` to sort by, which is also what it shows unless it has `show(row)`.
 * `more(row)` may give what choosing the row unfolds. `scope` says what the rows are, if they are only some.
 */
function table(name, allColumns, rows, { more = () => null, title = null, scope = null, keyOf = null } = {}) {
  const columns = allColumns.filter((column) => rows.some((row) => column.value(row) !== ""));
  const words = (row) => columns.map((column) => column.value(row)).filter((it) => typeof it === "string").join(" ");
  const [body, foot, key] = [html("tbody"), html("div.foot"), keyOf ?? words];
  const [filter, sort, all, open] = ["filter", "sort", "all", "row"].map((part) => `${name}.${part}`);

  function draw() {
    const matches = searchOf(filter);
    const found = chosen(filter) ? rows.filter((row) => matches(words(row))) : [...rows];
    columns.forEach((column, index) => {
      const sign = { [`+${column.title}`]: 1, [`-${column.title}`]: -1 }[chosen(sort)];
      if (!sign) return heads[index].removeAttribute("aria-sort");
      heads[index].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      found.sort((a, b) => sign * compare(column.value(a), column.value(b)));
    });
    const limit = chosen(all) ? MOST_ROWS : PAGE_OF_ROWS;
    const wanted = chosen(open);
    const shown = found.filter((row, index) => index < limit || (wanted !== null && key(row) === wanted));
    refill(body, shown.map((row) => tableRow(columns, row, { name: open, key: key(row), more: more(row) })));
    const click = () => {
      choose(all, "yes", filter);
      draw();
      body.querySelectorAll("tr[tabindex]")[PAGE_OF_ROWS]?.focus();
    };
    refill(
      foot,
      found.length > limit && limit < MOST_ROWS && html("button", { click }, `Show ${found.length > MOST_ROWS ? "more of" : "all"} ${whole.format(found.length)}`),
      found.length > limit && limit === MOST_ROWS && `These are the first of ${whole.format(found.length)}; the filter searches all.`,
      found.length === 0 && "Nothing matches. ",
      scope && (found.length === 0 || chosen(filter)) && `The filter searches only ${scope}.`,
    );
  }

  const heads = columns.map((column) => {
    const click = () => {
      choose(sort, (chosen(sort) === `+${column.title}` ? "-" : "+") + column.title, name);
      draw();
    };
    return html(`th.${column.style ?? ""}`, { scope: "col" }, html("button", { click }, column.title));
  });
  draw();
  const search = rows.length > 3 && searchBox(filter, `Filter these ${whole.format(rows.length)}`, draw);
  return html(
    "div.table",
    place(name),
    (title || search) && html("div.controls", title && html("h4", title), search),
    html("div.scroll", html("table", html("thead", html("tr", heads)), body)),
    foot,
  );
}

/** One row of a table is chosen at a time. */
function tableRow(columns, row, { name, key, more }) {
  const cells = columns.map((column) => html(`td.${column.style ?? ""}`, (column.show ?? column.value)(row)));
  const unfolded = () => more && html("tr.unfolded", html("td", { colspan: columns.length }, more()));
  const mark = (it, isChosen) => {
    it.setAttribute("aria-current", isChosen);
    if (it.hasAttribute("aria-expanded")) it.setAttribute("aria-expanded", isChosen);
  };
  const click = (event) => {
    if (event.target.closest("label") || !getSelection().isCollapsed) return;
    const wasChosen = line.getAttribute("aria-current") === "true";
    line.parentNode.querySelectorAll(":scope > .unfolded").forEach((it) => it.remove());
    [...line.parentNode.children].forEach((it) => mark(it, it === line && !wasChosen));
    choose(name, wasChosen ? null : key, `${name}:${key}`);
    if (!wasChosen && more) line.after(unfolded());
  };
  const keydown = (event) => {
    const rows = [...line.parentNode.querySelectorAll(":scope > tr[tabindex]")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.target !== line || !(step || event.key === "Enter" || event.key === " ")) return;
    event.preventDefault();
    if (step) rows[rows.indexOf(line) + step]?.focus();
    else click(event);
  };
  const line = html("tr", { click, keydown, tabindex: 0, ...place(`${name}:${key}`) }, more && { "aria-expanded": false }, cells);
  mark(line, chosen(name) === key);
  return [line, chosen(name) === key && unfolded()];
}
