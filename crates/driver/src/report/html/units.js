"use strict";
// Figures and names as people read them. A figure here is a number or `{unknown: CAUSE}`: `at` makes that of a formula.

const isNumber = (figure) => typeof figure === "number";

/** A function that shows a figure in these units. */
const inUnits = (step, units) => (figure) => {
  if (!isNumber(figure)) return figure?.unknown ? "unknown" : "";
  const power = Math.max(
    0,
    units.findLastIndex((_, power) => figure >= step ** power),
  );
  return `${Number((figure / step ** power).toPrecision(power ? 3 : 4))} ${units[power]}`.trim();
};

const count = inUnits(1000, ["", "k", "M", "G", "T", "P", "E"]);
const bytes = inUnits(1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
const nanoseconds = inUnits(1000, ["ns", "µs", "ms", "s"]);
const time = (seconds) => nanoseconds(isNumber(seconds) ? seconds * 1e9 : seconds);
const percent = (share) => (isNumber(share) ? `${(100 * share).toFixed(1)}%` : "");

/** A figure in full, with the cause if it is unknown. */
function exact(figure) {
  if (isNumber(figure)) return figure.toLocaleString("en-US", { maximumSignificantDigits: 19 });
  return figure?.unknown ? `unknown: ${figure.unknown}` : String(figure ?? "");
}

const signed = (change) => (change ? (change > 0 ? "+" : "") + exact(change) : "");
const plural = (number, word) => `${exact(number)} ${word}${number === 1 ? "" : "s"}`;

// JSON has no infinity, so the report writes null for it.
const scientific = (number) => (Number.isFinite(number) ? number.toExponential(1) : "∞");

const largest = (figures) => figures.reduce((most, figure) => (isNumber(figure) ? Math.max(most, figure) : most), 0);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** The fraction that `part` is of `whole`, if both are known. */
const share = (part, whole) => (isNumber(part) && isNumber(whole) && whole > 0 ? part / whole : null);

/** Text with the characters escaped that would break or reorder its line. */
function legible(text) {
  const escaped = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
  return text.replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, escaped);
}

/** Text of at most `width` characters. The middle goes, since exporters' names differ at both ends. */
function clipped(text, width = 44) {
  const characters = [...legible(text)];
  if (characters.length <= width) return characters.join("");
  const head = Math.floor(width / 3);
  return `${characters.slice(0, head).join("")}…${characters.slice(head + 1 - width).join("")}`;
}
