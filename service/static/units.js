// UCUM codes as a clinician writes them. A code that is not known here is shown as it is.

import { plain } from "./numbers.js";

const WHOLE_CODES = new Map([["a", "years"], ["mo", "months"], ["wk", "weeks"], ["d", "days"], ["1", ""]]);
const PARTS = new Map([
  ["mm[Hg]", "mmHg"], ["cm[H2O]", "cmH₂O"], ["[lb_av]", "lb"], ["[oz_av]", "oz"],
  ["[in_i]", "in"], ["[ft_i]", "ft"], ["Cel", "°C"], ["[degF]", "°F"], ["deg", "°"],
  ["meq", "mEq"], ["a", "year"], ["mo", "month"], ["wk", "week"], ["d", "day"],
]);

const raised = (digits) => digits.replace(/./g, (digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit] ?? "⁻");

function readablePart(part) {
  return PARTS.get(part) ?? part
    .replace(/^10[*^](-?\d+)$/, (_, power) => `×10${raised(power)}`)
    .replace(/^([cmd]?m)([23])$/, (_, length, power) => length + raised(power))
    .replace(/^u(?=(mol|g|L|kat|m|s|V|U|\[IU\])$)/i, (micro) => (micro === "u" ? "µ" : micro))
    .replace(/\[IU\]/i, "IU");
}

export function readableUnit(code = "") {
  return WHOLE_CODES.get(code) ?? code
    .replace(/\{[^}]*\}|[^/.{}]+/g, (part) =>
      part.startsWith("{") ? ` ${part.slice(1, -1).replaceAll("_", " ")}` : readablePart(part))
    .replace("/ ", "/")
    .trim();
}

export function withUnit(text, code) {
  const unit = readableUnit(code);
  return unit === "" || unit === "%" ? text + unit : `${text} ${unit}`;
}

/** A value from an answer, which is always in the card's unit. */
export function valueText(feature, { numericValue, category }) {
  if (category !== undefined) return category;
  return withUnit(plain(numericValue, Math.abs(numericValue) < 1000 ? 4 : 7), feature.unit);
}
