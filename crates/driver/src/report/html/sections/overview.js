"use strict";

section({
  title: "Overview",
  when: true,
  draw() {
    const { passes, profile, memory, remarks } = report;
    function card(label, figure, format, detail = isNumber(figure) && exact(figure)) {
      if (figure == null) return null;
      const value = html("b", { class: typeof figure === "string" ? "formula" : null }, format(figure));
      return html("div", { class: "card" }, html("span", {}, label), value, html("small", {}, figure.unknown ?? detail));
    }
    const phase = (label, run) => run && card(label, run.macs, count, `${run.new_tokens} after ${run.past_tokens}`);
    const [before, after] = [passes[0]?.nodes_before, passes.at(-1)?.nodes_after];
    const uncounted = profile?.coverage.uncounted ?? [];
    const atLeast = uncounted.length ? ", at least" : "";
    const rewrites = passes.flatMap((pass) => Object.values(pass.rules)).reduce((sum, fired) => sum + fired, 0);
    const cards = [
      card("Nodes", after, exact, before === after ? "unchanged" : `from ${exact(before)}`),
      !profile && card("Rewrites", rewrites, exact, `in ${passes.length} runs of passes`),
      !profile && card("Time in passes", passes.reduce((sum, pass) => sum + pass.seconds, 0), time, ""),
      card(`MACs${atLeast}`, profile?.macs, count),
      card(`FLOPs${atLeast}`, profile?.flops, count),
      card("Parameters", profile?.parameters, count, bytes(profile?.weight_bytes)),
      card("Peak memory", memory?.peak_bytes, bytes),
      card("Arena", memory?.arena_bytes, bytes),
      card("Cache for each token", profile?.cache?.bytes_per_token, bytes),
      phase("MACs of a prompt", profile?.cache?.prompt),
      phase("MACs of one token", profile?.cache?.token),
    ];
    const gaps = uncounted.map(({ operator, nodes, cause }) => `${nodes} ${operator}: ${cause}`);
    const coverage = `The arithmetic of ${percent(profile?.coverage.share)} of the nodes is counted, and not that of:`;
    const notices = [...remarks, ...(gaps.length ? [[coverage, ...gaps].join("\n")] : [])];
    return [html("div", { class: "cards" }, cards), ...notices.map((text) => html("p", { class: "remark" }, text))];
  },
});
