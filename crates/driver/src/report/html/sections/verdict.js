"use strict";
{
  const { verdict, partition } = report;

  function headline() {
    if (verdict.accepted === "whole") return `${verdict.target} accepts the whole model.`;
    if (verdict.accepted === "refused") return `${verdict.target} refuses the model.`;
    const accepted = partition.parts.filter((part) => part.supported).length;
    return `${verdict.target} accepts ${accepted} of the model's ${partition.parts.length} parts; the rest needs another runtime.`;
  }

  /** The commands are those of the supported parts, in order. */
  function commandsByPart() {
    const commands = verdict.commands.values();
    const rows = partition.parts.map((part, index) => ({
      ...part,
      index,
      command: part.supported && commands.next().value,
    }));
    const runtime = (part) => (part.supported ? verdict.target : "another runtime");
    return [
      table(
        rows,
        [
          partColumn("Part", "index"),
          { title: "Runs on", get: runtime },
          figureColumn("Nodes", "nodes", exact),
          {
            title: "Command",
            get: (part) => part.command || "",
            wraps: true,
            draw: (part) => part.command && command(part.command),
          },
        ],
        { page: 8, holds: (part) => holdsSelection(part.index) },
      ),
      verdict.commands.length > 1 &&
        html("div", { class: "controls" }, copyButton(verdict.commands.join("\n"), "Copy all commands")),
    ];
  }

  function buildSizes() {
    const rows = Object.entries(verdict.sizes ?? {}).map(([name, [least, usual, greatest]]) => ({
      name,
      least,
      usual,
      greatest,
    }));
    const columns = ["least", "usual", "greatest"].map((key) => figureColumn(titleOf(key), key, exact));
    return (
      rows.length > 0 && [
        subheading("Sizes in the commands"),
        table(rows, [textColumn("Dim", "name"), ...columns], { page: 6 }),
      ]
    );
  }

  const refusals = () => [
    subheading("What it refuses"),
    table(
      verdict.refusals,
      [
        textColumn("Node", "node", (refusal) => nodeDescribed(refusal.node)),
        ...(verdict.accepted === "in-parts" ? [figureColumn("Part", "part", exact)] : []),
        textColumn("Kind", "kind"),
        proseColumn("Reason", "reason"),
      ],
      { page: 8 },
    ),
  ];

  section({
    title: "Verdict",
    when: verdict,
    fields: ["verdict"],
    draw: () => [
      html("p", { class: `headline ${verdict.accepted}` }, headline()),
      verdict.accepted === "in-parts" ? commandsByPart() : verdict.commands.map(command),
      verdict.notes.map(remark),
      verdict.refusals.length > 0 && refusals(),
      buildSizes(),
      fold("As the terminal showed it", () =>
        report.remarks.filter((text) => text.startsWith("Verdict: ")).map(remark),
      ),
    ],
  });

  section({
    title: "Repairs",
    when: report.repairs?.length,
    fields: ["repairs"],
    draw() {
      // `legalize` may run several times.
      const byRule = new Map();
      for (const repair of report.repairs) {
        const nodes = repair.nodes + (byRule.get(repair.rule)?.nodes ?? 0);
        byRule.set(repair.rule, { ...repair, nodes, summary: rewrites.rules[repair.rule] });
      }
      return table(
        [...byRule.values()],
        [
          textColumn("Repair", "rule", ({ rule }) => ({ rule })),
          figureColumn("Nodes", "nodes", exact),
          textColumn("Effect", "effect"),
          proseColumn("What it does", "summary"),
          proseColumn("Price", "price"),
        ],
        { page: 30 },
      );
    },
  });
}
