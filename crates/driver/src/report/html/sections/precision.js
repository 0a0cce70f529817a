"use strict";
{
  const { precision } = report;

  function errorCard({ error, max_error: allowed, met: isMet, gave_up: gaveUp }) {
    const judgement = gaveUp ? "the conversion was given up" : `${isMet ? "within" : "misses"} ${scientific(allowed)}`;
    return card("Error", scientific(error), judgement);
  }

  function evidence({ generated: isGenerated, range_samples: rangeSamples, samples, errors }) {
    const kind = isGenerated ? "generated" : "given";
    const rounds = errors.length > 1 && ` The best error after each round: ${errors.map(scientific).join(", ")}.`;
    return [
      note(
        `The ranges come from ${plural(rangeSamples, `${kind} sample`)}, and the error from ${exact(samples.length)}.`,
        rounds,
      ),
      fold("The samples", () => samples.map((sample) => note(sample))),
    ];
  }

  section({
    title: "Precision",
    when: precision,
    fields: ["precision"],
    draw() {
      const { from, to, converted_nodes: converted, kept, casts, measured, explanations } = precision;
      const reasons = Object.entries(precision.reasons).map(([reason, nodes]) => ({ reason, nodes }));
      const why = { title: "Why", get: (row) => explanations[row.reason], wraps: true };
      return [
        cards(
          card(`In ${to}`, exact(converted), `of ${plural(converted + kept.length, "float node")}`),
          card(`Kept in ${from}`, exact(kept.length)),
          card("Casts", exact(casts)),
          measured && errorCard(measured),
        ),
        measured ? evidence(measured) : note(`Ranges and error were not measured: ${precision.not_measured}.`),
        measured?.unmeasured_nodes > 0 &&
          remark(
            `No sample reached ${plural(measured.unmeasured_nodes, "converted node")}, so their error is unknown.`,
          ),
        kept.length > 0 && [
          table(
            reasons,
            [textColumn("Reason", "reason"), figureColumn("Nodes", "nodes", exact, () => kept.length), why],
            { page: 20, sortBy: "Nodes" },
          ),
          subheading(`The nodes kept in ${from}`),
          table(kept, [
            { title: "Node", get: (row) => row.node || "(no name)", subject: (row) => nodeNamed(row.node) },
            textColumn("Operator", "operator"),
            textColumn("Reason", "reason"),
            why,
          ]),
        ],
      ];
    },
  });
}
