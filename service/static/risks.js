// Each outcome's risk against its threshold, and what qualifies them all.

import { RiskScale } from "./bars.js";
import { hint, html, list, notice, tag } from "./dom.js";
import { exactPercent, percentBeside, riskTicks } from "./numbers.js";
import { valueText } from "./units.js";
import { counted, named, warningText } from "./wording.js";

export function riskRows(card, { outcomes }) {
  // With room past the threshold, a borderline risk does not fill its bar.
  const scale = new RiskScale(riskTicks(outcomes.flatMap(({ risk, threshold }) => [risk, 2 * threshold])));
  const rows = outcomes.map(({ name, risk, threshold, highRisk }) => {
    const { label, lowEvidence } = named(card.outcomes, name);
    return html("li", { class: "risk-row", "data-outcome": name },
      html("div", {},
        html("strong", {}, label),
        hint(highRisk ? tag("high", "▲ High risk") : tag("below", "Below threshold"),
          ` Threshold ${exactPercent(threshold)} `,
          lowEvidence && tag("caution", "Low evidence"))),
      html("span", { class: "figure" }, percentBeside(risk, threshold)),
      scale.track(scale.bar(highRisk ? "high" : "below", 0, risk), scale.mark("threshold", threshold)));
  });
  return [
    html("ul", { class: "rows" }, rows),
    html("div", { class: "risk-row axis-row" }, scale.axis()),
    hint("The upright line is the threshold. A risk at or above it is flagged as high.",
      card.outcomes.some((outcome) => outcome.lowEvidence) &&
        " Low evidence: the outcome was measured on fewer than 100 events, or not at all."),
  ];
}

export function caveats(card, { imputed, warnings }) {
  const likeliest = imputed.map((value) => {
    const feature = named(card.features, value.feature);
    return `${feature.label}: ${valueText(feature, value)}`;
  });
  return [
    warnings.length > 0 && notice("warning",
      html("strong", {}, "These risks are less certain than usual."),
      list(warnings.map((warning) => warningText(card, warning)))),
    likeliest.length > 0 && notice("imputed",
      html("strong", {}, `${counted(likeliest.length, "value")} not measured. `),
      `The risks allow for everything that could have been found. Likeliest: ${likeliest.join("; ")}.`),
  ];
}

export function exampleNotice(fields) {
  const count = fields.filter((field) => field.fromExample).length;
  if (count === 0) return null;
  return count === fields.length
    ? notice("example", html("strong", {}, "Example patient. "), "These results are for an invented person.")
    : notice("example", html("strong", {}, "Edited example. "),
      `The invented patient still supplies ${count} of the ${fields.length} values.`);
}
