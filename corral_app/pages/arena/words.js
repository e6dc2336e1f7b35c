// What happened, in words for a voter. The API's own are for whoever runs it.

import { number } from "../shared/format.js";

export const MAX_CHARACTERS = 4000;

export function tooLong(draft) {
  const length = [...draft.trim()].length;
  return length > MAX_CHARACTERS
    ? `This message has ${number(length)} characters. Shorten it to ${number(MAX_CHARACTERS)} to send it.`
    : "";
}

// From GET /battles.
export function whyClosed({ models, answering }) {
  if (models < 2) {
    return `A battle needs two models, and ${models ? "only one" : "none"} is ready. This page will notice when there are two.`;
  }
  return answering < 2 ? "A model failed to answer a moment ago, so a battle may not work just now." : "";
}

export function whyNoReplies(error) {
  const causes = {
    409: "There are not two models to ask.",
    422: "The models cannot take this conversation. Shorten the message, or start a new one.",
    503: "A model did not answer.",
  };
  return `${causes[error.status] ?? commonCause(error)} Your message is kept, so you can send it again.`;
}

export const whyNoVote = (error) => `${commonCause(error)} Please vote again; it will count only once.`;

// By the status with which the API refuses a vote for good.
export const CLOSED_PAIRS = {
  404: "This pair was too old for a vote to count.",
  409: "This pair already had your vote, and that one stands.",
};

function commonCause({ status }) {
  const causes = {
    0: "The arena cannot be reached.",
    403: "This token is not for the arena.",
    429: "The arena is busy.",
  };
  return causes[status] ?? "Something went wrong in the arena.";
}
