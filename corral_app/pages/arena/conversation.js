// A voter's conversation. Every change is kept, so neither a reload nor a new token loses it.

import { keep, recall } from "../shared/storage.js";

const MAX_TURNS = 40; // The models would truncate older ones anyway.

export class Conversation {
  turns = [];
  pair = null; // The last battle. Once voted on, it has a `winner` and perhaps its models.
  draft = "";
  asking = ""; // The message to which the models are writing their replies.

  static restore() {
    return Object.assign(new Conversation(), recall("arena"));
  }

  get awaitsVote() {
    return Boolean(this.pair && !this.pair.winner);
  }

  // The reply from which it goes on.
  get chosenSide() {
    return this.pair.winner === "b" ? "b" : "a";
  }

  // With the chosen reply and the new message, while that is being answered.
  get shownTurns() {
    if (!this.asking) return this.turns;
    const reply = this.pair ? [{ sender: "bot", message: this.pair[`reply_${this.chosenSide}`] }] : [];
    return [...this.turns, ...reply, { sender: "user", message: this.asking }];
  }

  type(draft) {
    this.#change({ draft });
  }

  // Gives the body of POST /battles.
  ask() {
    this.#change({ asking: this.draft.trim(), draft: "" });
    return { chat_history: this.shownTurns.slice(-MAX_TURNS) };
  }

  answer(pair) {
    this.#change({ turns: this.shownTurns, pair, asking: "" });
  }

  // A message that got no replies goes back into the box, ahead of what was typed since.
  takeBack() {
    this.#change({ draft: [this.asking, this.draft].filter(Boolean).join("\n"), asking: "" });
  }

  close(outcome) {
    this.#change({ pair: { ...this.pair, ...outcome } });
  }

  restart() {
    this.#change({ turns: [], pair: null });
  }

  #change(changes) {
    keep("arena", Object.assign(this, changes));
  }
}
