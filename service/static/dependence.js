// One outcome's risk as one feature varies and the rest stay as they are.

import { RiskScale } from "./bars.js";
import { hint, html, notice, row, svg, table, tag } from "./dom.js";
import { exactPercent, percentBeside, plain, riskTicks, ticks } from "./numbers.js";
import { readableUnit, valueText } from "./units.js";
import { named, readableMessage } from "./wording.js";

const [WIDTH, HEIGHT] = [680, 270];
const [LEFT, RIGHT, TOP, BOTTOM] = [56, WIDTH - 24, 14, HEIGHT - 50];

function linear(scaleTicks, start, end) {
  const [low, high] = [scaleTicks[0], scaleTicks.at(-1)];
  return (value) => start + ((end - start) * (value - low)) / (high - low);
}

function curve(feature, values, risks, own, { risk, threshold }) {
  // The patient may lie beyond the curve, which covers most training patients but not all.
  const reach = [...values, own.numericValue];
  const across = ticks(Math.min(...reach), Math.max(...reach), 8);
  const upward = riskTicks([...risks, risk, threshold]);
  const [x, y] = [linear(across, LEFT, RIGHT), linear(upward, BOTTOM, TOP)];
  const level = (kind, at) => svg("line", { class: kind, x1: LEFT, x2: RIGHT, y1: y(at), y2: y(at) });
  const text = (anchor, left, top, words) => svg("text", { x: left, y: top, "text-anchor": anchor }, words);
  const unit = readableUnit(feature.unit);
  const description = `Risk against ${feature.label}. The values are in the table that follows.`;
  const chart = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": description },
    upward.map((tick) => [level("grid", tick), text("end", LEFT - 8, y(tick) + 4, exactPercent(tick))]),
    across.map((tick) => text("middle", x(tick), BOTTOM + 20, plain(tick))),
    text("middle", (LEFT + RIGHT) / 2, HEIGHT - 6, feature.label + (unit && ` (${unit})`)),
    level("threshold", threshold),
    svg("polyline", { points: values.map((value, index) => `${x(value)},${y(risks[index])}`).join(" ") }),
    svg("circle", { class: own.imputed && "imputed", cx: x(own.numericValue), cy: y(risk), r: 6 }));
  const rows = values.map((numericValue, index) =>
    row(valueText(feature, { numericValue }), percentBeside(risks[index], threshold)));
  return [
    chart,
    hint(`The dot is this patient. The dashed line is the threshold, ${exactPercent(threshold)}.`),
    html("details", {}, html("summary", {}, "Values of the curve"), table([feature.label, "Risk"], rows)),
  ];
}

function categoryBars(categories, risks, own, { threshold }) {
  const scale = new RiskScale(riskTicks([...risks, threshold]));
  const rows = categories.map((category, index) => {
    const isOwn = category === own.category;
    return html("li", { class: "step" },
      html("span", { class: "step-label" }, category, " ",
        isOwn && (own.imputed ? tag("imputed", "likeliest") : tag("causal", "this patient"))),
      html("span", { class: "figure" }, percentBeside(risks[index], threshold)),
      scale.track(
        scale.bar(isOwn ? "patient" : "reference", 0, risks[index]),
        scale.mark("threshold", threshold)));
  });
  return [
    html("ul", { class: "rows" }, rows),
    html("div", { class: "step axis-row" }, scale.axis()),
    hint(`The upright line is the threshold, ${exactPercent(threshold)}.`),
  ];
}

/** `own` is the patient's value of the feature, in the card's unit. */
export function dependence(card, answer, outcomeName, own) {
  const [{ feature: name, numericValues, categories }] = answer.axes;
  const feature = named(card.features, name);
  const outcome = named(answer.outcomes, outcomeName);
  const { risks } = answer.curves.find((entry) => entry.outcome === outcomeName);
  return [
    html("h3", {}, `${named(card.outcomes, outcomeName).label}, by “${feature.label}”`),
    html("p", {},
      own.imputed
        ? [tag("imputed", "not measured"), ` Likeliest: ${valueText(feature, own)}. Over all that it could be, the risk is `]
        : `This patient, as entered: ${valueText(feature, own)}, with a risk of `,
      `${percentBeside(outcome.risk, outcome.threshold)}. `,
      "Everything else stays as entered. ",
      html("strong", {}, "This is an association, not the effect of treating.")),
    answer.warnings
      .filter(({ field }) => field.startsWith("axes"))
      .map(({ message }) => notice("warning", readableMessage(card, message))),
    categories
      ? categoryBars(categories, risks, own, outcome)
      : curve(feature, numericValues, risks, own, outcome),
  ];
}
