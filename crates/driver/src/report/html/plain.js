"use strict";
// Any JSON, shown without knowing what it means.

const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** Such as "Training info" for `training_info`. */
const titleOf = (key) => key.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());

function plainText(value) {
  if (isNumber(value)) return Number.isInteger(value) ? exact(value) : String(Number(value.toPrecision(4)));
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (value?.unknown) return exact(value);
  if (Array.isArray(value)) return value.map(plainText).join(", ");
  return isRecord(value)
    ? Object.entries(value)
        .map(([key, own]) => `${key} ${plainText(own)}`)
        .join(", ")
    : (value ?? "");
}

/** What the text in a field of this name may stand for. */
function subjectIn(key, text) {
  if (typeof text !== "string") return undefined;
  if (key === "node") return nodeNamed(text) ?? nodeDescribed(text);
  if (key === "rule") return rewrites.examples?.[text] && { rule: text };
  return ["tensor", "name", "weight", "input", "output"].includes(key) ? tensorNamed(text) : undefined;
}

function plainTable(list) {
  const rows = list.every(isRecord) ? list : list.map((value) => ({ value }));
  const keys = new Set();
  rows.forEach((row) => Object.keys(row).forEach((key) => keys.add(key)));
  const columns = [...keys].map((key) => {
    const title = titleOf(key);
    if (rows.some((row) => isNumber(row[key]))) return { title, get: (row) => row[key], format: plainText };
    const subject = (row) => subjectIn(key, row[key]);
    const get = (row) => plainText(row[key]);
    return rows.some(subject) ? { title, get, subject } : { title, get, wraps: true };
  });
  return table(rows, columns);
}

/** A list as a table, and an object as its fields. With `isFolded`, what is nested is drawn when it is opened. */
function plain(value, isFolded) {
  if (Array.isArray(value)) return value.length ? plainTable(value) : note("None.");
  if (!isRecord(value) || value.unknown) return html("p", { class: "value" }, plainText(value));
  const isNested = ([, own]) => typeof own === "object" && own !== null && Object.keys(own).length > 0 && !own.unknown;
  const entries = Object.entries(value);
  const simple = entries.filter((entry) => !isNested(entry));
  const nested = entries
    .filter(isNested)
    .map(([key, own]) => (isFolded ? fold(key, () => plain(own, true)) : [subheading(titleOf(key)), plain(own)]));
  return [facts(simple.map(([key, own]) => [isFolded ? key : titleOf(key), plainText(own) || "none"])), nested];
}

/** A list of `[label, content]`, without those that have no content. */
function facts(entries) {
  const present = entries.filter(([, content]) => content);
  return html(
    "dl",
    {},
    present.map(([label, content]) => [html("dt", {}, label), html("dd", {}, content)]),
  );
}
