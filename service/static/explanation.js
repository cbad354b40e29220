// The waterfall and the dependence curve, with the menus that steer them.

import { ask } from "./api.js";
import { dependence } from "./dependence.js";
import { fill, hint, html, option } from "./dom.js";
import { Latest } from "./latest.js";
import { REFERENCES, waterfall } from "./waterfall.js";
import { named } from "./wording.js";

const labelled = (text, menu) => html("div", {}, html("label", { for: menu.id }, text), menu);

/** A part of the screen that is emptied while its next answer is on the way. */
function replaceable(id, onFailure) {
  const [node, latest] = [html("div", { id, tabindex: -1 }), new Latest()];
  const show = (content) => {
    fill(node, content);
    node.style.minHeight = "";
  };
  const load = (work) => {
    // Holding the height keeps the page from jumping.
    node.style.minHeight = `${node.offsetHeight}px`;
    fill(node, hint("Calculating…"));
    return latest.run(work, show, (error) => node.isConnected && onFailure(error));
  };
  return { node, show, load };
}

export function explanation(card, patient, { attributions, scenarios, values }, announce, onFailure) {
  const steps = replaceable("waterfall", onFailure);
  const curve = replaceable("dependence", onFailure);
  const menu = (id, onchange, ...options) => html("select", { id, autocomplete: "off", onchange }, options);
  const choices = (items) => items.map(({ name, label }) => option(name, label));

  const outcomeMenu = menu("outcome", changeOutcome, choices(card.outcomes));
  const referenceMenu = menu("reference", loadSteps,
    Object.entries(REFERENCES).map(([name, { label }]) => option(name, label)));
  const scenarioMenu = menu("scenario", loadSteps);
  const featureMenu = menu("feature", loadCurve, option("", "Choose…"), choices(card.features));

  function offerScenarios() {
    const chosen = scenarioMenu.value;
    const covering = scenarios.scenarios.filter(({ outcomes }) => named(outcomes, outcomeMenu.value));
    const offers = covering.map(({ name }) => named(card.interventions, name));
    fill(scenarioMenu, option("", "None"), choices(offers));
    scenarioMenu.value = named(offers, chosen) ? chosen : "";
  }

  function changeOutcome() {
    offerScenarios();
    loadSteps();
    loadCurve();
  }

  function loadSteps() {
    const body = { ...patient, outcome: outcomeMenu.value, reference: referenceMenu.value };
    if (scenarioMenu.value) body.scenario = { interventions: [scenarioMenu.value] };
    steps.load(async () => {
      const answer = await ask(card, "attributions", body);
      if (steps.node.isConnected) announce("The explanation is updated.");
      return waterfall(card, answer, chooseFeature);
    });
  }

  function loadCurve() {
    const [feature, outcome] = [featureMenu.value, outcomeMenu.value];
    return curve.load(async () => {
      if (!feature) return null;
      const answer = await ask(card, "dependence", { ...patient, axes: [{ feature }] });
      return dependence(card, answer, outcome, values.get(feature));
    });
  }

  async function chooseFeature({ name }) {
    featureMenu.value = name;
    curve.node.focus({ preventScroll: true });
    await loadCurve();
    if (document.activeElement === curve.node) curve.node.scrollIntoView({ block: "nearest" });
  }

  outcomeMenu.value = attributions.outcome;
  offerScenarios();
  steps.show(waterfall(card, attributions, chooseFeature));
  return [
    html("div", { class: "menus" },
      card.outcomes.length > 1 && labelled("Outcome", outcomeMenu),
      labelled("Compared with", referenceMenu),
      scenarios.scenarios.length > 0 && labelled("After intervention", scenarioMenu)),
    steps.node,
    html("div", { class: "menus feature-menu" },
      labelled("To see the risk as a feature varies, choose it above or here", featureMenu)),
    curve.node,
  ];
}
