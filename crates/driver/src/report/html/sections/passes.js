"use strict";

section({
  title: "Passes",
  when: report.passes.length,
  half: true,
  draw() {
    const passes = report.passes.map((pass, index) => ({ ...pass, index }));
    const slowest = largest(passes.map((pass) => pass.seconds));
    return table(passes, [
      { title: "#", get: (pass) => pass.index + 1, format: exact },
      { title: "Pass", get: (pass) => pass.name },
      { title: "Time", get: (pass) => pass.seconds, format: time, bar: (pass) => pass.seconds / slowest },
      { title: "Before", get: (pass) => pass.nodes_before, format: exact },
      { title: "After", get: (pass) => pass.nodes_after, format: exact },
      { title: "Rules", get: (pass) => Object.entries(pass.rules).map(([rule, fired]) => `${rule} ${fired}`).join(", ") },
    ], { page: 16 });
  },
});

section({
  title: "Operators",
  when: report.operators?.length,
  half: true,
  draw() {
    const most = largest(report.operators.map(({ before, after }) => Math.max(before, after)));
    const nodes = (title, key) => ({ title, get: (row) => row[key], format: exact, bar: (row) => row[key] / most });
    return table(report.operators, [
      { title: "Operator", get: (row) => row.operator },
      nodes("Before", "before"),
      nodes("After", "after"),
      { title: "Change", get: (row) => row.after - row.before, format: (change) => (change > 0 ? "+" : "") + (change ? exact(change) : "") },
    ], { page: 16 });
  },
});
