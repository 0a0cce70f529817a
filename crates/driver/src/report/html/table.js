"use strict";

/**
 * A sortable table that shows one page of `rows` at a time. A column is `{title, get, format, bar}`: `get` gives a
 * row's value, `format` marks a figure and shows it, and `bar` gives the fraction of the cell to shade.
 */
function table(rows, columns, { page = 12, sortBy } = {}) {
  let [shown, start, sorted, descending] = [rows, 0, columns.find((column) => column.title === sortBy), true];
  const body = html("tbody");
  const position = html("span");
  const search = html("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", input: select });
  const turn = (label, by) => html("button", { click: () => ((start += by), show()) }, label);
  const [previous, next] = [turn("Previous", -page), turn("Next", page)];
  const headings = columns.map((column) => {
    const click = () => {
      descending = sorted === column ? !descending : Boolean(column.format);
      sorted = column;
      select();
    };
    return html("th", { class: column.format && "number", click }, html("button", {}, column.title));
  });

  // Numbers come first in either direction, and formulas after them.
  const collator = new Intl.Collator("en", { numeric: true });
  function compare(a, b) {
    if (isNumber(a) !== isNumber(b)) return isNumber(a) ? -1 : 1;
    return (descending ? -1 : 1) * (isNumber(a) ? a - b : collator.compare(exact(a), exact(b)));
  }

  function select() {
    const wanted = search.value.trim().toLowerCase();
    const texts = columns.filter((column) => !column.format);
    shown = rows.filter((row) => !wanted || texts.some((column) => String(column.get(row)).toLowerCase().includes(wanted)));
    if (sorted) shown.sort((a, b) => compare(sorted.get(a), sorted.get(b)));
    columns.forEach((column, index) => {
      headings[index].ariaSort = column === sorted ? (descending ? "descending" : "ascending") : null;
    });
    start = 0;
    show();
  }

  function cell(row, { get, format, bar }) {
    const [value, share] = [get(row), bar?.(row)];
    const kind = isNumber(share) ? "number bar" : format && "number";
    const style = isNumber(share) ? `--share: ${100 * share}%` : null;
    return html("td", { class: kind, style, title: exact(value) }, format ? format(value) : value);
  }

  function show() {
    const visible = shown.slice(start, start + page);
    body.replaceChildren(...visible.map((row) => html("tr", {}, columns.map((column) => cell(row, column)))));
    position.textContent = visible.length ? `${start + 1}–${start + visible.length} of ${exact(shown.length)}` : "No rows";
    [previous.disabled, next.disabled] = [start === 0, start + page >= shown.length];
  }

  select();
  const controls = rows.length > page && html("div", { class: "controls" }, search, position, previous, next);
  const grid = html("table", {}, html("thead", {}, html("tr", {}, headings)), body);
  return html("div", {}, html("div", { class: "scroll" }, grid), controls);
}
