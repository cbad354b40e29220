// The steps from the reference's risk to the patient's.

import { RiskScale } from "./bars.js";
import { hint, html, notice, tag } from "./dom.js";
import { isCausal, scenarioWarnings } from "./interventions.js";
import { decimalsBeside, decimalsFor, percent, riskTicks, signed, ticks } from "./numbers.js";
import { valueText } from "./units.js";
import { NOT_AN_EFFECT, counted, named } from "./wording.js";

const MOST_STEPS = 8;
export const REFERENCES = {
  TYPICAL: {
    label: "Typical patient",
    whom: "a typical patient of the training cohort, who has its median values and commonest categories",
    versus: "the typical patient's",
  },
  COHORT: {
    label: "Cohort average",
    whom: "the average risk of a group of invented patients who resemble the training cohort",
    versus: "the group's median or commonest",
  },
};

function featureLabel(card, step, onFeature) {
  const feature = named(card.features, step.feature);
  const typical = { numericValue: step.referenceNumericValue, category: step.referenceCategory };
  const hasTypical = (typical.numericValue ?? typical.category) !== undefined;
  return html("button", { type: "button", class: "step-label", onclick: () => onFeature(feature) },
    html("span", { class: "name" }, feature.label), " ",
    html("small", {},
      step.imputed && [tag("imputed", "not measured"), " likeliest "],
      html("b", {}, valueText(feature, step)),
      hasTypical && ` vs ${valueText(feature, typical)}`,
      Math.abs(step.contribution) < 2 * step.standardError && " (direction uncertain)"));
}

function stepLabel(card, step, onFeature) {
  if (step.kind === "FEATURE") return featureLabel(card, step, onFeature);
  const label = named(card.interventions, step.feature)?.label ?? step.feature;
  return html("span", { class: "step-label" }, label, " ", html("small", {}, "published effect"));
}

/** The largest steps, then one for the rest that makes the shown figures add up exactly. */
function shownSteps(card, { attributions, baseRisk, risk }, decimals, onFeature) {
  const rounded = (share) => Number((share * 100).toFixed(decimals));
  const moving = attributions.filter((step) => step.contribution);
  // A group of one would hide a name and save nothing.
  const room = moving.length === MOST_STEPS + 1 ? moving.length : MOST_STEPS;
  const large = moving.filter((step, rank) =>
    rounded(step.contribution) !== 0 && (rank < room || step.kind !== "FEATURE"));
  const steps = large.map((step) => ({
    name: step.feature,
    label: stepLabel(card, step, onFeature),
    size: step.contribution,
    shown: rounded(step.contribution),
  }));
  const total = (key) => steps.reduce((sum, step) => sum + step[key], 0);
  const shown = Number((rounded(risk) - rounded(baseRisk) - total("shown")).toFixed(decimals));
  const others = moving.filter((step) => !large.includes(step));
  if (others.length || shown) {
    const unmeasured = others.filter((step) => step.imputed).length;
    const label = html("span", { class: "step-label" },
      others.length ? `${counted(others.length, "other feature")}, and rounding` : "Rounding",
      unmeasured > 0 && html("small", {}, ` ${unmeasured} not measured`));
    steps.push({ label, size: risk - baseRisk - total("size"), shown });
  }
  return steps;
}

export function waterfall(card, answer, onFeature) {
  const { baseRisk, risk, scenario } = answer;
  const { label, threshold } = named(card.outcomes, answer.outcome);
  const reference = REFERENCES[answer.reference];
  const decimals = decimalsBeside(risk, threshold, Math.max(decimalsFor(risk), decimalsFor(baseRisk)));
  const steps = shownSteps(card, answer, decimals, onFeature);
  const levels = [baseRisk];
  for (const step of steps) levels.push(levels.at(-1) + step.size);
  // Partial sums are not risks: they can leave 0 to 100%.
  const [lowest, highest] = [Math.min(...levels), Math.max(...levels)];
  const scale = new RiskScale(
    lowest < 0 || highest > 1 ? ticks(Math.min(lowest, 0), highest) : riskTicks(levels));

  const figure = (text) => html("span", { class: "figure" }, text);
  const totalRow = (kind, text, level) => html("li", { class: `step total ${kind}` },
    html("span", { class: "step-label" }, text),
    figure(percent(level, decimals)),
    scale.track(scale.bar(kind, 0, level)));
  const stepRows = steps.map((step, index) => html("li", { class: "step", "data-feature": step.name },
    step.label,
    figure(signed(step.shown, decimals)),
    scale.track(
      scale.mark("link", levels[index]),
      // A figure that is mostly rounding gets no bar, which might point the other way.
      step.size * step.shown > 0 && Math.abs(step.size * 100) >= 0.5 * 10 ** -decimals &&
        scale.bar(step.size > 0 ? "raises" : "lowers", levels[index], levels[index + 1]))));
  const change = scenario && named(card.interventions, scenario.name).label;
  return [
    html("p", {}, html("strong", {}, `${label}. `), `This patient is compared with ${reference.whom}.`),
    scenario && !isCausal(scenario) && notice("warning", `${change}. ${NOT_AN_EFFECT}`),
    scenario && scenarioWarnings(card, scenario),
    !answer.converged && notice("warning",
      html("strong", {}, "The estimate did not converge. "),
      "The size and order of these steps are rough. The risk itself is not affected."),
    html("ol", { class: "rows" },
      totalRow("reference", reference.label, baseRisk),
      stepRows,
      totalRow("patient", change ? `This patient with: ${change}` : "This patient", risk)),
    html("div", { class: "step axis-row" }, scale.axis()),
    hint(`Steps are percentage points${answer.exact ? "" : ", estimated by sampling"}. `,
      "They show what the model relies on, not what causes the outcome. ",
      `The value after “vs” is ${reference.versus}.`),
  ];
}
