// Calling Corral's API. Paths are relative, so the pages also work under a proxy's prefix.

import { savedToken } from "./storage.js";

const TIMEOUT_MS = 30_000;

export class ApiError extends Error {
  // The status is 0 if no answer came.
  constructor(status, { message, remedy = "" }) {
    super(message);
    Object.assign(this, { status, remedy });
  }
}

// A POST if there is a body. A call with a `signal` of its own has no time limit.
export async function request(path, { body, token = savedToken(), signal = AbortSignal.timeout(TIMEOUT_MS) } = {}) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal })
    .catch(noAnswer);
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  if (response.status === 401 && token === savedToken()) dispatchEvent(new Event("tokenrefused"));
  throw new ApiError(response.status, answer?.error ?? { message: `The server answered ${response.status}.` });
}

export async function call(path, options) {
  return (await request(path, options)).json().catch(noAnswer);
}

export function noAnswer() {
  throw new ApiError(0, { message: "Corral cannot be reached." });
}
