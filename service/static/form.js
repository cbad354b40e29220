// The patient form: a card's features in their groups.

import { html } from "./dom.js";
import { Field } from "./field.js";
import { valueText } from "./units.js";
import { featureOf, readableMessage, readableWarning, wantedFeatures } from "./wording.js";

const REQUIRED = "This is required.";

export class PatientForm {
  #card;
  #annotated = [];

  constructor(card) {
    this.#card = card;
    const groups = [...new Set(card.features.map((feature) => feature.group))];
    const grouped = groups.map((group) =>
      card.features.flatMap((feature, index) =>
        feature.group === group ? [new Field(feature, `field-${index}`)] : []));
    this.fields = grouped.flat();
    this.nodes = grouped.map((fields, index) =>
      html("fieldset", {},
        html("legend", {}, groups[index]),
        html("div", { class: "fields" }, fields.map((field) => field.node))));
  }

  #fieldOf(feature) {
    return this.fields.find((field) => field.feature === feature);
  }

  get entered() {
    return this.fields.filter((field) => field.read().value !== undefined);
  }

  get invalid() {
    return this.fields.filter((field) => field.node.dataset.state === "error");
  }

  clear() {
    for (const field of this.fields) field.reset();
  }

  fillExample() {
    for (const field of this.fields) field.reset(this.#card.example[field.feature.name]);
  }

  /** The body of a request, or null after marking what cannot be read. */
  request() {
    for (const field of this.fields) {
      const { error } = field.read();
      field.say(error && "error", error);
    }
    if (this.invalid.length) {
      this.#markRequired();
      return null;
    }
    const byName = (fields, pick) =>
      Object.fromEntries(fields.map((field) => [field.feature.name, pick(field)]));
    return {
      features: byName(this.entered, (field) => field.read().value),
      units: byName(this.entered.filter((field) => field.isConverted), (field) => field.unit),
    };
  }

  // The service names missing features only once every value is valid.
  #markRequired() {
    const { entered, invalid } = this;
    for (const field of this.fields) {
      const isBlank = !entered.includes(field) && !invalid.includes(field);
      if (isBlank && field.feature.required) field.say("error", REQUIRED);
    }
  }

  /** Puts a refusal's errors beside their fields, and returns the sentences that have none. */
  showErrors(errors) {
    const general = [];
    for (const error of errors) {
      const field = this.#fieldOf(featureOf(this.#card, error));
      if (field) {
        field.say("error", this.#errorText(field, error));
      } else if (error.code === "TOO_MUCH_MISSING") {
        general.push("Too much is blank: the risk would say little about this patient.");
        const wanted = wantedFeatures(this.#card, error).map((feature) => this.#fieldOf(feature));
        if (!wanted.length) general.push(error.message);
        for (const blank of wanted.filter(({ feature }) => !feature.required)) {
          blank.say("error", "Too much is blank. Enter this, or others.");
        }
      } else {
        general.push(error.message);
      }
    }
    this.#markRequired();
    return general;
  }

  #errorText(field, { code, message }) {
    if (code === "REQUIRED") return REQUIRED;
    const text = readableMessage(this.#card, message);
    // The message quotes the converted value, which is not what was typed.
    return field.isConverted ? text.replace(/^.*(?= is outside)/, () => field.text()) : text;
  }

  /** Says beside each field what the model made of it. `values` has the values that it used. */
  annotate({ imputed, warnings }, values) {
    const notes = new Map();
    for (const field of this.entered) {
      field.bindToUnit();
      const used = values.get(field.feature.name);
      if (field.isConverted && used) {
        notes.set(field, ["note", `Converted to ${valueText(field.feature, used)}.`]);
      } else if (!field.feature.categories && /[,，]/.test(field.input.value)) {
        notes.set(field, ["note", `Read as ${field.text()}.`]);
      }
    }
    for (const warning of warnings) {
      const field = this.#fieldOf(featureOf(this.#card, warning));
      if (field) notes.set(field, ["warning", readableWarning(this.#card, warning)]);
    }
    for (const value of imputed) {
      const field = this.fields.find(({ feature }) => feature.name === value.feature);
      notes.set(field, ["imputed", `Not measured. Likeliest: ${valueText(field.feature, value)}.`]);
    }
    for (const [field, note] of notes) field.say(...note);
    this.#annotated = [...notes.keys()];
  }

  /** Likeliest values depend on the other fields, so they are withdrawn with the results. */
  withdrawAnnotations(except) {
    for (const field of this.#annotated) if (!field.node.contains(except)) field.say();
    this.#annotated = [];
  }
}
