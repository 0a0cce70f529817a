"use strict";
{
  const profile = report.profile;
  const column = (title, key, format, share) => ({ title, get: (row) => row[key], format, bar: (row) => row[share] });
  const costs = [
    column("MACs", "macs", count, "macs_share"),
    column("FLOPs", "flops", count),
    column("Share", "flops_share", percent, "flops_share"),
    column("Parameters", "parameters", count, "parameters_share"),
    column("Memory", "memory_bytes", bytes, "memory_share"),
    column("Moved", "moved_bytes", bytes),
  ];

  section({
    title: "Nodes",
    when: profile,
    draw: () => [
      note("Memory is a node's outputs and the weights that it is first to use." +
        (profile.hidden.length ? ` Not listed, but included in the totals: ${profile.hidden.join(", ")}.` : "")),
      table(profile.nodes, [
        column("#", "step", exact),
        column("Name", "name"),
        column("Type", "operator"),
        ...costs,
        column("Inputs", "input_shapes"),
        column("Outputs", "output_shapes"),
      ], { page: 20, sortBy: isNumber(profile.flops) && "FLOPs" }),
    ],
  });

  section({
    title: "Cost by operator",
    when: profile,
    draw: () => table(profile.operators, [column("Operator", "operator"), column("Nodes", "nodes", exact), ...costs]),
  });

  section({
    title: "Shared weights",
    when: profile?.shared_weights.length,
    draw: () => table(profile.shared_weights, [
      column("Weight", "name"),
      column("Parameters", "parameters", count),
      column("Bytes", "bytes", bytes),
      { title: "Uses", get: (weight) => weight.users.length, format: exact },
      { title: "Users", get: (weight) => weight.users.join(", ") },
    ]),
  });

  const symbols = Object.entries(report.symbols ?? {}).map(([name, source]) => ({ name, ...source }));
  section({
    title: "Symbols",
    when: symbols.length,
    draw: () => [
      note("Where the generated names in formulas come from."),
      table(symbols, [column("Symbol", "name"), column("Tensor", "tensor"), column("Axis", "axis", exact), column("Element", "element", exact)]),
    ],
  });
}
