"use strict";
{
  const comparison = report.verification ?? report.comparison;

  function outcome() {
    const { mismatch, verdict, after, error, tolerance } = comparison;
    const headline = (kind, text) => html("p", { class: `headline ${kind}` }, text);
    if (mismatch) {
      return [
        headline("refused", `The models differ on ${mismatch.sample}: ${mismatch.difference}.`),
        note(mismatch.first_tensor),
      ];
    }
    if (verdict === "only-run") {
      return headline("in-parts", `The result runs, but was not compared: ${after} changes its meaning.`);
    }
    const word = { verified: "Verified", "partly-verified": "Only partly verified" }[verdict] ?? "Same";
    const since = after ? ` after ${after}, which changes the model's meaning` : "";
    const errors = `the largest error is ${scientific(error)} on ${plural(comparison.sample_count, "sample")}`;
    return headline(
      verdict === "partly-verified" ? "in-parts" : "whole",
      `${word}${since}: ${errors}, where ${scientific(tolerance)} is allowed.`,
    );
  }

  function reservations() {
    const { near_ties: hasNearTies, overflowed_elements: overflowed, branches_run_alone: alone } = comparison;
    const unchecked = ({ rewrites }) =>
      rewrites.length ? `, so these rewrites are unchecked: ${rewrites.join(", ")}` : "";
    return [
      hasNearTies && "Near-ties that rounding tips were set aside.",
      overflowed > 0 && `The original overflowed in ${plural(overflowed, "element")}, which were not compared.`,
      alone > 0 && `Bodies that no sample reached and that were run alone: ${alone}.`,
      ...comparison.blank_outputs.map((name) => `The output ${name} was only empty, NaN or infinite.`),
      ...comparison.unreached.map((body) => `Never ran: ${body.body}${unchecked(body)}.`),
    ].filter(Boolean);
  }

  section({
    title: report.verification ? "Verification" : "Comparison",
    when: comparison,
    fields: ["verification", "comparison"],
    draw: () => [
      outcome(),
      comparison.samples.map((sample) => html("p", { class: "note", title: sample }, `On ${clipped(sample, 300)}`)),
      reservations().length > 0 && remark(reservations().join("\n")),
    ],
  });

  section({
    title: "Layers",
    when: comparison?.layers?.length,
    draw() {
      const tenths = (number) => (number === undefined ? "" : Number.isFinite(number) ? number.toFixed(1) : "∞");
      const figure = (title, key, format) => ({ title, get: (layer) => layer[key] ?? Infinity, format });
      return [
        note("The tensors that both models have. Those where the error grows most come first."),
        table(comparison.layers, [
          textColumn("Tensor", "name", (layer) => tensorNamed(layer.name)),
          textColumn("Operator", "operator"),
          { title: "Type", get: (layer) => [...new Set([layer.reference_type, layer.type])].join(" to ") },
          figure("Growth", "growth", tenths),
          figure("Error before", "input_error", scientific),
          figure("Error", "error", scientific),
          {
            title: "SNR, dB",
            get: (layer) => layer.snr_db ?? (layer.difference ? undefined : Infinity),
            format: tenths,
          },
          proseColumn("Other difference", "difference"),
        ]),
      ];
    },
  });
}
