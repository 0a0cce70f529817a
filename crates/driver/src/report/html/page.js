"use strict";
// Helpers for the sections. Names from the model only ever become text nodes and attribute values, never markup.

const report = JSON.parse(document.getElementById("report").textContent);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child != null && child !== false) element.append(child);
  return element;
}

/** An HTML element. An attribute that is a function listens to that event, and a child that is a string is text. */
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** Like `html`, for an SVG element. The colours `var(--c0)` to `var(--c5)` suit both themes. */
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const note = (text) => html("p", { class: "note" }, text);

/** Adds a section if `when` is truthy. `draw` gives its children. A `half` section shares its row with the next. */
function section({ title, when, half, draw }) {
  if (!when) return;
  const id = title.toLowerCase().replaceAll(" ", "-");
  document.querySelector("nav").append(html("a", { href: `#${id}` }, title));
  document.querySelector("main").append(html("section", { id, class: half ? "half" : null }, html("h2", {}, title), draw()));
}

const isNumber = (figure) => typeof figure === "number";

/** A function that shows a figure: a number in these units, a formula as it is, and an unknown one as such. */
const inUnits = (step, units) => (figure) => {
  if (!isNumber(figure)) return figure?.unknown ? "unknown" : (figure ?? "");
  const power = Math.max(0, units.findLastIndex((_, power) => figure >= step ** power));
  return `${Number((figure / step ** power).toPrecision(power ? 3 : 4))} ${units[power]}`.trim();
};

const count = inUnits(1000, ["", "k", "M", "G", "T", "P", "E"]);
const bytes = inUnits(1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
const time = (seconds) => (isNumber(seconds) ? inUnits(1000, ["ns", "µs", "ms", "s"])(seconds * 1e9) : "");
const percent = (share) => (isNumber(share) ? `${(100 * share).toFixed(1)}%` : "");

/** A figure in full, with the cause if it is unknown. */
const exact = (figure) =>
  isNumber(figure) ? figure.toLocaleString("en-US") : figure?.unknown ? `unknown: ${figure.unknown}` : String(figure ?? "");

const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);

/** Shows text beside the pointer, or hides it. */
function showTip(event, text) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  tip.textContent = text ?? "";
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
}
