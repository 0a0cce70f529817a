"use strict";
// Draws some nodes of a drawing with the tensors around them. dagre lays them out.

/** The width of a character of the picture's monospaced font, in pixels. */
const CHARACTER_WIDTH = 6.7;
const LINE_HEIGHT = 14;
const LABEL_LENGTH = 26;
/** Of the inputs, and of the outputs, of one node that lead out of the picture. */
const DRAWN_ENDS = 6;
/** Of the constants, and of the attributes, in the box of a node. */
const LISTED_LINES = 4;

/** Such as `float 1×3×224×224`. */
function typeLabel(drawing, tensor) {
  const label = shapesAt(drawing.type(tensor))
    .replace("[]", "")
    .replace(/\[(.*)\]$/, " $1")
    .replaceAll(", ", "×");
  return clipped(label, LABEL_LENGTH);
}

/** The elements of a constant if they fit, and else its type. */
function constantLabel(drawing, tensor) {
  const elements = drawing.elements(tensor);
  return elements && elements.length <= LABEL_LENGTH ? elements : typeLabel(drawing, tensor);
}

/** What there is to draw: boxes for the nodes and for the tensors at the edge, and the arrows between them. */
function boxesAndArrows(drawing, nodes, { focus, hasAttributes }) {
  const drawn = new Set(nodes);
  const boxes = new Map();
  const arrows = [];
  const tensorBox = (tensor) => {
    const name = clipped(drawing.tensors.name[tensor] || "(no name)", LABEL_LENGTH);
    boxes.set(`t${tensor}`, { tensor, lines: [name, typeLabel(drawing, tensor)] });
    return `t${tensor}`;
  };
  // A tensor is only an arrow, unless it is selected or enters or leaves the picture.
  const isBox = (tensor) => tensor === focus || !drawn.has(drawing.producers[tensor]);
  const leaves = (tensor) => drawing.isResult(tensor) || !drawing.readers[tensor].some((node) => drawn.has(node));

  for (const node of nodes) {
    const inputs = [...new Set(drawing.nodes.inputs[node])];
    const constants = inputs.filter((tensor) => drawing.isConstant(tensor) && tensor !== focus);
    // A node without any name is called by its operator.
    const lines = [...new Set([drawing.operator(node), drawing.nodes.name[node]])].map((line) =>
      clipped(line, LABEL_LENGTH),
    );
    const attributes = hasAttributes ? drawing.attributes(node).split("\n").filter(Boolean) : [];
    lines.push(...attributes.slice(0, LISTED_LINES).map((attribute) => clipped(attribute, LABEL_LENGTH)));
    lines.push(...constants.slice(0, LISTED_LINES).map((tensor) => `· ${constantLabel(drawing, tensor)}`));

    const computed = inputs.filter((tensor) => !constants.includes(tensor));
    const entering = computed.filter(isBox);
    const leaving = drawing.nodes.outputs[node].filter((tensor) => tensor === focus || leaves(tensor));
    const fewOf = (tensors) => tensors.filter((tensor, index) => index < DRAWN_ENDS || tensor === focus);
    for (const tensor of computed.filter((tensor) => !isBox(tensor))) {
      arrows.push({ from: `n${drawing.producers[tensor]}`, to: `n${node}`, tensor, label: typeLabel(drawing, tensor) });
    }
    fewOf(entering).forEach((tensor) => arrows.push({ from: tensorBox(tensor), to: `n${node}`, tensor }));
    fewOf(leaving).forEach((tensor) => arrows.push({ from: `n${node}`, to: tensorBox(tensor), tensor }));

    const undrawn = (tensors, few) => tensors.length - few.length;
    const more =
      undrawn(entering, fewOf(entering)) +
      undrawn(leaving, fewOf(leaving)) +
      Math.max(constants.length - LISTED_LINES, 0);
    if (more) lines.push(`+ ${plural(more, "tensor")}`);
    const readers = drawing.nodes.outputs[node]
      .filter((tensor) => !leaves(tensor))
      .flatMap((tensor) => drawing.readers[tensor]);
    const hidden = readers.filter((reader) => !drawn.has(reader)).length;
    if (hidden) lines.push(`+ ${plural(hidden, "reader")}`);
    boxes.set(`n${node}`, { node, lines });
  }
  const loose = nodes.length || focus !== undefined ? [focus] : drawing.results;
  loose.filter((tensor) => tensor !== undefined).forEach(tensorBox);
  return { boxes, arrows };
}

