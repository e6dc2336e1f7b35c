// Requests, tokens, errors, latency and GPU-hours: by day, and by model, route or API token.

import { call } from "../../shared/api.js";
import { h } from "../../shared/dom.js";
import { compact, duration, number, percent } from "../../shared/format.js";
import { empty, note, table } from "../../shared/widgets.js";
import { changed, withQuery } from "../address.js";
import { columnChart } from "../charts.js";
import { card, choice, heading, matching, paged, searchBox, tile, tiles } from "../parts.js";
import { isAtLeast } from "../viewer.js";

// `key` is the query's for one of them, and `blank` stands for an empty name.
const GROUPINGS = {
  model: { title: "Model", key: "submission_id" },
  route: { title: "Route", key: "route", blank: "By a model's own id" },
  token: { title: "API token", key: "token", blank: "The operator's own token" },
};

export const usage = {
  everySeconds: 15,
  load: ({ query: { days, by, submission_id, route, token } }) => call(withQuery("usage", { days, by, submission_id, route, token })),
  draw: (report, { query }) => [
    heading("Usage", filters(query), periodChoice()),
    usageByDay(report),
    report.groups.length > 0 && groups(report, GROUPINGS[query.by ?? "model"]),
  ],
};

export const periodChoice = () => choice("Period", "days", [["7", "7 days"], ["30", "30 days"], ["90", "90 days"]]);

function filters(query) {
  return Object.values(GROUPINGS).filter(({ key }) => key in query).map(({ title, key, blank }) =>
    h("a.button", { href: changed({ [key]: null }), title: "Show all" }, `${title}: ${query[key] || blank} ✕`));
}

export function usageByDay({ total, days }) {
  if (!total.requests && !total.gpu_hours) return h("section.card", empty("Nothing was used in these days."));
  const label = (day) => new Date(day).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
  const chart = (title, format, valueOf, badOf = () => 0) =>
    columnChart(title, days.map((each) => ({ label: label(each.name), value: valueOf(each), bad: badOf(each) })), format);
  const allTokens = (each) => each.input_tokens + each.output_tokens;
  const columns = [["Day", (each) => label(each.name)], ...measures(total)];
  return [
    tiles(
      tile("Requests", compact(total.requests), note(total.requests > 0 && `${percent(total.errors / total.requests, 1)} failed`)),
      tile("Tokens", compact(allTokens(total)), note(`${compact(total.input_tokens)} in, ${compact(total.output_tokens)} out`)),
      tile("Latency, p50", duration(total.p50_seconds), note(`p95 ${duration(total.p95_seconds)}`)),
      tile("GPU-hours", number(total.gpu_hours, 1), note(total.cost === null ? "No price is set" : `They cost ${number(total.cost, 2)}`))),
    card("By day, in UTC", h("div.stack",
      h("div.charts",
        chart("Requests", compact, (each) => each.requests, (each) => each.errors),
        chart("Tokens", compact, allTokens),
        chart("Latency, p95", duration, (each) => each.p95_seconds),
        chart("GPU-hours", (hours) => number(hours, 2), (each) => each.gpu_hours)),
      h("details", h("summary", "As a table"), table("By day", columns, days.toReversed())))),
  ];
}

function measures(total) {
  const column = (title, key, format) => [title, (each) => format(each[key]), "number"];
  return [
    column("Requests", "requests", number),
    column("Errors", "errors", number),
    column("Tokens in", "input_tokens", compact),
    column("Tokens out", "output_tokens", compact),
    column("p50", "p50_seconds", duration),
    column("p95", "p95_seconds", duration),
    column("GPU-hours", "gpu_hours", (hours) => number(hours, 1)),
    ...(total.cost === null ? [] : [column("Cost", "cost", (cost) => number(cost, 2))]),
  ];
}

function groups({ groups, total }, { title, key, blank }) {
  const nameOf = ({ name }) => (name === null ? "Days with no request" : name || blank);
  const link = (each) => (each.name === null ? h("span.muted", nameOf(each)) : h("a.name", { href: changed({ [key]: each.name, page: null, q: null }) }, nameOf(each)));
  const open = Object.entries(GROUPINGS).filter(([name]) => name !== "token" || isAtLeast("operator"));
  const rows = matching(groups, nameOf);
  return card("Who uses what", paged(rows, (shown) => table("Who uses what", [[title, link], ...measures(total)], shown)),
    searchBox("Search"), choice("Group by", "by", open.map(([name, each]) => [name, each.title])));
}
