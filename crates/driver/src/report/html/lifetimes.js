"use strict";
// Memory at the present sizes: the peak, what is alive there, and where buffers lie.

/** Whether the graph is still the one whose memory was measured. */
const isMemoryOfGraph =
  report.memory?.nodes?.length === mainNodeCount &&
  report.memory.nodes.every((name, step) => name === graph.nodes.name[step]);

const usedMemory = derived(() => (report.memory?.used_memory ?? []).map(at));

/** The first node with the most bytes in use, as `{step, bytes}`. None if the bytes at some node are unknown. */
const memoryPeak = derived(() => {
  const used = usedMemory();
  if (!used.length || !used.every(isNumber)) return undefined;
  const most = largest(used);
  return { step: used.indexOf(most), bytes: most };
});

/** The graph's activations, each with its `name`, `subject`, `bytes`, and `first` and `last` node. */
function activations() {
  const { tensor: tensors, bytes, first, last } = graph.activations;
  return tensors.map((tensor, index) => ({
    name: graph.tensors.name[tensor],
    subject: { tensor },
    bytes: bytes[index],
    first: first[index],
    last: last[index],
  }));
}

const aliveAtPeak = derived(() => {
  const peak = memoryPeak();
  if (!peak) return [];
  const { peak_step: reportedStep, alive_at_peak: reported, nodes } = report.memory;
  if (!isMemoryOfGraph) {
    return peak.step === reportedStep
      ? reported.map((tensor) => ({ ...tensor, subject: tensorNamed(tensor.name) }))
      : [];
  }
  const alive = activations().filter(({ first, last }) => first <= peak.step && peak.step <= last);
  const rest = peak.bytes - sum(alive.map((tensor) => at(tensor.bytes)));
  return rest > 0
    ? [...alive, { name: `body of ${nodes[peak.step]}`, subject: { node: peak.step }, bytes: rest }]
    : alive;
});

/** With more buffers alive than this, a new one goes on top without a search for a gap. */
const SEARCHED_BUFFERS = 200;

/** Gives each buffer, in the order of their first nodes, the lowest offset that is free. */
function placeFirstFit(buffers) {
  let alive = [];
  let step = 0;
  for (const buffer of buffers) {
    const isSearched = alive.length <= SEARCHED_BUFFERS;
    if (buffer.first >= step + (isSearched ? 1 : SEARCHED_BUFFERS)) {
      step = buffer.first;
      alive = alive.filter((other) => other.last >= step);
    }
    const endBefore = (index) => (index ? alive[index - 1].offset + alive[index - 1].bytes : 0);
    const gap = isSearched ? alive.findIndex((other, index) => other.offset - endBefore(index) >= buffer.bytes) : -1;
    const index = gap < 0 ? alive.length : gap;
    buffer.offset = endBefore(index);
    alive.splice(index, 0, buffer);
  }
  return buffers;
}

/**
 * The arena as `{buffers, bytes, isPlanned}`. A plan needs pinned dims, so with dynamic ones the page lays the
 * activations out itself. None if that cannot be done either.
 */
const arena = derived(() => {
  const { buffers: planned, arena_bytes: size } = report.memory ?? {};
  if (isNumber(size)) {
    const subjectOf = (name) => tensorNamed(name) ?? nodeNamed(name.replace(/^body of /, ""));
    const buffers = planned.map((buffer) => ({ ...buffer, subject: subjectOf(buffer.name) }));
    return { buffers, bytes: size, isPlanned: true };
  }
  const buffers = isMemoryOfGraph ? activations() : [];
  buffers.forEach((buffer) => (buffer.bytes = at(buffer.bytes)));
  if (!buffers.length || !buffers.every((buffer) => isNumber(buffer.bytes))) return undefined;
  placeFirstFit(buffers);
  return { buffers, bytes: largest(buffers.map((buffer) => buffer.offset + buffer.bytes)), isPlanned: false };
});
