"use strict";
// Ways to colour the graph. Each gives for a node its `colour`, the `strength` of that, and a `label` for the legend.

const elementType = (tensor) => /^\w+/.exec(graph.type(tensor))?.[0] ?? "unknown";

const TYPE_COLOURS = new Map([
  ["float", 0],
  ["float16", 2],
  ["bfloat16", 2],
  ["double", 4],
]);
const NARROW_TYPE = /^(u?int[248]$|float[48])/;
const GREY = "var(--faint)";

const totalFlops = derived(() => sum(graph.flops.map(at).filter(isNumber)));

/** The least share of all FLOPs for each shade. */
const COST_SHADES = [
  { least: 0.1, strength: 0.75, label: "10% of the FLOPs or more" },
  { least: 0.01, strength: 0.5, label: "1% to 10%" },
  { least: 0.001, strength: 0.26, label: "0.1% to 1%" },
  { least: 0, strength: 0.07, label: "under 0.1%" },
];

function colourByCost(node) {
  if (node >= mainNodeCount) return { colour: GREY, label: "counted in the node that holds it" };
  const flops = at(graph.flops[node]);
  if (!isNumber(flops)) return { colour: GREY, label: "unknown" };
  const shade = COST_SHADES.find(({ least }) => (share(flops, totalFlops()) ?? 0) >= least);
  return { colour: "var(--c1)", ...shade };
}

/** The narrow type that a node dequantizes or whose dequantized values it reads, if any. */
function quantizedType(node) {
  const producers = graph.nodes.inputs[node].map((tensor) => graph.producers[tensor]);
  const dequantizers = [node, ...producers].filter((own) => own >= 0 && graph.operator(own) === "DequantizeLinear");
  return dequantizers.map((own) => elementType(graph.nodes.inputs[own][0])).find((type) => NARROW_TYPE.test(type));
}

function colourByPrecision(node) {
  const quantized = quantizedType(node);
  if (quantized) return { colour: "var(--c3)", strength: 0.45, label: `dequantized from ${quantized}` };
  const [output] = graph.nodes.outputs[node];
  const label = output === undefined ? "unknown" : elementType(output);
  const index = NARROW_TYPE.test(label) ? 3 : TYPE_COLOURS.get(label);
  return { colour: index === undefined ? GREY : `var(--c${index})`, label };
}

/** Neighbouring parts differ, and a part for another runtime is always orange. */
function partColour(index) {
  const isSupported = report.partition.parts[index].supported;
  return `var(--c${isSupported ? [2, 0, 3][index % 3] : 1})`;
}

function colourByPart(node) {
  const index = graph.parts[outermost(node)];
  const side = report.partition.parts[index].supported ? "" : ", fallback";
  return { colour: partColour(index), label: `part ${index}${side}` };
}

/** By name, with the one that says most of this report first. */
const colourings = new Map();
if (graph.parts.length && report.partition?.parts.length > 1) colourings.set("part", colourByPart);
if (report.precision || report.quantization) colourings.set("precision", colourByPrecision);
colourings.set("cost", colourByCost);
colourings.set("precision", colourByPrecision);
