// What this browser remembers. Only the voter's id outlasts "Forget my token".

const TOKEN = "corralToken";
const KEPT = "corralKept ";

export const savedToken = () => localStorage.getItem(TOKEN);

// A page starts afresh with each token, so it shows nothing that only the last one could see.
export function useToken(token) {
  localStorage.setItem(TOKEN, token);
  location.reload();
}

export function forgetToken() {
  for (const key of Object.keys(localStorage)) {
    if (key === TOKEN || key.startsWith(KEPT)) localStorage.removeItem(key);
  }
  location.reload();
}

export const recall = (name) => JSON.parse(localStorage.getItem(KEPT + name));

export function keep(name, value) {
  if (savedToken()) localStorage.setItem(KEPT + name, JSON.stringify(value));
}

export function whenAnotherTabKeeps(name, react) {
  addEventListener("storage", (event) => event.key === KEPT + name && react());
}

// Random, so that one person's many votes count as one person's.
export function voterId() {
  localStorage.corralVoter ??= crypto.getRandomValues(new Uint32Array(3)).join("-");
  return localStorage.corralVoter;
}

addEventListener("storage", (event) => event.key === TOKEN && location.reload());
addEventListener("pageshow", (event) => event.persisted && location.reload());
