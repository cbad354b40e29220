// Horizontal bars on a scale of risk. They repeat the numbers beside them, so readers skip them.

import { html } from "./dom.js";
import { exactPercent } from "./numbers.js";

export class RiskScale {
  constructor(ticks) {
    this.ticks = ticks;
  }

  #length(risk) {
    return `${(100 * risk) / (this.ticks.at(-1) - this.ticks[0])}%`;
  }

  #place(risk) {
    return this.#length(risk - this.ticks[0]);
  }

  bar(kind, from, to) {
    const style = { left: this.#place(Math.min(from, to)), width: this.#length(Math.abs(to - from)) };
    return html("span", { class: `bar ${kind}`, style });
  }

  mark(kind, risk) {
    return html("span", { class: `mark ${kind}`, style: { left: this.#place(risk) } });
  }

  track(...shapes) {
    return html("div", { class: "track", "aria-hidden": "true" }, shapes);
  }

  axis() {
    const labels = this.ticks.map((tick) =>
      html("span", { style: { left: this.#place(tick) } }, exactPercent(tick)));
    return html("div", { class: "axis", "aria-hidden": "true" }, labels);
  }
}
