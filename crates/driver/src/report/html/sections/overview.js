"use strict";

/** The profile's totals at the present sizes. Where a total's formula is too long, the nodes still add up. */
const profileTotals = derived(() => {
  const { profile } = report;
  function total(key) {
    const stated = at(profile[key]);
    if (isNumber(stated) || profile.hidden.length) return stated;
    const figures = profile.nodes.map((node) => at(node[key]));
    return figures.every(isNumber) ? sum(figures) : stated;
  }
  return Object.fromEntries(
    ["macs", "flops", "parameters", "memory_bytes", "moved_bytes"].map((key) => [key, total(key)]),
  );
});

/** A card for a figure at the present sizes, with its exact value or why it has none. */
function figureCard(label, figure, format, detail) {
  if (figure == null) return null;
  const value = at(figure);
  return card(label, format(value), value.unknown ?? detail ?? exact(value));
}

{
  const { passes, profile, memory, remarks, invocation } = report;

  function figureCards() {
    const before = passes[0]?.nodes_before;
    const after = passes.at(-1)?.nodes_after;
    const totals = profile && profileTotals();
    const atLeast = profile?.coverage.uncounted.length ? ", at least" : "";
    const rewritten = sum(passes.flatMap((pass) => Object.values(pass.rules)));
    const seconds = sum(passes.map((pass) => pass.seconds));
    const isOfRewriting = passes.length > 0 && !profile;
    return cards(
      figureCard("Nodes", after, exact, before === after ? "unchanged" : `from ${exact(before)}`),
      isOfRewriting && card("Rewrites", exact(rewritten), `in ${plural(passes.length, "run")} of passes`),
      isOfRewriting && card("Time in passes", time(seconds)),
      figureCard(`MACs${atLeast}`, totals?.macs, count),
      figureCard(`FLOPs${atLeast}`, totals?.flops, count),
      figureCard("Parameters", totals?.parameters, count, bytes(profile?.weight_bytes)),
      figureCard("Peak memory", memoryPeak()?.bytes ?? memory?.peak_bytes, bytes),
      isNumber(memory?.arena_bytes) && figureCard("Arena", memory.arena_bytes, bytes),
    );
  }

  /** Remarks that a section repeats in a better form are left to it. */
  function notices() {
    const isRepeated = (text) =>
      (report.verdict && text.startsWith("Verdict: ")) || (report.repairs && text.startsWith("Repair `"));
    const own = remarks.filter((text) => !isRepeated(text));
    const gaps = (profile?.coverage.uncounted ?? []).map(
      ({ operator, nodes, cause }) => `${nodes} ${operator}: ${cause}`,
    );
    const coverage = `The arithmetic of ${percent(profile?.coverage.share)} of the nodes is counted, and not that of:`;
    return gaps.length ? [...own, [coverage, ...gaps].join("\n")] : own;
  }

  function origin() {
    const dims = Object.entries(invocation.dims).map(([name, size]) => `${name}=${size}`);
    const shapes = Object.entries(invocation.input_shapes).map(([name, shape]) => `${name}:${shape.join("x")}`);
    const pins = [...dims, ...shapes].join(", ");
    const pipeline = invocation.pipeline ? `, with the pipeline ${invocation.pipeline}` : "";
    const made = `Made of ${report.model} by surgec ${invocation.surgec}${pipeline}.`;
    return html(
      "div",
      { class: "origin" },
      note(made, pins ? ` Pinned: ${pins}.` : " No dim is pinned."),
      invocation.command && command(invocation.command),
    );
  }

  section({
    title: "Overview",
    when: true,
    fields: ["version", "model", "remarks", "invocation"],
    draw: () => [live(figureCards), notices().map(remark), origin()],
  });
}
