"use strict";
{
  const { profile } = report;
  const withShare = (title, key, format) => figureColumn(title, key, format, () => profileTotals()[key]);
  const flopsShare = (row) => share(at(row.flops), profileTotals().flops);
  const costs = [
    withShare("MACs", "macs", count),
    figureColumn("FLOPs", "flops", count),
    { title: "Share", get: flopsShare, format: percent, bar: flopsShare },
    withShare("Parameters", "parameters", count),
    withShare("Memory", "memory_bytes", bytes),
    figureColumn("Moved", "moved_bytes", bytes),
  ];
  const shapes = (title, key) => ({ title, get: (node) => shapesAt(node[key]) });

  section({
    title: "Nodes",
    when: profile,
    fields: ["profile"],
    draw: () => [
      live(() =>
        note(
          "Memory is a node's outputs and the weights that it is first to use. ",
          `In all, memory is ${bytes(profileTotals().memory_bytes)} and moved is ${bytes(profileTotals().moved_bytes)}.`,
          profile.hidden.length > 0 && ` Not listed, but included in the totals: ${profile.hidden.join(", ")}.`,
        ),
      ),
      table(
        profile.nodes,
        [
          figureColumn("#", "step", exact),
          textColumn("Name", "name", (node) => nodeNamed(node.name, node.step)),
          textColumn("Type", "operator"),
          ...costs,
          shapes("Inputs", "input_shapes"),
          shapes("Outputs", "output_shapes"),
        ],
        { page: 20, sortBy: "FLOPs" },
      ),
    ],
  });

  section({
    title: "Cost by operator",
    when: profile,
    draw() {
      const columns = [textColumn("Operator", "operator"), figureColumn("Nodes", "nodes", exact), ...costs];
      return table(profile.operators, columns, { sortBy: "FLOPs" });
    },
  });

  section({
    title: "Cache",
    when: profile?.cache,
    draw() {
      const { tensors, bytes_per_token: perToken, prompt, token } = profile.cache;
      const runs = [prompt && { ...prompt, name: "prompt" }, token && { ...token, name: "one token" }].filter(Boolean);
      const useButton = (run) =>
        html(
          "button",
          { class: "action", title: plainText(run.sizes), click: () => useSizes(run.sizes) },
          "Use its sizes",
        );
      return [
        live(() =>
          note(
            `${bytes(at(perToken))} for each token, in ${plural(tensors.length, "tensor")}. Each run below has sizes of its own.`,
          ),
        ),
        table(runs, [
          textColumn("Run", "name"),
          figureColumn("Past tokens", "past_tokens", exact),
          figureColumn("New tokens", "new_tokens", exact),
          figureColumn("MACs", "macs", count),
          figureColumn("FLOPs", "flops", count),
          figureColumn("Moved", "moved_bytes", bytes),
          figureColumn("Peak", "peak_bytes", bytes),
          figureColumn("Cache", "cache_bytes", bytes),
          { title: "Sizes", get: (run) => plainText(run.sizes), draw: useButton },
        ]),
        fold("Its tensors", () => plain(tensors)),
      ];
    },
  });

  section({
    title: "Shared weights",
    when: profile?.shared_weights.length,
    draw() {
      const LISTED_USERS = 3;
      const users = ({ users }) => [
        users.slice(0, LISTED_USERS).map((name) => [link(name, nodeNamed(name), 28), " "]),
        users.length > LISTED_USERS && `and ${exact(users.length - LISTED_USERS)} more`,
      ];
      return table(profile.shared_weights, [
        textColumn("Weight", "name", (weight) => tensorNamed(weight.name)),
        figureColumn("Parameters", "parameters", count),
        figureColumn("Bytes", "bytes", bytes),
        { title: "Uses", get: (weight) => weight.users.length, format: exact },
        { title: "Users", get: (weight) => weight.users.join(", "), draw: users },
      ]);
    },
  });

  const symbols = Object.entries(report.symbols ?? {}).map(([name, source]) => ({ name, ...source }));
  section({
    title: "Symbols",
    when: symbols.length,
    fields: ["symbols"],
    draw: () => [
      note("Where the generated names in formulas come from."),
      table(symbols, [
        textColumn("Symbol", "name"),
        textColumn("Tensor", "tensor", (symbol) => tensorNamed(symbol.tensor)),
        figureColumn("Axis", "axis", exact),
        figureColumn("Element", "element", exact),
        textColumn("The input calls it", "spelling"),
      ]),
    ],
  });
}
