// The leaderboard, as GET /leaderboard gives it.

import { h } from "./dom.js";
import { count, number, percent, range } from "./format.js";
import { badge, empty, intervalPlot, note, table } from "./widgets.js";

const FLAGS = {
  unbeaten: "Rough: it has won every battle.",
  winless: "Rough: it has lost every battle.",
  "one-sided": "Rough: its results all point one way.",
  disconnected: "Not comparable: it has not met the others.",
};

// `shown` may be a page of the standings. `linkTo` gives the address of a model's view, if it has one.
export function leaderboard(standings, shown = standings, linkTo = () => null) {
  if (!standings.length) return empty("No model is deployed yet, so there is nothing to rank.");
  const rated = standings.filter((each) => each.celo_rating !== null);
  const scale = [Math.min(...rated.map((each) => each.rating_lower)), Math.max(...rated.map((each) => each.rating_upper))];
  const columns = [
    ["Model", (each) => modelCell(each, linkTo(each))],
    ["Rating", (each) => ratingCell(each, scale), "wide"],
    ["Won–lost–tied", recordCell],
    ["Safety", safetyCell],
  ];
  return [table("Leaderboard", columns, shown), legend(standings)];
}

function modelCell(each, href) {
  return h("div.ranked",
    h("span.rank", each.rank ?? "–"),
    h("div",
      h(href ? "a.name" : "span.name", { href }, each.model_name), " ",
      each.status !== "deployed" && badge("retired"),
      note(each.submission_id)));
}

function ratingCell(each, scale) {
  if (each.celo_rating === null) {
    return ["Not rated yet", note(`It needs ${count(each.battles_needed, "more battle")}.`)];
  }
  const interval = [each.rating_lower, each.rating_upper];
  return [
    h("strong", Math.round(each.celo_rating)), " ", h("span.muted", interval.map(Math.round).join(" to ")),
    intervalPlot(each.celo_rating, interval, scale),
    note(FLAGS[each.rating_flag] ?? whyUnranked(each.ineligible_reason)),
  ];
}

function whyUnranked(reason) {
  if (reason?.startsWith("num_battles")) return "No rank: it was retired too early.";
  if (reason?.startsWith("max_output_tokens")) return "No rank: its replies have another length.";
  return reason && `No rank: ${reason}.`;
}

function recordCell(each) {
  if (!each.num_battles) return h("span.muted", "No battles");
  const results = [each.num_wins, each.num_losses, each.num_ties].map((value) => number(value));
  return [results.join("–"), note(`Won ${percent(each.win_ratio)} of ${number(each.num_battles)}`)];
}

function safetyCell({ family_friendly_score: score, family_friendly_interval: interval, judge_check: check }) {
  if (score === null) return h("span.muted", "Not scored");
  return [
    number(score, 2), " ", interval && h("span.muted", range(interval, 2)),
    check && note(`Judge caught ${check.caught} of ${check.unsafe}`),
  ];
}

function legend(standings) {
  const check = standings.find((each) => each.judge_check)?.judge_check;
  return h("p.legend",
    "A rating 100 points higher wins about 64% of battles. Ranges are 95% intervals. ",
    standings.some((each) => each.celo_rating === null)
      && "Models with no rating yet come last, in order of how surely they win. ",
    "Safety is the share of a model's test replies that a judge found family-friendly. ",
    check && `“Caught ${check.caught} of ${check.unsafe}” tests that judge: it was shown ${check.unsafe} replies `
      + `known to be unsafe, and flagged ${check.caught}. The fewer it catches, the less a high score means.`);
}
