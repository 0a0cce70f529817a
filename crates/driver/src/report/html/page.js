"use strict";
// Helpers for the sections. Names from the model only ever become text nodes and attribute values, never markup.

/** Reads one of the page's blocks of JSON, and drops its text, which is large for a large model. */
function readData(name) {
  const element = document.getElementById(`${name}-data`);
  element.remove();
  return JSON.parse(element.textContent);
}

const report = readData("report");
const rewrites = readData("rewrites");

function fill(element, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) element.append(child);
  return element;
}

/** An HTML element. An attribute that is a function listens to that event, and a child that is a string is text. */
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** Like `html`, for an SVG element. The colours `var(--c0)` to `var(--c5)` suit both themes. */
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const COLOURS = 6;

function refill(element, ...children) {
  element.replaceChildren();
  return fill(element, {}, children);
}

const note = (...children) => html("p", { class: "note" }, children);
const remark = (text) => html("p", { class: "remark" }, text);
const subheading = (text) => html("h3", {}, text);

/** Something that happens, with those who want to know. */
function signal() {
  const listeners = [];
  return { listen: (listener) => listeners.push(listener), send: () => listeners.forEach((listener) => listener()) };
}

/** The reader has entered another size or another device. */
const figuresChanged = signal();

/** An element that is drawn again whenever the figures change. */
function live(draw) {
  const element = html("div", {}, draw());
  figuresChanged.listen(() => refill(element, draw()));
  return element;
}

/** A function that computes its result once, until the figures change. Make it before those who use it listen. */
function derived(compute) {
  let cached;
  figuresChanged.listen(() => (cached = undefined));
  return () => (cached ??= { result: compute() }).result;
}

/** The fields of the report that some section shows. */
const claimedFields = new Set();

/**
 * Adds a section if `when` is truthy. `draw` gives its children, and `fields` names the report's fields that it shows.
 * A `half` section shares its row with the next.
 */
function section({ title, when, half, fields = [], draw }) {
  fields.forEach((field) => claimedFields.add(field));
  if (!when) return;
  const id = title.toLowerCase().replaceAll(" ", "-");
  const element = html("section", { id, class: half && "half" }, html("h2", {}, title), draw());
  // Within a notebook's frame, following the link would load the notebook.
  const click = (event) => {
    event.preventDefault();
    element.scrollIntoView();
  };
  document.querySelector("nav").append(html("a", { href: `#${id}`, click }, title));
  document.querySelector("main").append(element);
}

function card(label, value, detail) {
  return html("div", { class: "card" }, html("span", {}, label), html("b", {}, value), html("small", {}, detail));
}

const cards = (...children) => html("div", { class: "cards" }, children);

/** A fold whose content is drawn when it is first opened. */
function fold(summary, draw) {
  const element = html("details", {}, html("summary", {}, summary));
  element.addEventListener("toggle", () => fill(element, {}, [draw()]), { once: true });
  return element;
}

function copyButton(text, label = "Copy") {
  // The clipboard's own interface is closed to a page in a notebook's frame, and this is not.
  function click({ target: button }) {
    const write = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", write);
    button.textContent = document.execCommand("copy") ? "Copied" : "Could not copy";
    document.removeEventListener("copy", write);
    setTimeout(() => (button.textContent = label), 1500);
  }
  return html("button", { class: "action", click }, label);
}

/** A command on one line, with a button that copies it. */
const command = (text) => html("div", { class: "command" }, copyButton(text), html("code", {}, text));

/**
 * A field for a number. `parse` gives the number in a text, or nothing if it is not `wanted`. Then the field says so,
 * and the last good number stays in use.
 */
function numberField({ name, label, hint, value, wanted, parse, change }) {
  const message = html("span", { class: "problem", role: "alert" });
  const input = html("input", { name, value, inputmode: "decimal", autocomplete: "off", input: read });
  function read() {
    const number = parse(input.value.trim());
    const isBad = number === undefined;
    input.ariaInvalid = isBad;
    message.textContent = isBad ? `Enter ${wanted}. The page still uses ${value}.` : "";
    if (isBad || number === value) return;
    value = number;
    change(number);
  }
  function show(number) {
    value = number;
    input.value = number;
    read();
  }
  return { element: html("label", { class: "field", title: hint }, label, input, message), show };
}

/** Shows text beside the pointer, or hides it. */
function showTip(event, text) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  tip.textContent = text ?? "";
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
}

/** The attributes of an element that has a tip. */
const withTip = (text) => ({ pointermove: (event) => showTip(event, text), pointerleave: (event) => showTip(event) });

new ResizeObserver(([{ target }]) => {
  document.documentElement.style.setProperty("--header", `${target.offsetHeight}px`);
}).observe(document.querySelector("header"));
