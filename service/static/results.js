// Asks for one patient's results, and lays them out.

import { identity } from "./about.js";
import { ask, listModels } from "./api.js";
import { button, html, notice, tag } from "./dom.js";
import { explanation } from "./explanation.js";
import { interventions } from "./interventions.js";
import { caveats, exampleNotice, riskRows } from "./risks.js";
import { valueText } from "./units.js";
import { named } from "./wording.js";

export async function fetchResults(card, patient) {
  // Alone and first, so that a refused patient costs one request.
  const prediction = await ask(card, "predictions", patient);
  const [scenarios, attributions, models] = await Promise.all([
    ask(card, "scenarios", patient),
    ask(card, "attributions", { ...patient, reference: "TYPICAL" }),
    listModels(),
  ]);
  // Only attributions echo every value as the model used it: filled, and in the card's unit.
  const values = new Map(attributions.attributions.map((value) => [value.feature, value]));
  const defaultVersion = named(models, card.model.name)?.version;
  return { prediction, scenarios, attributions, values, defaultVersion };
}

function panel(id, title, aside, ...content) {
  return html("section", { id, class: "panel", "aria-labelledby": `${id}-heading` },
    html("div", { class: "panel-head" }, html("h2", { id: `${id}-heading`, tabindex: -1 }, title), aside),
    content);
}

/** The form as it was sent, for paper. */
function inputs(fields, values) {
  const entries = fields.map((field) => {
    const { feature } = field;
    const used = values.get(feature.name);
    const text = used.imputed
      ? [tag("imputed", "not measured"), ` likeliest ${valueText(feature, used)}`]
      : [field.text(), field.isConverted && ` (${valueText(feature, used)})`];
    return html("div", {}, html("dt", {}, feature.label), html("dd", {}, text));
  });
  return html("dl", {}, entries);
}

export function resultPanels(card, form, patient, results, { announce, onFailure, onReload }) {
  const { prediction, scenarios, values, defaultVersion } = results;
  const time = new Date().toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
  // A page left open would otherwise go on using a version that was rolled back.
  const superseded = defaultVersion !== undefined && defaultVersion !== card.model.version &&
    notice("warning",
      html("p", {}, `These results are from version ${card.model.version}, `,
        `but the service's default is now version ${defaultVersion}.`),
      button("Load it, with an empty form", onReload));
  return [
    panel("risks", "Risk",
      [html("span", { class: "hint" }, `${identity(card)} · ${time}`), button("Print", () => print())],
      superseded, exampleNotice(form.fields), caveats(card, prediction), riskRows(card, prediction)),
    panel("explanation", "What drives the risk", null,
      explanation(card, patient, results, announce, onFailure)),
    panel("interventions", "Interventions", null, interventions(card, scenarios)),
    panel("inputs", "Values used", null, inputs(form.fields, values)),
  ];
}
