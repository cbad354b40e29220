// What the card says about the model itself.

import { hint, html, list, row, table } from "./dom.js";
import { named } from "./wording.js";

export const identity = ({ model }) => `${model.name}, version ${model.version}`;

export function heading(card) {
  return [
    html("div", { class: "title" },
      html("h1", {}, card.title),
      html("span", { class: "identity" }, identity(card))),
    html("p", { class: "intended-use" },
      html("strong", {}, "Intended use. "), card.intendedUse || "The model does not state one."),
  ];
}

function estimate({ value, lower, upper }) {
  return `${value.toFixed(2)} (${lower.toFixed(2)} to ${upper.toFixed(2)})`;
}

function performance(card) {
  const rows = card.metrics.map((measured) =>
    row(named(card.outcomes, measured.outcome).label,
      `${measured.events} of ${measured.patients}`,
      ...[measured.auc, measured.calibrationSlope, measured.sensitivity, measured.specificity].map(estimate)));
  return rows.length
    ? [table(["Outcome", "Events", "AUC", "Calibration slope", "Sensitivity", "Specificity"], rows),
       hint(card.metricsMethod)]
    : hint("This model's performance was not measured.");
}

function precision({ precision: { inUse, largestRiskChange, rows } }) {
  if (inUse === "fp32") return null;
  const change = (largestRiskChange * 100).toPrecision(2);
  return hint(`Computed in ${inUse}, which changed risks by up to ${change} points in ${rows} patients.`);
}

function release({ date, verdict, parent, reasons }) {
  const against = parent ? `, checked against version ${parent.version}` : "";
  const result = verdict === "PASSED" ? "It passed the release checks." : "The release checks held it:";
  return [html("h3", {}, "Release"), hint(`Published on ${date}${against}. ${result}`), reasons.length > 0 && list(reasons)];
}

export function provenance(card) {
  return [
    html("details", {},
      html("summary", {}, "How well this model performs"),
      performance(card),
      card.notes.length > 0 && [html("h3", {}, "Notes from training"), list(card.notes)],
      card.release && release(card.release)),
    precision(card),
    card.dataCredit && hint(`Data: ${card.dataCredit}`),
    hint(`${identity(card)} · ${card.model.digest}`),
  ];
}