/** Sets the centre of each box and the `points` of each arrow, and gives the size of the whole. */
function layOut(boxes, arrows) {
  const layout = new dagre.graphlib.Graph({ multigraph: true });
  layout.setGraph({ nodesep: 16, edgesep: 10, ranksep: 22, marginx: 8, marginy: 8 });
  for (const [id, box] of boxes) {
    box.width = CHARACTER_WIDTH * largest(box.lines.map((line) => line.length)) + 18;
    box.height = LINE_HEIGHT * box.lines.length + 8;
    layout.setNode(id, box);
  }
  arrows.forEach((arrow, index) => {
    if (arrow.label) Object.assign(arrow, { width: CHARACTER_WIDTH * arrow.label.length, height: 10, labelpos: "c" });
    layout.setEdge(arrow.from, arrow.to, arrow, String(index));
  });
  dagre.layout(layout);
  return layout.graph();
}

/** A smooth line along some points, and the head at its end. */
function arrowPaths(points) {
  const spell = ({ x, y }) => `${x.toFixed(1)} ${y.toFixed(1)}`;
  const between = (a, b) => ({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
  const bends = points
    .slice(1, -1)
    .map((point, index) => `Q${spell(point)} ${spell(between(point, points[index + 2]))}`);
  const end = points.at(-1);
  const angle = Math.atan2(end.y - points.at(-2).y, end.x - points.at(-2).x);
  const barb = (turn) => spell({ x: end.x - 7 * Math.cos(angle + turn), y: end.y - 7 * Math.sin(angle + turn) });
  return [
    svg("path", { class: "line", d: `M${spell(points[0])}${bends.join("")}L${spell(end)}` }),
    svg("path", { class: "head", d: `M${spell(end)}L${barb(0.45)}L${barb(-0.45)}Z` }),
  ];
}

/**
 * A picture of `nodes`. `colour(node)` is one of the `colourings`. With a `subject`, which it marks, it is a part of
 * the page's graph, and all in it can be selected. Without, the nodes show their attributes.
 */
function picture(drawing, nodes, { colour, subject }) {
  const { boxes, arrows } = boxesAndArrows(drawing, nodes, { focus: subject?.tensor, hasAttributes: !subject });
  if (!boxes.size) return note("Nothing.");
  const { width, height } = layOut(boxes, arrows);
  const tensorTip = (tensor) => `${drawing.tensors.name[tensor]}\n${shapesAt(drawing.type(tensor))}`;
  const nodeTip = (node) => `${drawing.operator(node)} ${drawing.nodes.name[node]}\n${drawing.attributes(node)}`;
  const selects = (own) => subject && { click: (event) => (showTip(event), select(own)) };

  const drawArrow = ({ tensor, points, label, x, y }) =>
    svg(
      "g",
      { class: "arrow", ...withTip(tensorTip(tensor)), ...selects({ tensor }) },
      arrowPaths(points),
      label && svg("text", { x, y: y + 3 }, label),
    );

  function drawBox({ node, tensor, lines, x, y, width, height }) {
    const isNode = node !== undefined;
    const isMarked = subject && (isNode ? node === subject.node : tensor === subject.tensor);
    const paint = isNode ? colour(node) : { colour: GREY, strength: 0 };
    const top = y - height / 2;
    const attributes = {
      class: `${isNode ? "node" : "tensor"}${isMarked ? " marked" : ""}`,
      style: `--colour: ${paint.colour}; --strength: ${100 * (paint.strength ?? 0.22)}%`,
      ...withTip(isNode ? nodeTip(node) : tensorTip(tensor)),
      ...selects(isNode ? { node } : { tensor }),
    };
    return svg(
      "g",
      attributes,
      svg("rect", { x: x - width / 2, y: top, width, height, rx: isNode ? 5 : 16 }),
      lines.map((line, row) => svg("text", { x, y: top + LINE_HEIGHT * (row + 1) }, line)),
    );
  }

  // It shrinks a little to fit, and beyond that scrolls.
  const style = `width: clamp(${0.75 * width}px, 100%, ${width}px)`;
  const root = svg("svg", { class: "picture", viewBox: `0 0 ${width} ${height}`, style, role: "img" });
  return fill(root, { "aria-label": plural(nodes.length, "node") }, [
    arrows.map(drawArrow),
    [...boxes.values()].map(drawBox),
  ]);
}
