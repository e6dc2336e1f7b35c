// The playground's chat: rounds of one message, with a reply from each side.

import { keep, recall } from "../shared/storage.js";
import { streamReply } from "./stream.js";

export class Chat {
  rounds = [];
  draft = "";
  system = "";
  temperature = "";
  max_tokens = "";
  #writing = null;

  static restore() {
    const chat = Object.assign(new Chat(), recall("playground"));
    addEventListener("pagehide", () => chat.isWriting && chat.change({})); // What has come so far.
    return chat;
  }

  get isWriting() {
    return this.#writing !== null;
  }

  change(changes) {
    keep("playground", Object.assign(this, changes));
  }

  // The request for this message. Each side goes on from its own replies, or else from the other's.
  bodyFor(model, side, message) {
    const earlier = this.rounds.flatMap((round) => {
      const content = round.replies[side]?.text || round.replies.find((each) => each.text)?.text;
      return content ? [{ role: "user", content: round.message }, { role: "assistant", content }] : [];
    });
    const system = this.system.trim() ? [{ role: "system", content: this.system }] : [];
    const sampling = ["temperature", "max_tokens"].filter((name) => this[name] !== "").map((name) => [name, Number(this[name])]);
    return { model, messages: [...system, ...earlier, { role: "user", content: message }], ...Object.fromEntries(sampling) };
  }

  async send(models, onChange) {
    const message = this.draft.trim();
    const bodies = models.map((model, side) => this.bodyFor(model, side, message));
    const replies = models.map((model) => ({ model, text: "", reasoning: "" }));
    this.#writing = new AbortController();
    this.change({ rounds: [...this.rounds, { message, replies }], draft: "", lastBodies: bodies });
    onChange();
    await Promise.all(replies.map((reply, side) => streamReply(bodies[side], reply, this.#writing.signal, onChange)));
    this.#writing = null;
    this.change({});
    onChange();
  }

  stop() {
    this.#writing?.abort();
  }
}
