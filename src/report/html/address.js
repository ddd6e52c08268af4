
// The page's address holds all that the reader has chosen, so that a colleague who is sent it sees the same.
// Each choice has a name. `at` is the name of the element to scroll to.

const chosen = (name) => new URLSearchParams(location.hash.slice(1)).get(name);

/** `null` takes a choice back. */
function choose(name, value, at = name) {
  const all = new URLSearchParams(location.hash.slice(1));
  if (value === null || value === "") all.delete(name);
  else all.set(name, value);
  all.set("at", at);
  history.replaceState(null, "", `#${all}`);
}

/** The attribute by which `at` finds an element. */
const place = (name) => ({ "data-place": name });

function scrollToChosen() {
  const target = [...document.querySelectorAll("[data-place]")].find((it) => it.dataset.place === chosen("at"));
  target?.scrollIntoView({ block: target.matches("section") ? "start" : "center" });
}

/** The one of `values` whose text the address has, or else `usual`. */
function chosenAmong(name, values, usual, textOf = String) {
  return values.find((value) => textOf(value) === chosen(name)) ?? usual;
}

/** A labelled menu of texts. It is left out if there is nothing to choose. */
function menu(name, label, texts, current, redraw) {
  if (texts.length < 2) return null;
  const change = () => {
    choose(name, texts[select.selectedIndex]);
    redraw();
    // The redraw may have made the menu anew.
    [...document.querySelectorAll("select")].find((it) => it.dataset.place === name)?.focus();
  };
  const select = html("select", { change, name: label, ...place(name) }, texts.map((text) => html("option", text)));
  select.selectedIndex = texts.indexOf(current);
  return html("label", label, select);
}

function searchBox(name, what, redraw) {
  const input = (event) => {
    choose(name, event.target.value);
    redraw();
  };
  return html("input", { type: "search", placeholder: what, "aria-label": what, value: chosen(name) ?? "", input, ...place(name) });
}

/** Tests whether a text has all the words that were typed into the search box of this name. */
function searchOf(name) {
  const words = (chosen(name) ?? "").toLowerCase().split(/\s+/);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}

/** Its contents are made when it opens. */
function folded(name, title, contents) {
  const toggle = () => {
    if (details.open !== (chosen(name) !== null)) choose(name, details.open ? "open" : null);
    if (details.children.length === 1) fill(details, [], [contents()]);
  };
  const details = html("details", { toggle, ...place(name) }, html("summary", title));
  details.open = chosen(name) !== null;
  if (details.open) toggle();
  return details;
}
