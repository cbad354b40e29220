// The prediction screen. Results are removed whenever they might not belong to the form.

import { heading, identity, provenance } from "./about.js";
import { ApiError, listModels, readCard } from "./api.js";
import { button, byId, fill, hint, html, notice, option } from "./dom.js";
import { PatientForm } from "./form.js";
import { Latest } from "./latest.js";
import { fetchResults, resultPanels } from "./results.js";
import { counted } from "./wording.js";

const VERSION_GONE = ["VERSION_NOT_FOUND", "VERSION_INVALID", "VERSION_REPLACED", "MODEL_NOT_FOUND"];
const INVITATION = "No results yet. Enter a patient, then calculate the risk.";

const loading = new Latest();
const calculation = new Latest();
let card = null;
let form = null;
let idleStatus = INVITATION;

function setStatus(text, { visible = true } = {}) {
  const status = byId("status");
  // A screen reader would repeat it at every keystroke.
  if (status.textContent !== text) fill(status, text);
  status.className = visible ? "" : "unseen";
}

function withdraw(status, editedControl = null) {
  calculation.cancel();
  form?.withdrawAnnotations(editedControl);
  fill(byId("results"));
  fill(byId("problem"));
  setStatus(status);
}

function showProblem(title, ...content) {
  fill(byId("problem"), notice("error", html("strong", {}, title), content));
  byId("problem").focus();
}

function reasonFor(error) {
  if (!(error instanceof ApiError)) {
    console.error(error);
    return html("p", {}, "This page could not show the service's answer.");
  }
  const text = error.code === "UNAUTHORIZED" ? "The service needs an API key." : error.message;
  return [html("p", {}, text), error.requestId && hint(`Request ${error.requestId}`)];
}

function showFormErrors(general = []) {
  const { invalid } = form;
  const advice = invalid.length ? [`Check the ${counted(invalid.length, "marked field")}.`] : [];
  const summary = ["No risk was calculated.", ...general, ...advice].join(" ");
  setStatus(summary);
  if (!invalid.length) return showProblem(summary);
  fill(byId("progress"), html("strong", { class: "high" }, `${counted(invalid.length, "field")} to check`));
  invalid[0].input.focus({ preventScroll: true });
  invalid[0].node.scrollIntoView({ block: "center" });
}

function fail(error) {
  withdraw("No results: the request failed.");
  if (error.errors?.length) {
    showFormErrors(form.showErrors(error.errors));
  } else if (VERSION_GONE.includes(error.code)) {
    showProblem(`${identity(card)} is no longer available.`,
      html("p", {}, "This form was built for that version, so no risk was calculated."),
      button("Load the current version, with an empty form", start));
  } else {
    showProblem("No risk was calculated.", reasonFor(error), button("Try again", calculate));
  }
}

function calculate() {
  withdraw("Calculating…");
  showProgress();
  const patient = form.request();
  if (!patient) return showFormErrors();
  idleStatus = "No results: the form has changed. Calculate the risk again.";
  const announce = (text) => setStatus(text, { visible: false });
  const show = (results) => {
    const actions = { announce, onFailure: fail, onReload: start };
    fill(byId("results"), resultPanels(card, form, patient, results, actions));
    form.annotate(results.prediction, results.values);
    announce("The results are ready.");
    byId("risks-heading").focus({ preventScroll: true });
    const { top } = byId("risks").getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) byId("risks").scrollIntoView();
  };
  calculation.run(() => fetchResults(card, patient), show, fail);
}

function showProgress() {
  fill(byId("progress"), `${form.entered.length} of ${form.fields.length} entered`);
}

function formChanged(status, editedControl) {
  withdraw(status, editedControl);
  showProgress();
}

function showCard(loaded) {
  [card, form, idleStatus] = [loaded, new PatientForm(loaded), INVITATION];
  document.title = `${identity(card)} · acsrisk`;
  fill(byId("about"), heading(card));
  fill(byId("fields"), form.nodes);
  fill(byId("provenance"), provenance(card));
  byId("workspace").hidden = false;
  formChanged(INVITATION);
}

function load(fetchCard) {
  withdraw("");
  card = form = null;
  document.title = "acsrisk";
  byId("workspace").hidden = true;
  fill(byId("fields"));
  fill(byId("provenance"));
  fill(byId("about"), hint("Loading the model…"));
  loading.run(fetchCard, showCard, (error) => {
    fill(byId("about"));
    showProblem("No model could be loaded.", reasonFor(error), button("Try again", start));
  });
}

function start() {
  const menu = byId("model");
  load(async () => {
    const names = (await listModels()).filter((model) => model.version !== undefined).map(({ name }) => name);
    const chosen = names.includes(menu.value) ? menu.value : names[0];
    fill(menu, names.map((name) => option(name, name)));
    if (!chosen) throw new ApiError({ detail: "The service has no model to serve." });
    menu.value = chosen;
    return readCard(chosen);
  });
}

byId("model").addEventListener("change", ({ target }) => load(() => readCard(target.value)));
byId("patient").addEventListener("input", ({ target }) => formChanged(idleStatus, target));
byId("patient").addEventListener("submit", (event) => {
  event.preventDefault();
  calculate();
});
byId("example").addEventListener("click", () => {
  form.fillExample();
  formChanged("No results yet. The form holds an invented example patient.");
});
byId("clear").addEventListener("click", () => {
  form.clear();
  idleStatus = INVITATION;
  formChanged(INVITATION);
});
start();
