"use strict";
{
  const passes = new Map();
  const rules = new Map();
  for (const run of report.passes) {
    const { name } = run;
    if (!passes.has(name)) passes.set(name, { name, runs: 0, seconds: 0, rewrites: 0, change: 0 });
    const pass = passes.get(name);
    pass.runs += 1;
    pass.seconds += run.seconds;
    pass.change += run.nodes_after - run.nodes_before;
    for (const [rule, fired] of Object.entries(run.rules)) {
      if (!rules.has(rule)) rules.set(rule, { rule, pass: name, fired: 0, summary: rewrites.rules[rule] });
      rules.get(rule).fired += fired;
      pass.rewrites += fired;
    }
  }

  section({
    title: "Passes",
    when: passes.size,
    half: true,
    fields: ["passes"],
    draw() {
      const slowest = largest([...passes.values()].map((pass) => pass.seconds));
      const described = ({ name }) => html("span", { title: rewrites.passes[name] }, name);
      return [
        table(
          [...passes.values()],
          [
            { ...textColumn("Pass", "name"), draw: described },
            figureColumn("Runs", "runs", exact),
            figureColumn("Time", "seconds", time, () => slowest),
            figureColumn("Rewrites", "rewrites", exact),
            figureColumn("Nodes", "change", signed),
          ],
          { page: 16 },
        ),
        fold("Each run", () => plain(report.passes)),
      ];
    },
  });

  section({
    title: "Operators",
    when: report.operators?.length,
    half: true,
    fields: ["operators"],
    draw() {
      const most = largest(report.operators.map(({ before, after }) => Math.max(before, after)));
      return table(
        report.operators,
        [
          textColumn("Operator", "operator"),
          figureColumn("Before", "before", exact, () => most),
          figureColumn("After", "after", exact, () => most),
          { title: "Change", get: (row) => row.after - row.before, format: signed },
        ],
        { page: 16 },
      );
    },
  });

  section({
    title: "Rules",
    when: rules.size,
    draw: () => [
      note("Select a rule to see one of its rewrites."),
      table(
        [...rules.values()],
        [
          textColumn("Rule", "rule", ({ rule }) => ({ rule })),
          textColumn("Pass", "pass"),
          figureColumn("Rewrites", "fired", exact),
          proseColumn("What it does", "summary"),
        ],
        { sortBy: "Rewrites" },
      ),
    ],
  });
}
