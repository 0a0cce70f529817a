"use strict";
// The panel beside the sections: the neighbourhood of the selected node or tensor, or a rewrite of the selected rule.
{
  const LISTED_TENSORS = 12;
  const LISTED_MATCHES = 8;
  const REACHES = [1, 2, 3, 5, 8];

  const panel = document.getElementById("graph");
  const content = html("div", { class: "content" });
  const matches = html("div", { class: "matches" });
  const menu = (name, options, chosen) =>
    html(
      "select",
      { name, change: draw },
      options.map((option) => html("option", { selected: option === chosen }, option)),
    );
  const colouring = menu("colour", [...colourings.keys()]);
  const reach = menu("reach", REACHES, 3);
  const settings = html(
    "div",
    { class: "controls" },
    html("label", {}, "Colour by ", colouring),
    html("label", {}, "Steps ", reach),
  );

  /** The nodes and tensors whose names hold a text, with those that are just that text first. */
  function find(text) {
    const wanted = text.trim().toLowerCase();
    if (!wanted) return [];
    const among = (names, kind, matches) => {
      const found = [];
      for (let index = 0; index < names.length && found.length < LISTED_MATCHES; index += 1) {
        if (matches(names[index].toLowerCase())) found.push({ kind, name: names[index], subject: { [kind]: index } });
      }
      return found;
    };
    const both = (matches) => [
      ...among(graph.nodes.name, "node", matches),
      ...among(graph.tensors.name, "tensor", matches),
    ];
    const found = [...both((name) => name === wanted), ...both((name) => name !== wanted && name.includes(wanted))];
    return found.slice(0, LISTED_MATCHES);
  }

  const search = html("input", {
    type: "search",
    placeholder: "Find a node or tensor",
    "aria-label": "Find a node or tensor",
    input() {
      const lines = find(search.value).map(({ kind, name, subject }) =>
        html("div", {}, link(name, subject), ` ${kind}`),
      );
      refill(matches, lines.length || !search.value.trim() ? lines : note("No name has that."));
    },
    keydown: (event) => event.key === "Enter" && select(find(search.value)[0]?.subject),
  });

  function listOf(items, line) {
    const more = items.length - LISTED_TENSORS;
    const lines = items.slice(0, LISTED_TENSORS).map((item) => html("div", {}, line(item)));
    return items.length > 0 && [lines, more > 0 && `and ${exact(more)} more`];
  }

  function nodeFacts(node) {
    const tensorLine = (tensor) => [tensorLink(tensor, 30), ` ${graph.elements(tensor) || typeLabel(graph, tensor)}`];
    const name = graph.nodes.name[node];
    const kept = report.precision?.kept.find((own) => own.node === name && nodeNamed(name));
    const isOuter = node < mainNodeCount;
    return facts([
      ["FLOPs", isOuter && count(at(graph.flops[node]))],
      ["In a body of", !isOuter && nodeLink(graph.owners[node - mainNodeCount])],
      ["Part", colourings.has("part") && colourByPart(node).label],
      ["Kept", kept && report.precision.explanations[kept.reason]],
      ["Attributes", graph.attributes(node)],
      ["Inputs", listOf(graph.nodes.inputs[node], tensorLine)],
      ["Outputs", listOf(graph.nodes.outputs[node], tensorLine)],
    ]);
  }

  function tensorFacts(tensor) {
    const producer = graph.producers[tensor];
    const type = graph.type(tensor);
    const outputNames = graph.output_names.filter((_, index) => graph.results[index] === tensor);
    return facts([
      ["Type", shapesAt(type)],
      ["At any size", type !== shapesAt(type) && clipped(type, 400)],
      ["Elements", graph.elements(tensor)],
      ["From", producer >= 0 ? nodeLink(producer) : graph.isConstant(tensor) ? "a constant" : "an input"],
      ["Read by", listOf(graph.readers[tensor], (node) => nodeLink(node))],
      ["Output", outputNames.join(", ")],
    ]);
  }

  function legend(nodes, colour) {
    const entries = new Map(nodes.map(colour).map((paint) => [paint.label, paint]));
    const inOrder = [...entries.values()].sort(
      (a, b) => (b.least ?? -1) - (a.least ?? -1) || collator.compare(a.label, b.label),
    );
    const entry = ({ label, colour, strength = 0.22 }) =>
      html("span", { style: `--colour: ${colour}; --strength: ${100 * strength}%` }, label);
    return html("div", { class: "legend" }, inOrder.map(entry));
  }

  const heading = (kind, name) => html("h3", {}, html("span", {}, legible(kind)), " ", legible(name));

  function surroundings(subject) {
    const { node, tensor } = subject;
    const nodes = neighbourhood(subject, Number(reach.value));
    const colour = colourings.get(colouring.value);
    return [
      tensor === undefined
        ? heading(graph.operator(node), graph.nodes.name[node])
        : heading("Tensor", graph.tensors.name[tensor]),
      html("div", { class: "canvas" }, picture(graph, nodes, { colour, subject })),
      legend(nodes, colour),
      html("div", { class: "facts" }, tensor === undefined ? nodeFacts(node) : tensorFacts(tensor)),
    ];
  }

  function rewrite(rule) {
    const example = rewrites.examples?.[rule];
    const side = (title, drawing, colour) =>
      html(
        "figure",
        {},
        html("figcaption", {}, title, drawing.is_cut && ", in part"),
        picture(linked(drawing), [...drawing.nodes.name.keys()], { colour: () => ({ colour }) }),
      );
    const change = example?.change;
    const others = [...new Set(example?.rules)].filter((other) => other !== rule);
    return [
      heading("Rule", rule),
      note(rewrites.rules[rule]),
      example && note(`Its first rewrite: ${example.place}`),
      others.length > 0 && note(`It was made together with ${others.join(", ")}, so the picture may show their work.`),
      change
        ? html(
            "div",
            { class: "canvas rewrite" },
            side("Before", change.before, "var(--c1)"),
            side("After", change.after, "var(--c2)"),
          )
        : note("There is no picture of it: it changed no node, or the model is too large to compare."),
    ];
  }

  function draw() {
    const { subject } = selection;
    if (panel.hidden || !subject) return;
    settings.hidden = subject.rule !== undefined;
    refill(content, subject.rule === undefined ? surroundings(subject) : rewrite(subject.rule));
    const marked = content.querySelector(".marked")?.getBoundingClientRect();
    const canvas = content.querySelector(".canvas");
    if (!marked) return;
    const view = canvas.getBoundingClientRect();
    canvas.scrollBy(
      marked.x + marked.width / 2 - view.x - view.width / 2,
      marked.y + marked.height / 2 - view.y - view.height / 2,
    );
  }

  function setOpen(isOpen) {
    panel.hidden = !isOpen;
    toggle.ariaPressed = isOpen;
    draw();
  }

  const toggle = html("button", { class: "action", click: () => setOpen(panel.hidden) }, "Graph");
  const close = html("button", { class: "action", click: () => setOpen(false) }, "Close");
  document.querySelector(".masthead").append(toggle);
  fill(panel, {}, [html("div", { class: "controls" }, search, close), matches, settings, content]);

  // The graph opens at its costliest node, but nothing is selected in the tables until the reader selects it.
  const flops = graph.flops.map(at);
  const first = mainNodeCount ? { node: Math.max(0, flops.indexOf(largest(flops))) } : { tensor: 0 };
  if (graph.tensors.name.length) selection = { subject: first, tensors: [] };
  setOpen(matchMedia("(min-width: 1200px)").matches);
  figuresChanged.listen(draw);
  selectionChanged.listen(() => {
    refill(matches);
    setOpen(true);
  });
}
