"use strict";

const collator = new Intl.Collator("en", { numeric: true });

/** A column of text. With `subject`, which gives what a row's text names, it is a link. */
const textColumn = (title, key, subject) => ({ title, get: (row) => row[key], subject });

/** A column of sentences, which wrap. */
const proseColumn = (title, key) => ({ title, get: (row) => row[key], wraps: true });

/** A column of figures at the present sizes. With `whole`, which gives their total, a bar shows each one's share. */
function figureColumn(title, key, format, whole) {
  const get = (row) => at(row[key]);
  return { title, get, format, formula: (row) => row[key], bar: whole && ((row) => share(get(row), whole())) };
}

/** A column with the number of a part. Selecting it selects the part's first node. */
const partColumn = (title, key) => ({ ...figureColumn(title, key, exact), subject: (row) => partStarts.get(row[key]) });

/**
 * A table that sorts, filters, shows one page at a time, and follows the sizes and the selection. `rows` is a list, or
 * a function that gives it.
 *
 * A column has a `title`, and `get` for a row's value. `format` marks a figure and shows it, `bar` gives the fraction
 * of the cell to shade, and `draw` gives the cell's content. A click on a row selects the first `subject` of a column,
 * and `holds` says whether a row has what is selected, if that is more than its subject.
 */
function table(rows, columns, { page = 12, sortBy, holds } = {}) {
  const subjectOf = columns.find((column) => column.subject)?.subject ?? (() => undefined);
  const hasSelection = holds ?? ((row) => isSelected(subjectOf(row)));
  let sorted = columns.find((column) => column.title === sortBy);
  let isDescending = true;
  let shown = [];
  let start = 0;

  const body = html("tbody");
  const position = html("span");
  const search = html("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", input: restart });
  const previous = html("button", { class: "action", click: () => show(start - page) }, "Previous");
  const next = html("button", { class: "action", click: () => show(start + page) }, "Next");
  const controls = html("div", { class: "controls" }, search, position, previous, next);
  const headings = columns.map((column) => {
    function click() {
      isDescending = sorted === column ? !isDescending : Boolean(column.format);
      sorted = column;
      restart();
    }
    return html("th", { class: column.format && "number", click }, html("button", {}, column.title));
  });

  /** Unknown figures come last in either direction. */
  function inOrder(list) {
    const direction = isDescending ? -1 : 1;
    const keys = list.map((row) => sorted.get(row));
    function compare(a, b) {
      if (!sorted.format) return direction * collator.compare(a ?? "", b ?? "");
      return isNumber(a) && isNumber(b) ? direction * (a - b) || 0 : isNumber(b) - isNumber(a);
    }
    return [...list.keys()].sort((a, b) => compare(keys[a], keys[b])).map((index) => list[index]);
  }

  function arrange() {
    const all = typeof rows === "function" ? rows() : rows;
    const wanted = search.value.trim().toLowerCase();
    const searched = columns.filter((column) => !column.format);
    const textsOf = (row) => searched.map((column) => String(column.get(row) ?? "").toLowerCase());
    shown = wanted ? all.filter((row) => textsOf(row).some((text) => text.includes(wanted))) : all;
    if (sorted) shown = inOrder(shown);
    if (wanted) {
      const exactly = new Set(shown.filter((row) => textsOf(row).includes(wanted)));
      shown = [...exactly, ...shown.filter((row) => !exactly.has(row))];
    }
    controls.hidden = all.length <= page && !wanted;
    columns.forEach((column, index) => {
      headings[index].ariaSort = column === sorted ? (isDescending ? "descending" : "ascending") : null;
    });
  }

  function cell(row, { get, format, formula, bar, draw, subject, wraps }) {
    const value = get(row);
    if (draw) return html("td", { class: wraps && "prose" }, draw(row));
    if (wraps) return html("td", { class: "prose" }, value);
    if (!format) return html("td", {}, link(String(value ?? ""), subject?.(row)));
    const fraction = bar?.(row);
    const source = formula?.(row);
    const title = exact(value) + (typeof source === "string" ? ` = ${clipped(source, 400)}` : "");
    const style = isNumber(fraction) && `--share: ${100 * fraction}%`;
    return html("td", { class: style ? "number bar" : "number", style, title }, format(value));
  }

  function line(row) {
    const subject = subjectOf(row);
    const attributes = { "aria-selected": hasSelection(row) && "true", class: subject && "selectable" };
    return html(
      "tr",
      { ...attributes, click: () => select(subject) },
      columns.map((column) => cell(row, column)),
    );
  }

  function show(from) {
    start = from < shown.length ? from : 0;
    const visible = shown.slice(start, start + page);
    refill(body, visible.map(line));
    const range = `${exact(start + 1)}–${exact(start + visible.length)} of ${exact(shown.length)}`;
    position.textContent = visible.length ? range : "No rows";
    previous.disabled = start === 0;
    next.disabled = start + page >= shown.length;
  }

  function restart() {
    arrange();
    show(0);
  }

  figuresChanged.listen(restart);
  selectionChanged.listen(() => {
    const visible = shown.slice(start, start + page).map(hasSelection);
    const index = visible.includes(true) ? start : shown.findIndex(hasSelection);
    if (index >= 0 && (index < start || index >= start + page)) return show(index - (index % page));
    // The rows stay, so that the link that was pressed keeps the focus.
    visible.forEach((isHeld, at) => (body.children[at].ariaSelected = isHeld ? "true" : null));
  });
  restart();
  const grid = html("table", {}, html("thead", {}, html("tr", {}, headings)), body);
  return html("div", { class: "table" }, controls, html("div", { class: "scroll" }, grid));
}
