"use strict";

/** Such as "Conv 53", the most frequent first. */
function operatorsOf(part) {
  const counts = Object.entries(part.operators).sort(([, a], [, b]) => b - a);
  return counts.map(([operator, nodes]) => `${operator} ${nodes}`);
}

function commonestOperators(part) {
  const LISTED = 4;
  const all = operatorsOf(part);
  return html("span", { title: all.join(", ") }, all.slice(0, LISTED).join(", "), all.length > LISTED && ", …");
}

/** The parts in two lanes, in the order of running. */
function partsPicture(parts, links) {
  const BOX = { width: 84, height: 46, step: 104 };
  const left = (index) => 76 + index * BOX.step;
  const top = (index) => (parts[index].supported ? 44 : 146);

  // A link that skips parts bends around its lane.
  function curve({ from, to }) {
    if (top(from) !== top(to)) {
      const start = { x: left(from) + BOX.width, y: top(from) + BOX.height / 2 };
      const end = { x: left(to), y: top(to) + BOX.height / 2 };
      const dip = to - from > 1 ? (end.y - start.y) * 0.7 : 0;
      return `M${start.x} ${start.y} C${start.x + 12} ${start.y + dip} ${end.x - 12} ${end.y - dip} ${end.x} ${end.y}`;
    }
    const startX = left(from) + BOX.width * 0.7;
    const endX = left(to) + BOX.width * 0.3;
    const bend = Math.min(54, 20 + 4 * (to - from));
    const edge = parts[from].supported ? top(from) : top(from) + BOX.height;
    const apex = parts[from].supported ? edge - bend : edge + bend;
    return `M${startX} ${edge} C${startX} ${apex} ${endX} ${apex} ${endX} ${edge}`;
  }

  const heaviest = largest(links.map((link) => at(link.bytes)));
  const lines = links.map((link) =>
    svg("path", {
      class: "crossing",
      d: curve(link),
      "stroke-width": 1.5 + 4 * (share(at(link.bytes), heaviest) ?? 0),
      ...withTip(`part ${link.from} to part ${link.to}\n${plural(link.tensors, "tensor")}\n${bytes(at(link.bytes))}`),
    }),
  );
  const boxes = parts.map((part) => {
    const { index, nodes, macs } = part;
    const line = (row, text) => svg("text", { x: left(index) + BOX.width / 2, y: top(index) + row }, text);
    const tip = withTip(`subgraph_${index}.onnx\n${operatorsOf(part).join(", ")}\nMACs: ${count(at(macs))}`);
    return svg(
      "g",
      { class: "node", style: `--colour: ${partColour(index)}`, click: () => select(partStarts.get(index)), ...tip },
      svg("rect", { x: left(index), y: top(index), width: BOX.width, height: BOX.height, rx: 7 }),
      line(19, `part ${index}`),
      line(35, plural(nodes, "node")),
    );
  });
  const hasFallback = parts.some((part) => !part.supported);
  const lanes = [svg("text", { x: 0, y: 71 }, "supported"), hasFallback && svg("text", { x: 0, y: 173 }, "fallback")];
  const size = { width: left(parts.length), height: hasFallback ? 236 : 100 };
  return svg("svg", { ...size, role: "img", "aria-label": "The parts in order" }, lanes, lines, boxes);
}

function partsSection() {
  const DRAWN_PARTS = 200;
  const { links, target, crossing_bytes: crossing, unsupported } = report.partition;
  const parts = report.partition.parts.map((part, index) => ({ ...part, index }));
  const picture = () =>
    partsPicture(
      parts.slice(0, DRAWN_PARTS),
      links.filter((link) => link.to < DRAWN_PARTS),
    );
  const cut = parts.length > DRAWN_PARTS && ` The picture has the first ${DRAWN_PARTS} parts.`;
  return [
    live(() => note(`Split for ${target}. Across the cuts: ${bytes(at(crossing))}${atTheseSizes()}.`, cut)),
    html("div", { class: "scroll" }, live(picture)),
    table(
      parts,
      [
        partColumn("#", "index"),
        { title: "Side", get: (part) => (part.supported ? "supported" : "fallback") },
        figureColumn("Nodes", "nodes", exact),
        figureColumn("MACs", "macs", count),
        figureColumn("Weights", "weight_bytes", bytes),
        figureColumn("Peak", "peak_bytes", bytes),
        figureColumn("In", "input_bytes", bytes),
        figureColumn("Out", "output_bytes", bytes),
        { title: "Operators", get: (part) => operatorsOf(part).join(", "), draw: commonestOperators },
      ],
      { holds: (part) => holdsSelection(part.index) },
    ),
    unsupported.length > 0 && [
      subheading("On the fallback side"),
      table(unsupported, [
        textColumn("Node", "node", (offender) => nodeDescribed(offender.node)),
        figureColumn("Part", "part", exact),
        proseColumn("Reason", "reason"),
      ]),
    ],
  ];
}

section({
  title: "Parts",
  when: report.partition?.unsupported.length || report.partition?.parts.length > 1,
  fields: ["partition"],
  draw: partsSection,
});
