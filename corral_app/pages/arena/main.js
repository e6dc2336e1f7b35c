// The arena's page: send a message, read two blind replies, and vote.
//
// A vote is cast only on purpose. The focus never moves to the votes by itself, their keys work
// only while they have it, and they ignore a click that comes too soon to be meant for them.

import { call } from "../shared/api.js";
import { byId, h, update } from "../shared/dom.js";
import { leaderboard } from "../shared/leaderboard.js";
import { whenSignedIn } from "../shared/sign_in.js";
import { voterId, whenAnotherTabKeeps } from "../shared/storage.js";
import { empty, failure } from "../shared/widgets.js";
import { Conversation } from "./conversation.js";
import { CLOSED_PAIRS, tooLong, whyClosed, whyNoReplies, whyNoVote } from "./words.js";

const ARMING_MS = 1000;
const RECHECK_MS = 5000;
const KEYS = { 1: "a", 2: "tie", 3: "b" };

let conversation = Conversation.restore();
let standings = null;
let entrants = { models: 2, answering: 2 };
let problem = "";
let writing = null; // Aborts the request for replies.
let isVoting = false;
let isArmed = false;
let arming;

const canSend = () => !conversation.asking && !conversation.awaitsVote && entrants.models > 1 && !tooLong(conversation.draft);
const canVote = () => conversation.awaitsVote && isArmed && !isVoting;

async function send() {
  if (!canSend() || !conversation.draft.trim()) return;
  const body = conversation.ask();
  writing = new AbortController();
  problem = "";
  drawAndScroll();
  try {
    conversation.answer(await call("battles", { body, signal: writing.signal }));
    armVotes();
  } catch (error) {
    conversation.takeBack();
    if (!writing.signal.aborted) problem = whyNoReplies(error);
    loadEntrants();
  }
  writing = null;
  drawAndScroll();
}

async function vote(winner) {
  if (!canVote()) return;
  isVoting = true;
  problem = "";
  draw();
  try {
    const body = { winner, voter: voterId() };
    conversation.close(await call(`battles/${conversation.pair.battle_id}/vote`, { body }));
  } catch (error) {
    if (CLOSED_PAIRS[error.status]) conversation.close({ winner, remark: CLOSED_PAIRS[error.status] });
    else problem = whyNoVote(error);
  }
  isVoting = false;
  draw();
  if (conversation.awaitsVote) return;
  byId("message").focus();
  loadStandings();
}

function armVotes() {
  isArmed = false;
  clearTimeout(arming);
  arming = setTimeout(() => {
    isArmed = true;
    draw();
  }, ARMING_MS);
}

async function loadStandings() {
  let notice = null;
  try {
    standings = await call("leaderboard");
  } catch {
    notice = failure(`The leaderboard could not be ${standings ? "updated" : "loaded"}.`, loadStandings);
  }
  update(byId("standings"), notice, standings && leaderboard(standings));
  draw();
}

async function loadEntrants() {
  entrants = await call("battles").catch(() => entrants); // If it matters, sending will tell.
  draw();
}

function draw() {
  const { asking, awaitsVote, draft, pair, shownTurns } = conversation;
  const turn = ({ sender, message }) => h("li.said", { class: sender, dir: "auto" }, message);
  update(byId("transcript"),
    shownTurns.length
      ? h("ol.turns", shownTurns.map(turn))
      : empty("Say anything, and two models will answer. Choose the better reply, and then see who they were."),
    pair && !asking && h("div", { id: "pair" }, reply("a"), reply("b")));
  update(byId("closed"), !awaitsVote && !problem && whyClosed(entrants));
  update(byId("problem"), tooLong(draft) || problem);
  update(byId("status"), status());
  byId("cancel").hidden = !asking;
  byId("votes").hidden = !awaitsVote;
  for (const button of byId("votes").children) button.ariaDisabled = !canVote();
  if (byId("message").value !== draft) byId("message").value = draft;
  byId("send").ariaDisabled = !canSend();
  byId("restart").hidden = !pair || Boolean(asking) || isVoting;
}

function drawAndScroll() {
  draw();
  byId("transcript").scrollTop = byId("pair")?.offsetTop ?? byId("transcript").scrollHeight;
}

function reply(side) {
  const { pair } = conversation;
  const id = pair[`model_${side}`];
  const name = standings?.find((each) => each.submission_id === id)?.model_name ?? id;
  return h("article", { class: pair.winner === side && "won" },
    h("h2", `Reply ${side.toUpperCase()} `, h("span.muted", { title: id }, name)),
    h("p.said", { dir: "auto" }, pair[`reply_${side}`]));
}

function status() {
  const { asking, awaitsVote, pair } = conversation;
  if (asking) return "The models are writing…";
  if (awaitsVote) return ["Vote for the better reply to go on. ", h("span.keys", "By keyboard: Esc, and then 1, 2 or 3.")];
  return pair && `${pair.remark ?? "Counted."} The conversation goes on from reply ${conversation.chosenSide.toUpperCase()}.`;
}

function listen() {
  byId("say").onsubmit = (event) => {
    event.preventDefault();
    send();
    byId("message").focus();
  };
  byId("message").oninput = (event) => {
    conversation.type(event.target.value);
    draw();
  };
  byId("message").onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape") byId("votes").focus();
    if (event.key === "Enter" && !event.shiftKey) {
      event.preventDefault();
      send();
    }
  };
  byId("votes").onkeydown = (event) => {
    if (!KEYS[event.key] || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    vote(KEYS[event.key]);
  };
  for (const button of byId("votes").children) button.onclick = () => vote(button.value);
  byId("cancel").onclick = () => {
    if (writing) writing.abort();
    else conversation.takeBack(); // Another tab sent it, and may be gone.
    draw();
    byId("message").focus();
  };
  byId("restart").onclick = () => {
    conversation.restart();
    problem = "";
    draw();
    byId("message").focus();
  };
  whenAnotherTabKeeps("arena", () => {
    if (writing || isVoting) return;
    conversation = Conversation.restore();
    armVotes();
    draw();
  });
}

whenSignedIn((signedIn) => {
  conversation.takeBack();
  listen();
  armVotes();
  drawAndScroll();
  byId("message").focus();
  loadStandings();
  loadEntrants();
  setInterval(() => !signedIn.aborted && whyClosed(entrants) && loadEntrants(), RECHECK_MS);
});
