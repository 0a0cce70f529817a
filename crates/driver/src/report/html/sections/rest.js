"use strict";

// Such as `strip_training`, and what a custom pass reports.
for (const [field, value] of Object.entries(report).filter(([field]) => !claimedFields.has(field))) {
  section({ title: titleOf(field), when: true, draw: () => plain(value) });
}

section({
  title: "All fields",
  when: true,
  draw: () => fold("The JSON report, with its formulas", () => plain(report, true)),
});
