// Before and after each intervention, and how far that can be believed.

import { hint, html, list, notice, row, table, tag } from "./dom.js";
import { decimalsFor, percentBeside, plain, points } from "./numbers.js";
import { valueText } from "./units.js";
import { NOT_AN_EFFECT, named, warningText, whySkipped } from "./wording.js";

const CAUSAL_EVIDENCE = new Map([
  ["RANDOMISED", {
    label: "Randomised comparison",
    meaning: "The treatment was assigned at random in the training cohort, so this estimates its effect.",
    interval: "95% interval",
  }],
  ["TRIAL_EFFECT", {
    label: "Published trial effect",
    meaning: "A published effect is applied to this patient's risk. The model did not learn it.",
    interval: "Source's interval",
  }],
]);

export const isCausal = ({ evidence }) => CAUSAL_EVIDENCE.has(evidence);

function flagged({ risk, highRisk }, threshold) {
  return [
    html("span", { class: "value" }, percentBeside(risk, threshold)),
    html("small", { class: highRisk && "high" }, highRisk ? "▲ high" : "below threshold"),
  ];
}

function outcomeRow(card, scenario, before) {
  const { label } = named(card.outcomes, before.name);
  const after = named(scenario.outcomes, before.name);
  const evidence = CAUSAL_EVIDENCE.get(scenario.evidence);
  const node = row(label, flagged(before, before.threshold));
  node.dataset.outcome = before.name;
  if (!after) {
    node.append(html("td", { colspan: 3, class: "uncovered" }, "Not covered by the source"));
    return node;
  }
  const inPoints = (difference) => points(difference, decimalsFor(before.risk));
  const { riskDifferenceInterval: bounds, numberNeededToTreat: needed } = after;
  const cells = [
    flagged(after, before.threshold),
    [
      html("span", { class: "value" }, inPoints(after.riskDifference)),
      bounds && html("small", {},
        `${evidence?.interval ?? "Interval"} ${inPoints(bounds.lower)} to ${inPoints(bounds.upper)}`),
      bounds?.lower <= 0 && bounds.upper >= 0 && html("small", {}, "May have no effect"),
    ],
  ];
  // By convention it is rounded up, which never overstates the benefit.
  if (evidence) cells.push(needed ? html("span", { class: "value" }, String(Math.ceil(needed))) : "—");
  node.append(...cells.map((cell) => html("td", {}, cell)));
  return node;
}

function basis(card, { changes, sources }, effect) {
  const changed = changes.map((change) => {
    const feature = named(card.features, change.feature);
    return `${feature.label} becomes ${valueText(feature, change)}. `;
  });
  const ratio = effect &&
    `Published ${effect.measure.replace("-", " ")} ${plain(effect.ratio)} ` +
    `(${effect.interval.map((bound) => plain(bound)).join(" to ")}). Compared with: ${effect.comparator}. `;
  return hint(changed, ratio, sources.length > 0 && `Source: ${sources.join("; ")}`);
}

export function scenarioWarnings(card, { warnings }) {
  return warnings
    .filter(({ code }) => code !== "ASSOCIATION_ONLY")
    .map((warning) => notice("warning", warningText(card, warning)));
}

function intervention(card, scenario, outcomes) {
  const { label, effect } = named(card.interventions, scenario.name);
  const evidence = CAUSAL_EVIDENCE.get(scenario.evidence);
  const headings = evidence
    ? ["Outcome", "Before", "After", "Change, points", "NNT"]
    : ["Outcome", "As entered", "If different", "Difference, points"];
  return html("article",
    { class: evidence ? "intervention causal" : "intervention", "data-intervention": scenario.name },
    html("div", { class: "panel-head" },
      html("h3", {}, label),
      evidence ? tag("causal", evidence.label) : tag("caution", "Association only")),
    evidence ? html("p", {}, evidence.meaning) : notice("warning", NOT_AN_EFFECT),
    scenarioWarnings(card, scenario),
    table(headings, outcomes.map((before) => outcomeRow(card, scenario, before))),
    basis(card, scenario, effect));
}

export function interventions(card, { scenarios, notApplicable, outcomes }) {
  if (!card.interventions.length) return hint("This model offers no interventions.");
  const skipped = notApplicable.map((entry) => [
    html("strong", {}, `${named(card.interventions, entry.name).label}. `),
    whySkipped(card, entry),
  ]);
  return [
    scenarios.map((scenario) => intervention(card, scenario, outcomes)),
    skipped.length > 0 && html("div", { class: "intervention skipped" },
      html("h3", {}, "Not applicable to this patient"), list(skipped)),
    scenarios.length > 0 && hint("Points are percentage points. Each figure is rounded on its own.",
      scenarios.some(isCausal) &&
        " An interval covers the effect, not the uncertainty of the patient's own risk." +
        " NNT, the number needed to treat, is given when the interval shows a benefit."),
  ];
}
