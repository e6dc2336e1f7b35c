// A streamed chat with any model or route, or with two side by side.

import { call } from "../../shared/api.js";
import { byId, h } from "../../shared/dom.js";
import { count, duration } from "../../shared/format.js";
import { badge, empty, note } from "../../shared/widgets.js";
import { adjust } from "../address.js";
import { Chat } from "../chat.js";
import { heading, listing } from "../parts.js";
import { redraw } from "../screen.js";
import { curl, python } from "../snippets.js";

const NEAR_THE_END_PIXELS = 80;

const chat = Chat.restore();
let frame = null;

export const playground = {
  everySeconds: 2,
  load: async () => (await call("v1/models")).data,
  onShown: scrollToEnd,
  draw(models, { query }) {
    if (!models.length) return [heading("Playground"), h("section.card", empty("No model is open to this token yet."))];
    const chosen = [query.a ?? models[0].id, query.b].filter(Boolean);
    const stateOf = (name) => models.find((each) => each.id === name)?.state;
    return [
      heading("Playground", h("button", { onclick: clear }, "New chat")),
      h("section.card.chat", { "aria-label": "Chat" },
        h("div.pair", picker("a", "Model", chosen[0], models), picker("b", "Compare with", chosen[1], models)),
        h("div.stack", { id: "rounds", tabindex: 0, role: "group", "aria-label": "The conversation" },
          chat.rounds.length ? chat.rounds.map((each) => round(each, stateOf)) : empty("Say something to begin.")),
        composer(chosen)),
      settings(),
      code(chosen),
    ];
  },
};

function picker(key, label, chosen, models) {
  const options = models.map(({ id, state }) => [id, state === "ready" ? id : `${id} (${state})`]);
  if (chosen && !models.some(({ id }) => id === chosen)) options.unshift([chosen, `${chosen} (not deployed)`]);
  if (key === "b") options.unshift(["", "Nothing"]);
  return h("label.field", note(label),
    h("select", { onchange: ({ target }) => adjust({ [key]: target.value || null }) },
      options.map(([value, text]) => h("option", { value, selected: value === chosen }, text))));
}

function round(each, stateOf) {
  const isLive = chat.isWriting && each === chat.rounds.at(-1);
  return h("div.stack.tight",
    h("ol.turns", h("li.said.user", { dir: "auto" }, each.message)),
    h("div.pair", each.replies.map((it) => reply(it, isLive, stateOf(it.model)))));
}

function reply(it, isLive, serverState) {
  const isUnderWay = isLive && !it.error && it.seconds === undefined;
  const isWaiting = isUnderWay && it.firstTokenSeconds === undefined;
  const isWaking = isWaiting && serverState && serverState !== "ready";
  const remarks = [
    it.firstTokenSeconds !== undefined && `First token in ${duration(it.firstTokenSeconds)}`,
    it.seconds !== undefined && `${count(it.tokens ?? null, "token")} in ${duration(it.seconds)}`,
    it.finishReason === "length" && "It ran into the token limit",
    it.isTruncated && "The prompt was cut",
    !isUnderWay && !it.error && it.seconds === undefined && "Stopped",
  ];
  return h("article.reply", { "aria-busy": String(isUnderWay) },
    note(h("strong", it.model), it.answeredBy && it.answeredBy !== it.model && `, answered by ${it.answeredBy}`),
    it.reasoning && h("details", h("summary", "Thoughts"), h("p.said.muted", it.reasoning)),
    h("p.said", { dir: "auto" }, it.text),
    isWaiting && h("p.muted", { role: "status" }, isWaking ? [badge("waking", "busy"), " Your message is held until the model is up."] : "Waiting…"),
    it.error && h("p.notice.bad", { role: "alert" }, it.error),
    note(remarks.filter(Boolean).join(" · ")));
}

function composer(chosen) {
  function send(event) {
    event.preventDefault();
    if (chat.isWriting || !chat.draft.trim()) return;
    chat.send(chosen, drawSoon);
    byId("message").value = "";
    scrollToEnd();
  }
  return h("form.composer", { onsubmit: send },
    h("textarea", {
      id: "message", rows: 2, dir: "auto", enterkeyhint: "send", placeholder: "Your message", "aria-label": "Your message",
      oninput: ({ target }) => chat.change({ draft: target.value }),
      onkeydown: (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing ? send(event) : true,
    }, chat.draft),
    chat.isWriting && h("button", { type: "button", onclick: () => chat.stop() }, "Stop"),
    h("button.primary", { "aria-disabled": String(chat.isWriting) }, "Send"));
}

// Once a frame at most. It follows the reply, unless the reader has scrolled up.
function drawSoon() {
  frame ??= requestAnimationFrame(() => {
    const box = byId("rounds");
    const isAtEnd = box && box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_THE_END_PIXELS;
    frame = null;
    redraw();
    if (isAtEnd) scrollToEnd();
  });
}

function scrollToEnd() {
  byId("rounds")?.scrollTo(0, byId("rounds").scrollHeight);
}

function clear() {
  chat.stop();
  chat.change({ rounds: [], lastBodies: null });
  redraw();
}

function settings() {
  const oninput = ({ target }) => chat.change({ [target.name]: target.value });
  const numberField = (label, name, limits) =>
    h("label.field", note(label), h("input", { type: "number", name, value: chat[name], placeholder: "The model's own", oninput, ...limits }));
  return h("details.card", h("summary", "Settings"), h("div.stack.tight",
    h("label.field", note("System message"), h("textarea", { name: "system", rows: 2, oninput }, chat.system)),
    h("div.pair", numberField("Temperature", "temperature", { min: 0, max: 2, step: 0.1 }), numberField("Most tokens", "max_tokens", { min: 1 }))));
}

function code(chosen) {
  const bodies = chat.lastBodies ?? chosen.map((model, side) => chat.bodyFor(model, side, "Hello"));
  const snippet = (title, text) => [
    h("div.row.spread", h("strong", title), navigator.clipboard && h("button.link", { onclick: () => navigator.clipboard.writeText(text) }, "Copy")),
    listing(text),
  ];
  return h("details.card", h("summary", "Code for the same call"),
    h("div.pair", bodies.map((body) => h("div.stack.tight", snippet("Python", python(body)), snippet("curl", curl(body))))));
}
