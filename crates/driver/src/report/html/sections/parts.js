"use strict";

section({
  title: "Parts",
  when: report.partition?.unsupported.length,
  draw() {
    const { links, target, crossing_bytes } = report.partition;
    const parts = report.partition.parts.map((part, index) => ({ ...part, index }));
    const side = (part) => (part.supported ? "supported" : "fallback");
    const operators = (part) => Object.entries(part.operators).map(([name, nodes]) => `${name} ${nodes}`).join(", ");

    // Two lanes, in the order of running. A link that skips parts bends around its lane.
    const [left, step, wide, high, height] = [76, 104, 84, 46, 236];
    const x = (index) => left + index * step;
    const y = (index) => (parts[index].supported ? 44 : 146);
    const tip = (text) => ({ pointermove: (event) => showTip(event, text), pointerleave: (event) => showTip(event) });
    const heaviest = largest(links.map((link) => link.bytes).filter(isNumber)) || 1;
    const curve = ({ from, to }) => {
      if (y(from) !== y(to)) {
        const [x0, x1, y0, y1] = [x(from) + wide, x(to), y(from) + high / 2, y(to) + high / 2];
        const [reach, dip] = to - from > 1 ? [10, (y1 - y0) * 0.7] : [14, 0];
        return `M${x0} ${y0} C${x0 + reach} ${y0 + dip} ${x1 - reach} ${y1 - dip} ${x1} ${y1}`;
      }
      const [x0, x1, bend] = [x(from) + wide * 0.7, x(to) + wide * 0.3, Math.min(54, 20 + 4 * (to - from))];
      const [edge, away] = parts[from].supported ? [y(from), -bend] : [y(from) + high, bend];
      return `M${x0} ${edge} C${x0} ${edge + away} ${x1} ${edge + away} ${x1} ${edge}`;
    };
    const drawn = links.map((link) =>
      svg("path", {
        d: curve(link), fill: "none", stroke: "var(--faint)", opacity: 0.55,
        "stroke-width": 1.5 + (isNumber(link.bytes) ? (4 * link.bytes) / heaviest : 0),
        ...tip(`part ${link.from} to part ${link.to}\ntensors: ${link.tensors}\n${bytes(link.bytes)}`),
      }));
    const boxes = parts.map((part) => {
      const colour = part.supported ? "var(--c2)" : "var(--c1)";
      const line = (row, text) => svg("text", { x: x(part.index) + wide / 2, y: y(part.index) + row, "text-anchor": "middle" }, text);
      return svg("g", tip(`subgraph_${part.index}.onnx\n${operators(part)}\nMACs: ${count(part.macs)}`),
        svg("rect", { x: x(part.index), y: y(part.index), width: wide, height: high, rx: 7, fill: colour, "fill-opacity": 0.18, stroke: colour }),
        line(19, `part ${part.index}`), line(35, `${count(part.nodes)} ${part.nodes === 1 ? "node" : "nodes"}`));
    });
    const lanes = [svg("text", { x: 0, y: 71 }, "supported"), svg("text", { x: 0, y: 173 }, "fallback")];
    const picture = svg("svg", { width: x(parts.length), height, role: "img", "aria-label": "The parts in order" }, lanes, drawn, boxes);

    const size = (title, key) => ({ title, get: (part) => part[key], format: bytes });
    return [
      note(`Split for ${target}. Across the cuts: ${bytes(crossing_bytes)}.`),
      html("div", { class: "scroll" }, picture),
      table(parts, [
        { title: "#", get: (part) => part.index, format: exact },
        { title: "Side", get: side },
        { title: "Nodes", get: (part) => part.nodes, format: exact },
        { title: "MACs", get: (part) => part.macs, format: count },
        size("Weights", "weight_bytes"), size("Peak", "peak_bytes"), size("In", "input_bytes"), size("Out", "output_bytes"),
        { title: "Operators", get: operators },
      ]),
      table(report.partition.unsupported, [
        { title: "On the fallback side", get: (node) => node.node },
        { title: "Part", get: (node) => node.part, format: exact },
        { title: "Reason", get: (node) => node.reason },
      ]),
    ];
  },
});
