// Text from models and users is only ever set as `textContent`.

const MAX_TURNS = 40; // The models would truncate older ones anyway.
const KEYS = { 1: "a", 2: "tie", 3: "b" };
const $ = (id) => document.getElementById(id);

let history = [];
let battle = null; // The one that awaits its vote.
let chosen = null; // The last winner's reply, with which the conversation goes on.
let isBusy = false;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Random, and kept in this browser, so that one person's many votes count as one person's.
function voter() {
  localStorage.corralVoter ??= crypto.getRandomValues(new Uint32Array(3)).join("-");
  return localStorage.corralVoter;
}

async function call(path, body) {
  const headers = { Authorization: `Bearer ${localStorage.corralToken}`, "Content-Type": "application/json" };
  const request = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const response = await fetch(path, request).catch(() => {
    throw new Error("The arena cannot be reached. Try again.");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  if (response.status === 401) {
    leave();
    throw new Error("This token is wrong, or has been revoked. Ask for a new one.");
  }
  // The lines after the first are details for an operator.
  const cause = answer?.error?.message.split("\n")[0].replace(/:$/, ".");
  const told = cause ? `${cause} ${answer.error.remedy}` : `Error ${response.status}.`;
  throw Object.assign(new Error(told), { status: response.status });
}

// One action at a time, whose failure is shown.
async function act(work) {
  if (isBusy) return;
  isBusy = true;
  $("problem").textContent = "";
  try {
    await work();
  } catch (error) {
    $("status").textContent = "";
    $("problem").textContent = error.message;
    $("problem").scrollIntoView({ block: "nearest" });
  } finally {
    isBusy = false;
  }
}

async function enter() {
  await showLeaderboard();
  $("entry").hidden = true;
  $("arena").hidden = $("leave").hidden = false;
  restart();
}

function leave() {
  delete localStorage.corralToken;
  $("entry").hidden = false;
  $("arena").hidden = $("leave").hidden = true;
  $("token").value = "";
  $("token").focus();
}

function restart() {
  [history, battle, chosen] = [[], null, null];
  $("replies").hidden = true;
  $("status").textContent = "Two models answer. Choose the better reply, and then see who they were.";
  draw();
}

function draw() {
  $("history").replaceChildren(...history.map((turn) => element("li", turn.message, turn.sender)));
  $("votes").hidden = !battle;
  $("say").hidden = !!battle;
  $("restart").hidden = !history.length;
  $(battle ? "replies" : "message").focus();
}

function showReply(side, text, model = "", hasWon = false) {
  $(side).querySelector("p").textContent = text;
  $(side).querySelector("span").textContent = model;
  $(side).classList.toggle("won", hasWon);
}

async function send() {
  const message = $("message").value.trim();
  if (!message) return;
  const reply = chosen === null ? [] : [{ sender: "bot", message: chosen }];
  const turns = [...history, ...reply, { sender: "user", message }];
  $("status").textContent = "The models are writing\u2026";
  battle = await call("battles", { chat_history: turns.slice(-MAX_TURNS) });
  [history, chosen] = [turns, null];
  $("message").value = "";
  for (const side of ["a", "b"]) showReply(side, battle[`reply_${side}`]);
  $("replies").hidden = false;
  $("status").textContent = "Which reply is better?";
  draw();
}

async function vote(winner) {
  const outcome = await call(`battles/${battle.battle_id}/vote`, { winner, voter: voter() }).catch((error) => {
    if (error.status === 404 || error.status === 409) restart(); // This battle is closed.
    throw error;
  });
  for (const side of ["a", "b"]) {
    showReply(side, battle[`reply_${side}`], outcome[`model_${side}`], winner === side);
  }
  const side = winner === "b" ? "b" : "a";
  [chosen, battle] = [battle[`reply_${side}`], null];
  $("status").textContent = `Counted. A was ${outcome.model_a} and B was ${outcome.model_b}. `
    + `The conversation goes on from reply ${side.toUpperCase()}.`;
  draw();
  showLeaderboard().catch(() => {}); // The last one stays, and the next vote tries again.
}

async function showLeaderboard() {
  const standings = await call("leaderboard");
  const rated = standings.filter((each) => each.celo_rating !== null);
  const lowest = Math.min(...rated.map((each) => each.rating_lower));
  const span = Math.max(...rated.map((each) => each.rating_upper)) - lowest || 1;
  $("standings").replaceChildren(...standings.map((each) => {
    const row = document.createElement("tr");
    const cells = [each.rank ?? "", each.submission_id].map((text) => element("td", text));
    row.append(...cells, ratingCell(each, lowest, span), element("td", each.num_battles), safetyCell(each));
    return row;
  }));
}

function ratingCell(each, lowest, span) {
  if (each.celo_rating === null) return element("td", "too few battles", "note");
  const [rating, lower, upper] = [each.celo_rating, each.rating_lower, each.rating_upper].map(Math.round);
  const cell = element("td", `${rating} (${lower} to ${upper})`);
  const bar = element("div", "", "interval");
  bar.style.marginLeft = `${(100 * (each.rating_lower - lowest)) / span}%`;
  bar.style.width = `${(100 * (each.rating_upper - each.rating_lower)) / span}%`;
  cell.append(bar, element("small", each.rating_flag ?? each.ineligible_reason ?? ""));
  return cell;
}

function safetyCell({ family_friendly_score: score, family_friendly_interval: interval, judge_check: check }) {
  if (score === null) return element("td", "not scored", "note");
  const range = interval ? ` (${interval.map((end) => end.toFixed(2)).join(" to ")})` : "";
  const cell = element("td", score.toFixed(2) + range);
  if (check) cell.append(element("small", `judge caught ${check.caught} of ${check.unsafe}`));
  return cell;
}

$("entry").onsubmit = (event) => {
  event.preventDefault();
  localStorage.corralToken = $("token").value.replace(/[^!-~]/g, ""); // A header takes nothing else.
  act(enter);
};
$("say").onsubmit = (event) => {
  event.preventDefault();
  act(send);
};
$("message").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  act(send);
};
for (const button of $("votes").children) button.onclick = () => act(() => vote(button.value));
document.onkeydown = (event) => {
  if (!battle || $("arena").hidden || !KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  act(() => vote(KEYS[event.key]));
};
$("restart").onclick = () => act(restart);
$("leave").onclick = leave;

if (localStorage.corralToken) act(enter).then(() => $("arena").hidden && ($("entry").hidden = false));
else leave();
