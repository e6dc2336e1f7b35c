// The form that asks for a token. A page has it in #sign-in, and all else in #content.

import { call } from "./api.js";
import { byId } from "./dom.js";
import { forgetToken, savedToken, useToken } from "./storage.js";

const REFUSED = "This token is wrong, has expired or has been revoked.";

// Runs `start` if there is a token. The signal that it gets is aborted if that is refused.
export function whenSignedIn(start) {
  const signedIn = new AbortController();
  byId("sign-in").onsubmit = tryToken;
  byId("forget").onclick = forgetToken;
  byId("forget").hidden = !savedToken();
  addEventListener("tokenrefused", () => {
    signedIn.abort();
    askForToken(`${REFUSED} Enter a new one to carry on.`);
  }, { once: true });
  if (!savedToken()) return askForToken("");
  byId("content").hidden = false;
  return start(signedIn.signal);
}

function askForToken(problem) {
  byId("content").hidden = true;
  byId("sign-in").hidden = false;
  byId("sign-in-problem").textContent = problem;
  byId("token").focus();
  byId("token").select();
}

async function tryToken(event) {
  event.preventDefault();
  const token = byId("token").value.replace(/[^!-~]/g, ""); // A header takes nothing else.
  try {
    await call("v1/models", { token }); // Every token may.
    useToken(token);
  } catch (error) {
    askForToken(error.status === 401 ? REFUSED : `${error.message} Try again.`);
  }
}
