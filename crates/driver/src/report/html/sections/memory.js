"use strict";
{
  const memory = report.memory ?? {};
  const steps = (length) => ({ min: 0, max: length, format: exact, title: "node, in the order of the graph" });
  const room = (most) => ({ min: 0, max: Math.max(most, 1) * 1.06, base: 2, format: bytes });
  const nodeAt = (step) => nodeNamed(memory.nodes[step], step);
  const peakNode = () => link(memory.nodes[memoryPeak().step], nodeAt(memoryPeak().step));
  const whyUnknown = () => usedMemory().find((figure) => !isNumber(figure)).unknown;
  const ZOOM = "Drag to zoom, double-click to go back.";

  /** The top edge of the chart, as a path. Nodes that share a pixel show as the highest of them. */
  function skyline(used, x, y) {
    const stride = Math.ceil(1 / (x.at(1) - x.at(0)));
    let path = "";
    for (let step = x.min; step < x.max; step += stride) {
      path += `V${y.at(largest(used.slice(step, step + stride))).toFixed(1)}H${x.at(step + stride).toFixed(1)}`;
    }
    return `M${x.at(x.min) - 1} ${y.at(0)}${path}`;
  }

  function memoryChart() {
    const used = usedMemory();
    const peak = memoryPeak();
    return (
      peak && {
        x: steps(used.length),
        y: room(peak.bytes),
        draw(x, y) {
          const edge = skyline(used, x, y);
          return [
            svg("path", { d: `${edge}V${y.at(0)}Z`, fill: "var(--c0)", opacity: 0.22 }),
            svg("path", { d: edge, fill: "none", stroke: "var(--c0)", "stroke-width": 1.3 }),
            svg("circle", { cx: x.at(peak.step + 0.5), cy: y.at(peak.bytes), r: 4, fill: "var(--c1)" }),
          ];
        },
        highlight(x, y) {
          const step = isMemoryOfGraph
            ? outermost(selection.node)
            : memory.nodes.indexOf(graph.nodes.name[selection.node]);
          return step >= 0 && svg("path", { d: `M${x.at(step + 0.5)} ${y.at(0)}V0` });
        },
        find(x, _, point) {
          const step = Math.floor(x.valueAt(point.x));
          return { tip: `${memory.nodes[step]}\n${exact(used[step])} bytes in use`, subject: nodeAt(step) };
        },
      }
    );
  }

  section({
    title: "Memory over time",
    when: memory.used_memory?.length,
    half: true,
    fields: ["memory"],
    draw() {
      const caption = () =>
        memoryPeak()
          ? note("The peak is at ", peakNode(), `${atTheseSizes()}. ${ZOOM}`)
          : note(`The peak is unknown: ${whyUnknown()}.`);
      const columns = [
        { title: "#", get: (step) => step, format: exact },
        { title: "Node", get: (step) => memory.nodes[step], subject: nodeAt },
        { title: "Bytes", get: (step) => usedMemory()[step], format: bytes },
      ];
      const list = () => table([...memory.nodes.keys()], columns, { page: 7 });
      const chart = plot({ label: "Bytes in use at each node", zooms: true, describe: memoryChart });
      return [live(caption), chart, memoryPeak() ? fold("As a table", list) : list()];
    },
  });

  /** A buffer's rectangle in whole pixels, of which it gets at least one. */
  function rectangle({ first, last, offset, bytes }, x, y) {
    const left = Math.round(x.at(Math.max(first, x.min)));
    const bottom = Math.round(y.at(offset));
    const width = Math.max(1, Math.round(x.at(Math.min(last + 1, x.max))) - left);
    const height = Math.max(1, bottom - Math.round(y.at(offset + bytes)));
    return `M${left} ${bottom}h${width}v${-height}h${-width}Z`;
  }

  function arenaChart() {
    if (!arena()) return undefined;
    const { buffers, bytes: size } = arena();
    const isVisible = (buffer, x) => buffer.last >= x.min && buffer.first < x.max;
    return {
      x: steps(largest(buffers.map((buffer) => buffer.last)) + 1),
      y: room(size),
      // One path for each colour, and each rectangle once, since a large model has far more buffers than pixels.
      draw(x, y) {
        const drawn = new Set();
        const paths = Array(COLOURS).fill("");
        buffers.forEach((buffer, index) => {
          const shape = buffer.bytes > 0 && isVisible(buffer, x) && rectangle(buffer, x, y);
          if (!shape || drawn.has(shape)) return;
          drawn.add(shape);
          paths[index % COLOURS] += shape;
        });
        return paths.map((d, colour) => svg("path", { d, fill: `var(--c${colour})`, opacity: 0.85 }));
      },
      highlight(x, y) {
        const selected = buffers.filter((buffer) => isSelected(buffer.subject) && isVisible(buffer, x));
        return selected.map((buffer) => svg("path", { d: rectangle(buffer, x, y), "aria-label": buffer.name }));
      },
      find(x, y, point) {
        const step = Math.floor(x.valueAt(point.x));
        const place = y.valueAt(point.y);
        const found = buffers.find(
          (it) => it.first <= step && step <= it.last && it.offset <= place && place < it.offset + it.bytes,
        );
        const extent = found && `${exact(found.bytes)} bytes at offset ${exact(found.offset)}`;
        return (
          found && { tip: `${found.name}\n${extent}\nnodes ${found.first} to ${found.last}`, subject: found.subject }
        );
      },
    };
  }

  function arenaCaption() {
    if (arena()?.isPlanned)
      return note(`${plural(arena().buffers.length, "buffer")} at multiples of ${memory.alignment} bytes. ${ZOOM}`);
    const sketch = arena() && ` This is a sketch of the main graph's tensors${atTheseSizes()}, each in the lowest gap.`;
    return note(`There is no plan: ${memory.arena_bytes.unknown}.`, sketch);
  }

  section({
    title: "Arena",
    when: memory.buffers,
    half: true,
    draw: () => [
      live(arenaCaption),
      plot({ label: "The offset and lifetime of each buffer", zooms: true, describe: arenaChart }),
    ],
  });

  function peakCaption() {
    if (!memoryPeak()) return note(`The peak is unknown: ${whyUnknown()}.`);
    const unlisted = !aliveAtPeak().length && " The graph changed after it was measured, so its tensors are not known.";
    const ends = ` The model's inputs and outputs take ${bytes(at(memory.io_used_memory))}.`;
    return note(`${bytes(memoryPeak().bytes)} are alive at `, peakNode(), `${atTheseSizes()}.`, unlisted, ends);
  }

  section({
    title: "At the peak",
    when: memory.alive_at_peak?.length,
    half: true,
    draw: () => [
      live(peakCaption),
      table(
        aliveAtPeak,
        [
          textColumn("Tensor", "name", (tensor) => tensor.subject),
          figureColumn("Bytes", "bytes", bytes, () => memoryPeak().bytes),
        ],
        { page: 8, sortBy: "Bytes" },
      ),
    ],
  });
}
