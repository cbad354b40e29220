// A form that sends one of the contract's operations to this service.

import { send } from "./api.js";
import { fill, hint, html, notice } from "./dom.js";
import { Latest } from "./latest.js";

function indented(text) {
  try {
    return JSON.stringify(JSON.parse(text), null, 2);
  } catch {
    return text;
  }
}

function address(template, inputs) {
  let path = template.slice("/".length);
  const query = new URLSearchParams();
  for (const [{ name, in: place }, input] of inputs) {
    const value = input.value.trim();
    if (place === "path") path = path.replace(`{${name}}`, encodeURIComponent(value));
    else if (value) query.set(name, value);
  }
  return String(query) ? `${path}?${query}` : path;
}

export function trial({ method, path, parameters, requestBody }) {
  const typing = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const inputs = parameters.map((parameter) =>
    [parameter, html("input", { ...typing, value: parameter.example, required: parameter.required })]);
  const example = requestBody && JSON.stringify(requestBody.content["application/json"].example, null, 2);
  const body = example && html("textarea", { ...typing, rows: example.split("\n").length }, example);
  const status = html("p", { role: "status" });
  const output = html("div");
  const latest = new Latest();

  const oninput = () => {
    latest.cancel();
    fill(status);
    fill(output);
  };
  const onsubmit = (event) => {
    event.preventDefault();
    const target = address(path, inputs);
    fill(status, "Sending…");
    fill(output);
    const show = (answer) => {
      fill(status, html("strong", {}, `Status ${answer.status}`));
      fill(output, hint(`${method} /${target}`), html("pre", { tabindex: 0 }, indented(answer.text)));
    };
    const fail = (error) => fill(status, notice("error", error.message));
    latest.run(() => send(method, target, body?.value), show, fail);
  };
  return html("details", {},
    html("summary", {}, body ? "Example: try it" : "Try it"),
    html("form", { autocomplete: "off", oninput, onsubmit },
      html("div", { class: "buttons" }, inputs.map(([{ name }, input]) => html("label", {}, name, input))),
      body && html("label", {}, "Body", body),
      html("button", { class: "primary", type: "submit" }, "Send")),
    status,
    output);
}
