// Calls to the public API.

import { askForKey, currentKey } from "./key.js";

// Relative to this file, so that a proxy's path prefix is kept.
const ROOT = new URL("../", import.meta.url);
const TIMEOUT_MS = 30_000;

export class ApiError extends Error {
  constructor({ code, detail, errors = [], requestId }) {
    super(detail);
    Object.assign(this, { code, errors, requestId });
  }
}

/** Resolves to the status and text of any answer, asking for a key for as long as it is a 401. */
export async function send(method, path, body) {
  for (;;) {
    const key = currentKey();
    const answer = await exchange(method, path, body, key);
    if (answer.status !== 401) return answer;
    const keyHasChanged = currentKey() && currentKey() !== key;
    if (!keyHasChanged && !(await askForKey())) return answer;
  }
}

async function exchange(method, path, body, key) {
  const headers = {};
  if (body !== undefined) headers["Content-Type"] = "application/json";
  if (key) headers["X-API-Key"] = key;
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const response = await fetch(new URL(path, ROOT), { method, headers, body, signal });
    return { status: response.status, text: await response.text() };
  } catch {
    throw new ApiError({ code: "NO_ANSWER", detail: "The service did not answer." });
  }
}

/** A GET, or a POST of `body`. Anything but a JSON answer with status 200 throws. */
export async function call(path, body) {
  const { status, text } = await send(body ? "POST" : "GET", path, body && JSON.stringify(body));
  let answer = null;
  try {
    answer = JSON.parse(text);
  } catch {
    // A proxy's error or login page.
  }
  if (status === 200 && answer) return answer;
  const detail = `The service's answer (status ${status}) could not be read.`;
  throw new ApiError(answer?.code ? answer : { code: "UNREADABLE", detail });
}

const modelPath = (name) => `api/v1/models/${encodeURIComponent(name)}`;

export const listModels = async () => (await call("api/v1/models")).models;
export const readCard = (name) => call(modelPath(name));

/** Asks the very bundle that the card describes. */
export async function ask({ model }, operation, body) {
  const answer = await call(`${modelPath(model.name)}/${operation}?version=${model.version}`, body);
  if (answer.model.digest !== model.digest) {
    throw new ApiError({ code: "VERSION_REPLACED", detail: "The version's contents changed." });
  }
  return answer;
}
