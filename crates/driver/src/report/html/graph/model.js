"use strict";
// The graph, and what is selected in it. Nodes and tensors are positions in a drawing's columns.

/** Adds the look-ups that a drawing lacks: each tensor's `producers` (-1 for none) and `readers`. */
function linked(drawing) {
  const { nodes, tensors } = drawing;
  const producers = new Int32Array(tensors.name.length).fill(-1);
  const readers = tensors.name.map(() => []);
  nodes.outputs.forEach((outputs, node) => outputs.forEach((tensor) => (producers[tensor] = node)));
  nodes.inputs.forEach((inputs, node) => {
    for (const tensor of inputs) if (readers[tensor].at(-1) !== node) readers[tensor].push(node);
  });
  return {
    ...drawing,
    producers,
    readers,
    isResult: Set.prototype.has.bind(new Set(drawing.results)),
    operator: (node) => drawing.texts[nodes.operator[node]],
    attributes: (node) => drawing.texts[nodes.attributes[node]],
    type: (tensor) => drawing.texts[tensors.type[tensor]],
    isConstant: (tensor) => tensors.value[tensor] != null,
    /** The elements of a constant, if they are few. */
    elements: (tensor) => drawing.texts[tensors.value[tensor]],
  };
}

/** The model as the pipeline left it: the nodes of the main graph in order, then those of its bodies. */
const graph = linked(readData("graph"));
const mainNodeCount = graph.flops.length;

/** The node of the main graph that is, or holds, a node. */
function outermost(node) {
  while (node >= mainNodeCount) node = graph.owners[node - mainNodeCount];
  return node;
}

/** A function that finds the position of a name. One that several share has none, since any of them might be meant. */
function finder(names) {
  let positions;
  return (name) => {
    if (!positions) {
      positions = new Map();
      names.forEach((own, position) => positions.set(own, positions.has(own) ? undefined : position));
    }
    return positions.get(name);
  };
}

const findNode = finder(graph.nodes.name);
const findTensor = finder(graph.tensors.name);
const findOutput = finder(graph.output_names);

// A subject is what can be selected: `{node}`, `{tensor}` or `{rule}`. These give none if the graph lacks the name.

function tensorNamed(name) {
  const tensor = graph.results[findOutput(name)] ?? findTensor(name);
  return tensor === undefined ? undefined : { tensor };
}

/** `step` is the node's position when it was measured. Later passes may have moved it. */
function nodeNamed(name, step) {
  const node = step !== undefined && graph.nodes.name[step] === name ? step : findNode(name);
  return node === undefined ? undefined : { node };
}

/** For a node as messages name it: "Relu `name`" or "the Relu that computes `tensor`". */
function nodeDescribed(description) {
  const name = /`(.*)`$/s.exec(description)?.[1];
  return name === undefined ? undefined : nodeNamed(name);
}

/** What is selected. A node brings its outputs along, and a tensor the node that computes it. */
let selection = { tensors: [] };
const selectionChanged = signal();

function select(subject) {
  if (!subject) return;
  if (subject.tensor !== undefined) {
    const producer = graph.producers[subject.tensor];
    selection = { subject, node: producer < 0 ? undefined : producer, tensors: [subject.tensor] };
  } else {
    selection = { subject, node: subject.node, tensors: graph.nodes.outputs[subject.node] ?? [] };
  }
  selectionChanged.send();
}

function isSelected(subject) {
  if (!subject) return false;
  if (subject.rule !== undefined) return subject.rule === selection.subject?.rule;
  return subject.tensor === undefined ? subject.node === selection.node : selection.tensors.includes(subject.tensor);
}

/** A name that selects its subject, if it has one. */
function link(name, subject, width) {
  const text = clipped(name, width);
  if (!subject) return html("span", { title: name }, text);
  const click = (event) => {
    event.stopPropagation();
    select(subject);
  };
  return html("button", { class: "link", title: name, click }, text);
}

const nodeLink = (node, width) => link(graph.nodes.name[node], { node }, width);
const tensorLink = (tensor, width) => link(graph.tensors.name[tensor] || "(no name)", { tensor }, width);

/** Of the nodes next to one tensor or node, this many are drawn: a mask may have thousands of readers. */
const DRAWN_BRANCHES = 6;
const DRAWN_NODES = 60;

/** The nodes up to `reach` steps before or after a subject. */
function neighbourhood(subject, reach) {
  const producersOf = (tensors) => tensors.map((tensor) => graph.producers[tensor]).filter((node) => node >= 0);
  const readersOf = (tensors) => tensors.flatMap((tensor) => graph.readers[tensor].slice(0, DRAWN_BRANCHES));
  const isTensor = subject.tensor !== undefined;
  const found = new Set(isTensor ? [] : [subject.node]);
  const takeNew = (nodes) => nodes.filter((node) => found.size < DRAWN_NODES && !found.has(node) && found.add(node));

  let inputs = isTensor ? [subject.tensor] : graph.nodes.inputs[subject.node];
  let outputs = isTensor ? [subject.tensor] : graph.nodes.outputs[subject.node];
  for (let step = 0; step < reach; step += 1) {
    const earlier = takeNew(producersOf(inputs).slice(0, 2 * DRAWN_BRANCHES));
    const later = takeNew(readersOf(outputs).slice(0, 2 * DRAWN_BRANCHES));
    inputs = earlier.flatMap((node) => graph.nodes.inputs[node]);
    outputs = later.flatMap((node) => graph.nodes.outputs[node]);
  }
  return [...found];
}

/** The first node of each part, if the graph is still the one that was split. */
const partStarts = new Map();
graph.parts.forEach((part, node) => partStarts.has(part) || partStarts.set(part, { node }));

const holdsSelection = (part) => selection.node !== undefined && graph.parts[outermost(selection.node)] === part;
