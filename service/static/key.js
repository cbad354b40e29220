// The API key. It lives in this module's memory and nowhere else.

import { button, hint, html, notice } from "./dom.js";

let key = "";
let question = null;

export const currentKey = () => key;

/** Resolves to whether a key was given. Requests that are refused together share one dialog. */
export function askForKey() {
  question ??= new Promise(showDialog).finally(() => (question = null));
  return question;
}

function showDialog(resolve) {
  const input = html("input", {
    id: "key",
    type: "password",
    autocomplete: "off",
    required: true,
    pattern: " *[!-~][ -~]*",
    title: "Letters, digits and punctuation, without accents",
  });
  const refused = key !== "";
  key = "";
  const onsubmit = (event) => {
    event.preventDefault();
    key = input.value.trim();
    input.value = "";
    dialog.close();
  };
  const onclose = () => {
    dialog.remove();
    resolve(key !== "");
  };
  const dialog = html("dialog", { "aria-labelledby": "key-heading", onclose },
    html("form", { autocomplete: "off", onsubmit },
      html("h2", { id: "key-heading" }, "This service needs an API key"),
      refused && html("div", { role: "alert" }, notice("error", "That key was not accepted.")),
      html("label", { for: "key" }, "API key"),
      input,
      hint("It is forgotten when you leave or reload this page."),
      html("div", { class: "buttons" },
        html("button", { class: "primary", type: "submit" }, "Continue"),
        button("Cancel", () => dialog.close()))));
  document.body.append(dialog);
  dialog.showModal();
}

// Otherwise Back could restore the page with its key and its patient.
addEventListener("pageshow", (event) => event.persisted && location.reload());
