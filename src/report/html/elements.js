// Builds the page's elements. Strings only ever become text nodes or plain attributes.
"use strict";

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
