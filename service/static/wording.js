// The API's messages, which are written for programmers, in the card's labels and readable units.

import { plain } from "./numbers.js";
import { readableUnit } from "./units.js";

export const NOT_AN_EFFECT =
  "This compares patients who differ in this way. It is not the effect of treating.";

export const named = (items, name) => items.find((item) => item.name === name);
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** The feature that an error or a warning is about, if it is about one. */
export function featureOf(card, { field }) {
  return named(card.features, /^(?:features|units)\.(.+)$/.exec(field)?.[1]);
}

/** A rule's description names its features, and the clinician knows them by their labels. */
function withRulesReadable(card, message) {
  const rule = card.rules?.find(({ description }) => message.endsWith(description));
  if (!rule) return message;
  return message.replace(/\S+(?= is | must | cannot )|(?<= above )\S+(?=\.$)/g, (word) =>
    rule.features.includes(word) ? `“${named(card.features, word).label}”` : word);
}

export function readableMessage(card, message) {
  const units = new Set(card.features.map((feature) => feature.unit));
  return withRulesReadable(card, message)
    .replace(/(\d) (\S+?)(?=[.,;]?(?: |$))/g, (whole, digit, unit) =>
      units.has(unit) ? `${digit} ${readableUnit(unit)}` : whole)
    .replace(/(only when |This needs )([\w-]+)/, (whole, lead, name) => {
      const feature = named(card.features, name);
      return feature ? `${lead}“${feature.label}”` : whole;
    });
}

/** Also drops the long tail of a converted value. */
export function readableWarning(card, { message }) {
  return readableMessage(card, message.replace(/^\d+\.\d{5,}(?= )/, (long) => plain(Number(long), 5)));
}

export function warningText(card, warning) {
  const label = featureOf(card, warning)?.label;
  return (label ? `${label}: ` : "") + readableWarning(card, warning);
}

export function whySkipped(card, { name, message }) {
  const sentence = message.startsWith(`${name} `) ? `It${message.slice(name.length)}` : message;
  return readableMessage(card, sentence);
}

/** The features that a TOO_MUCH_MISSING error asks for. */
export function wantedFeatures(card, { message }) {
  const names = /Send (.+)\.$/.exec(message)?.[1].split(", ") ?? [];
  return names.map((name) => named(card.features, name)).filter(Boolean);
}
