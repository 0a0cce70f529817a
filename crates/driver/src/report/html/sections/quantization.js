"use strict";
{
  const { quantization } = report;
  const measuredError = (error) => (isNumber(error) ? scientific(error) : "");

  function errorCard({ error, decibels, max_error: allowed, met: isMet }) {
    const budget = isNumber(allowed) && `${isMet ? "within" : "misses"} ${scientific(allowed)}`;
    if (!isNumber(error)) return card("Error", "unknown", isMet === false ? budget : "");
    return card(
      "Error",
      scientific(error),
      [isNumber(decibels) && `${decibels.toFixed(1)} dB`, budget].filter(Boolean).join(", "),
    );
  }

  function layerTable({ layers, format }) {
    const range = (layer) => (layer.range ?? []).map(plainText).join(" to ");
    const optional = [
      { title: "Methods", get: (layer) => layer.methods.join(", "), wraps: true },
      { title: "Input range", get: range },
      figureColumn("Error", "error", measuredError),
      figureColumn("Error at the outputs", "output_error", measuredError),
    ];
    const isUsed = (column) => layers.some((layer) => (column.get(layer) ?? "") !== "");
    return table(
      layers,
      [
        textColumn("Node", "node", (layer) => subjectIn("node", layer.node)),
        textColumn("Operator", "operator"),
        { title: "Result", get: (layer) => (layer.kept ? `kept: ${layer.kept}` : format) },
        ...optional.filter(isUsed),
      ],
      { sortBy: "Error" },
    );
  }

  section({
    title: "Quantization",
    when: quantization,
    fields: ["quantization"],
    draw: () => [
      cards(
        card(
          `In ${quantization.format}`,
          exact(quantization.quantized_layers),
          `of ${plural(quantization.layers.length, "layer")}`,
        ),
        card("Kept", exact(quantization.kept_layers)),
        card(
          "Samples",
          exact(quantization.calibration_samples),
          `and ${exact(quantization.held_back_samples)} held back`,
        ),
        errorCard(quantization),
      ),
      note("Errors are relative RMS errors. A layer's is that of its own results or, without samples, of its weight."),
      layerTable(quantization),
    ],
  });
}
