// One feature's input, with its unit, its range and its messages.

import { fill, html, option } from "./dom.js";
import { plain } from "./numbers.js";
import { parseNumber } from "./typing.js";
import { readableUnit, withUnit } from "./units.js";

export class Field {
  fromExample = false;
  // Whether the number is known to be in the chosen unit, and so would be wrong in another.
  #boundToUnit = false;
  #unitMenu = null;
  #range = null;
  #message;

  constructor(feature, id) {
    this.feature = feature;
    this.unit = feature.unit;
    this.#message = html("p", { id: `${id}-message`, class: "message", "aria-live": "polite" });
    const attributes = {
      id,
      autocomplete: "off",
      "aria-required": String(feature.required),
      "aria-describedby": `${id}-message` + (feature.categories ? "" : ` ${id}-range`),
      oninput: () => this.#edited(),
    };
    const controls = feature.categories ? this.#menu(attributes) : this.#numberBox(attributes);
    this.node = html("div", { class: "field", "data-feature": feature.name },
      html("label", { for: id }, feature.label, feature.required && html("small", {}, " required")),
      html("div", { class: "controls" }, controls),
      html("div", {}, this.#range, this.#message));
  }

  #menu(attributes) {
    const { categories, required } = this.feature;
    this.input = html("select", attributes,
      option("", required ? "Choose…" : "Not measured"),
      categories.map((category, index) => option(index, category)));
    return this.input;
  }

  #numberBox(attributes) {
    const { label, minimum, unit, otherUnits = [] } = this.feature;
    // Not type=number, which reads a typing slip as a blank and lets the wheel change the value.
    this.input = html("input", {
      ...attributes,
      type: "text",
      inputmode: minimum < 0 ? "text" : "decimal",
      spellcheck: "false",
    });
    this.#range = html("p", { id: `${attributes.id}-range`, class: "hint" });
    this.#showRange();
    // mm[Hg] and mmHg are one choice.
    const codes = [unit, ...otherUnits].filter(
      (code, index, all) => all.map(readableUnit).indexOf(readableUnit(code)) === index);
    if (codes.length === 1) return [this.input, html("span", { class: "unit" }, readableUnit(unit))];
    this.#unitMenu = html("select",
      { "aria-label": `Unit of ${label}`, autocomplete: "off", oninput: () => this.#unitChanged() },
      codes.map((code) => option(code, readableUnit(code))));
    return [this.input, this.#unitMenu];
  }

  get isConverted() {
    return this.unit !== this.feature.unit;
  }

  // The card has no conversion factors, so a range always names the unit that it is in.
  #showRange() {
    const { minimum, maximum, unit, integer } = this.feature;
    const range = withUnit(`${plain(minimum)} to ${plain(maximum)}`, unit);
    // "Accepts", so that it is not taken for a laboratory's normal range.
    fill(this.#range,
      `Accepts ${range}`, this.isConverted && " once converted", integer && ", no decimals");
  }

  #edited() {
    this.fromExample = this.#boundToUnit = false;
    this.say();
  }

  #unitChanged() {
    const [before, wasBound] = [this.text(), this.#boundToUnit];
    this.unit = this.#unitMenu.value;
    this.#showRange();
    this.#edited();
    if (before && wasBound) {
      this.input.value = "";
      this.say("warning", `${before} was cleared. Type the value in ${readableUnit(this.unit)}.`);
    } else if (before) {
      this.say("warning", `Now read as ${this.text()}.`);
    }
  }

  bindToUnit() {
    this.#boundToUnit = true;
  }

  /** Gives `{value}`, `{error}`, or `{}` when not measured. */
  read() {
    const { categories } = this.feature;
    if (!categories) return parseNumber(this.input.value);
    return this.input.value === "" ? {} : { value: categories[this.input.value] };
  }

  /** The value as it is sent, with its unit. */
  text() {
    const { value } = this.read();
    return typeof value === "number" ? withUnit(plain(value), this.unit) : value;
  }

  /** Takes the example's value, in the card's unit, or none. */
  reset(value) {
    const { categories, unit } = this.feature;
    const given = value !== undefined;
    if (!given) this.input.value = "";
    else if (categories) this.input.value = categories.indexOf(value);
    else this.input.value = value.toLocaleString("en", { useGrouping: false, maximumSignificantDigits: 17 });
    this.fromExample = this.#boundToUnit = given;
    this.unit = unit;
    if (this.#unitMenu) this.#unitMenu.value = unit;
    if (this.#range) this.#showRange();
    this.say();
  }

  /** Shows an "error", a "warning", an "imputed" value or a "note". No arguments clear it. */
  say(kind = "", text = "") {
    this.node.dataset.state = kind;
    this.input.setAttribute("aria-invalid", String(kind === "error"));
    // The summary speaks for a whole answer; forty fields speaking at once would drown it.
    this.#message.setAttribute("aria-live", this.node.matches(":focus-within") ? "polite" : "off");
    fill(this.#message, text);
  }
}
