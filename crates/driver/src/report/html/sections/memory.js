"use strict";
{
  const memory = report.memory ?? {};
  const steps = (length) => ({ min: 0, max: length, format: exact, title: "node, in the order of the graph" });
  const room = (most) => ({ min: 0, max: Math.max(most, 1) * 1.06, base: 2, format: bytes });
  const ZOOM = "Drag to zoom, double-click to go back.";

  section({
    title: "Memory over time",
    when: memory.used_memory?.length,
    half: true,
    draw() {
      const { used_memory: used, nodes, peak_step: peak } = memory;
      if (!used.every(isNumber)) {
        const columns = [{ title: "Node", get: (step) => nodes[step] }, { title: "Bytes", get: (step) => used[step], format: bytes }];
        return [note("Not all sizes are numbers. Pin the dims with --dim or --input-shape for a chart."), table([...used.keys()], columns, { page: 7 })];
      }
      const chart = plot({
        label: "Bytes in use at each node",
        x: steps(used.length),
        y: room(largest(used)),
        zoom: true,
        draw(x, y) {
          const line = used.map((size, step) => `V${y.at(size).toFixed(1)}H${x.at(step + 1).toFixed(2)}`).join("");
          return [
            svg("path", { d: `M${x.at(0)} ${y.at(0)}${line}V${y.at(0)}Z`, fill: "var(--c0)", opacity: 0.22 }),
            svg("path", { d: `M${x.at(0)} ${y.at(used[0])}${line}`, fill: "none", stroke: "var(--c0)", "stroke-width": 1.3 }),
            svg("circle", { cx: x.at(peak + 0.5), cy: y.at(used[peak]), r: 4, fill: "var(--c1)" }),
          ];
        },
        tip(x, _, point) {
          const step = Math.floor(x.valueAt(point.x));
          return `${nodes[step]}\n${exact(used[step])} bytes in use`;
        },
      });
      return [note(`The peak is at ${nodes[peak]}. ${ZOOM}`), chart];
    },
  });

  section({
    title: "Arena",
    when: memory.buffers,
    half: true,
    draw() {
      const { buffers, arena_bytes: size, alignment } = memory;
      if (!isNumber(size)) return note(`There is no plan: ${size.unknown}.`);
      const chart = plot({
        label: "The offset and lifetime of each buffer",
        x: steps(largest(buffers.map((buffer) => buffer.last)) + 1),
        y: room(size),
        zoom: true,
        // One path for each colour, since ten thousand elements would slow the page down.
        draw(x, y) {
          const paths = Array(6).fill("");
          buffers.forEach(({ first, last, offset, bytes }, index) => {
            const [left, right, low, high] = [x.at(first), x.at(last + 1), y.at(offset), y.at(offset + bytes)];
            paths[index % paths.length] += `M${left.toFixed(2)} ${low.toFixed(2)}H${right.toFixed(2)}V${high.toFixed(2)}H${left.toFixed(2)}Z`;
          });
          return paths.map((d, colour) => svg("path", { d, fill: `var(--c${colour})`, opacity: 0.85 }));
        },
        tip(x, y, point) {
          const [step, at] = [Math.floor(x.valueAt(point.x)), y.valueAt(point.y)];
          const found = buffers.find((it) => it.first <= step && step <= it.last && it.offset <= at && at < it.offset + it.bytes);
          return found && `${found.name}\n${exact(found.bytes)} bytes at offset ${exact(found.offset)}\nnodes ${found.first} to ${found.last}`;
        },
      });
      return [note(`${exact(buffers.length)} buffers at multiples of ${alignment} bytes. ${ZOOM}`), chart];
    },
  });

  section({
    title: "At the peak",
    when: memory.alive_at_peak?.length,
    half: true,
    draw: () => [
      note(`The tensors that are alive at ${memory.nodes[memory.peak_step]}.`),
      table(memory.alive_at_peak, [
        { title: "Tensor", get: (tensor) => tensor.name },
        { title: "Bytes", get: (tensor) => tensor.bytes, format: bytes, bar: (tensor) => tensor.bytes / memory.peak_bytes || null },
      ], { page: 8 }),
    ],
  });
}
