// One route: who answers on it, how its canary stands, and its history.

import { call } from "../../shared/api.js";
import { h } from "../../shared/dom.js";
import { count, number, percent } from "../../shared/format.js";
import { badge, note, table } from "../../shared/widgets.js";
import { to } from "../address.js";
import { card, heading, modelLink, paged, state, when } from "../parts.js";
import { form, prefectLink } from "../prefect.js";

export const route = {
  everySeconds: 2,
  load: ({ parts: [name] }) => call(`routes/${encodeURIComponent(name)}`),
  draw: (route) => [
    heading(route.name,
      h("a.button", { href: to("playground", { a: route.name }) }, "Try it"),
      h("a.button", { href: to("usage", { route: route.name }) }, "Usage"),
      form("Promote", "promote", { route: route.name }),
      form("Roll back", "rollback", { route: route.name })),
    card("Traffic", routeSummary(route)),
    route.progress && card("This step of the canary", progressTable(route.progress)),
    card("History", history(route), prefectLink("Last canary's evidence", `artifacts/key/canary-${route.name}`)),
  ],
};

export function routeSummary({ stable, canary, canary_share: share, previous, previous_until: until, progress, is_qualifying }, nameOf = () => undefined) {
  const role = (name, id, ...remark) => id && h("div.role", { class: name },
    note(name), modelLink(id, nameOf(id)), " ", h("span.muted", remark));
  return h("div.stack.tight",
    stable && h("div.split", { "aria-hidden": "true" },
      h("span.stable", { style: `flex: ${1 - share}` }), canary && h("span.canary", { style: `flex: ${share}` })),
    h("div.roles",
      role("stable", stable, percent(1 - share)) || badge("no model", "bad"),
      role("canary", canary, percent(share)),
      role("previous", previous, until && ["ends ", when(until)])),
    is_qualifying && note("A candidate is being tested before its canary."),
    progress && note(`The canary has had ${count(progress.canary.requests, "request")} from `
      + `${count(progress.canary.users, "user")} in this step. It is waiting for ${progress.waiting_for}.`));
}

function progressTable({ canary, stable }) {
  const rows = [
    ["Requests", canary.requests, stable.requests],
    ["Users", canary.users, stable.users],
    ...Object.keys(canary.mishaps).map((name) => [`Users: ${name}`, canary.mishaps[name], stable.mishaps[name]]),
  ];
  const side = (title, index) => [title, (row) => number(row[index]), "number"];
  return table("Progress", [["Measure", (row) => row[0]], side("Canary", 1), side("Stable", 2)], rows);
}

function history(route) {
  const columns = [
    ["Change", (each) => [state(each.kind), note(when(each.at))]],
    ["Stable", (each) => each.stable && modelLink(each.stable)],
    ["Canary", (each) => each.canary && [modelLink(each.canary), ` at ${percent(each.canary_share)}`]],
    ["Who", (each) => each.actor],
    ["Why", (each) => each.reason, "text"],
  ];
  return paged(route.history.toReversed(), (rows) => table("History", columns, rows));
}
