"use strict";
// The sizes of dynamic dims, which the reader sets in the header, and the figures at those sizes.

/** As in the rankings of the other reports. */
const ASSUMED_SIZE = 64;
const LARGEST_SIZE = 2 ** 40;

const symbolSources = new Map(Object.entries({ ...graph.symbols, ...report.symbols }));
const inputSizes = new Map(Object.entries(graph.sizes));

/** The size of each symbol that a figure depends on. The inputs' come first, at sizes that the model runs on. */
const sizes = (() => {
  const { profile, memory, partition } = report;
  const figures = [
    graph.flops,
    graph.activations.bytes,
    memory?.used_memory ?? [],
    (profile?.operators ?? []).flatMap((row) => [row.macs, row.flops, row.memory_bytes, row.moved_bytes]),
    (partition?.parts ?? []).flatMap((part) => [part.macs, part.peak_bytes, part.input_bytes, part.output_bytes]),
  ];
  const formulas = new Set(figures.flatMap((list) => list.filter((figure) => typeof figure === "string")));
  const used = new Set([...formulas].flatMap(symbolsOf));
  const names = [...[...inputSizes.keys()].filter((name) => used.has(name)), ...used];
  return new Map(names.map((name) => [name, inputSizes.get(name) ?? ASSUMED_SIZE]));
})();

const knownValues = derived(() => new Map());

/** Computes the value of a text once for each set of sizes. A model has few distinct formulas and shapes. */
function remembered(key, compute) {
  const values = knownValues();
  if (!values.has(key)) values.set(key, compute());
  return values.get(key);
}

/** A figure of the report at the present sizes. */
function at(figure) {
  if (typeof figure !== "string") return figure;
  return remembered(figure, () => {
    const value = evaluate(figure, sizes);
    return value < 0 ? { unknown: "the model does not run on these sizes" } : value;
  });
}

/** Text such as `float[batch, max(n, 1)]` at the present sizes. */
function shapesAt(text) {
  if (!sizes.size) return text;
  function dims(list) {
    const pieces = [];
    let depth = 0;
    for (const piece of list.split(", ")) {
      pieces.push(depth ? `${pieces.pop()}, ${piece}` : piece);
      depth += piece.split("(").length - piece.split(")").length;
    }
    return pieces.map((dim) => (isNumber(at(dim)) ? at(dim) : "?")).join(", ");
  }
  return remembered(`shapes ${text}`, () => text.replace(/\[([^\]]+)\]/g, (_, list) => `[${dims(list)}]`));
}

/** Where a generated symbol comes from. */
function symbolOrigin(name) {
  const source = symbolSources.get(name);
  if (!source) return undefined;
  if (source.axis === undefined) return `element ${source.element} of ${source.tensor}`;
  return `axis ${source.axis} of ${source.tensor}${source.spelling ? ` (${source.spelling})` : ""}`;
}

/** Such as " at batch=1, seq=64", to end a statement that holds only there. Empty for a static model. */
function atTheseSizes() {
  const LISTED = 6;
  const listed = [...sizes].slice(0, LISTED).map(([name, size]) => `${name}=${size}`);
  if (sizes.size > LISTED) listed.push("and the other sizes above");
  return sizes.size ? ` at ${listed.join(", ")}` : "";
}

const sizeFields = new Map();

/** Takes the sizes in an object, as if the reader had entered them. */
function useSizes(wanted) {
  for (const [name, size] of Object.entries(wanted).filter(([name]) => sizes.has(name))) {
    sizes.set(name, size);
    sizeFields.get(name).show(size);
  }
  figuresChanged.send();
}

if (sizes.size) {
  for (const [name, value] of sizes) {
    const origin = symbolOrigin(name);
    const field = numberField({
      name,
      value,
      label: origin ? `${name}, ${clipped(origin, 30)}` : clipped(name, 30),
      hint: origin ?? name,
      wanted: "a whole number from 0 to 2^40",
      parse: (text) => (/^\d+$/.test(text) && Number(text) <= LARGEST_SIZE ? Number(text) : undefined),
      change(size) {
        sizes.set(name, size);
        figuresChanged.send();
      },
    });
    sizeFields.set(name, field);
  }
  const SHOWN_FIELDS = 8;
  const names = [...sizes.keys()];
  const isOfInput = (name) => inputSizes.has(name) || !/^_[de]\d/.test(name);
  const shown = names.filter(isOfInput).slice(0, SHOWN_FIELDS);
  const folded = names.filter((name) => !shown.includes(name));
  const fieldsOf = (names) => names.map((name) => sizeFields.get(name).element);
  const summary = folded.some(isOfInput)
    ? plural(folded.length, "more size")
    : `${plural(folded.length, "size")} that the data decides, guessed`;
  const rest = html("details", {}, html("summary", {}, summary), html("div", { class: "controls" }, fieldsOf(folded)));
  const bar = html("div", { id: "sizes", class: "controls" }, html("b", {}, "Figures at"), fieldsOf(shown));
  document.querySelector("header").append(fill(bar, {}, [folded.length > 0 && rest]));
}
