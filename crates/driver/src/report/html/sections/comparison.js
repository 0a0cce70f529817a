"use strict";

const comparison = report.verification ?? report.comparison;
// JSON has no infinity, so the report writes null for it.
const scientific = (number) => (Number.isFinite(number) ? number.toExponential(1) : "∞");

section({
  title: report.verification ? "Verification" : "Comparison",
  when: comparison,
  draw() {
    const { mismatch, verdict, after } = comparison;
    if (mismatch) {
      return [html("p", {}, `The models differ on ${mismatch.sample}: ${mismatch.difference}.`), note(mismatch.first_tensor)];
    }
    if (verdict === "only-run") return html("p", {}, `The result runs, but was not compared: ${after} changes its meaning.`);
    const word = { verified: "Verified", "partly-verified": "Only partly verified" }[verdict] ?? "Same";
    const error = `${scientific(comparison.error)}, where ${scientific(comparison.tolerance)} is allowed`;
    const unchecked = ({ rewrites }) => (rewrites.length ? `, so these rewrites are unchecked: ${rewrites.join(", ")}` : "");
    return [
      html("p", {}, `${word}${after ? ` after ${after}` : ""}: the largest error is ${error}. Samples: ${comparison.sample_count}.`),
      ...comparison.samples.map((sample) => note(`On ${sample}`)),
      comparison.near_ties && note("Near-ties that rounding tips were set aside."),
      comparison.overflowed_elements > 0 && note(`The original overflowed in ${comparison.overflowed_elements} elements.`),
      ...comparison.blank_outputs.map((name) => note(`The output ${name} was only empty, NaN or infinite.`)),
      ...comparison.unreached.map((body) => note(`Never ran: ${body.body}${unchecked(body)}.`)),
    ];
  },
});

section({
  title: "Layers",
  when: comparison?.layers?.length,
  draw() {
    const tenths = (number) => (Number.isFinite(number) ? number.toFixed(1) : "∞");
    const figure = (title, key, format) => ({ title, get: (layer) => layer[key] ?? Infinity, format });
    return table(comparison.layers, [
      { title: "Tensor", get: (layer) => layer.name },
      { title: "Operator", get: (layer) => layer.operator },
      { title: "Type", get: (layer) => [...new Set([layer.reference_type, layer.type])].join(" to ") },
      figure("Growth", "growth", tenths),
      figure("Error before", "input_error", scientific),
      figure("Error", "error", scientific),
      { title: "SNR, dB", get: (layer) => layer.snr_db ?? (layer.difference ? "" : Infinity), format: (snr) => (snr === "" ? snr : tenths(snr)) },
      { title: "Other difference", get: (layer) => layer.difference ?? "" },
    ]);
  },
});
