// The submissions, newest first. The API searches and pages them, since there may be very many.

import { call } from "../../shared/api.js";
import { h } from "../../shared/dom.js";
import { number } from "../../shared/format.js";
import { badge, empty, note, table } from "../../shared/widgets.js";
import { changed, withQuery } from "../address.js";
import { choice, heading, modelLink, noMatch, PAGE_SIZE, pager, searchBox, state, when } from "../parts.js";
import { form } from "../prefect.js";

const STATUSES = [[null, "All"], ...["deployed", "pending", "inactive", "failed", "torndown"].map((each) => [each, each])];

const COLUMNS = [
  ["Model", (each) => [modelLink(each.submission_id, nameOf(each)), note(each.submission_id)]],
  ["Status", badges],
  ["Developer", (each) => each.developer_uid],
  ["Size", (each) => each.model_size ?? "–", "number"],
  ["Safety", (each) => number(each.family_friendly_score, 2), "number"],
  ["Rating", (each) => (each.celo_rating === null ? "–" : Math.round(each.celo_rating)), "number"],
  ["Submitted", (each) => when(each.timestamp), "number"],
];

export const models = {
  everySeconds: 3,
  load: ({ query: { q, status, after } }) =>
    call(withQuery("models", { order: "newest", limit: PAGE_SIZE + 1, name: q, status, after })),
  draw: (records, { query }) => [
    heading("Models", form("Deploy a model", "deploy", null, "primary")),
    h("section.card",
      h("header.row.spread", searchBox("Search models"), choice("Status", "status", STATUSES)),
      records.length ? table("Models", COLUMNS, records.slice(0, PAGE_SIZE)) : nothing(query),
      (query.after || records.length > PAGE_SIZE) && pager("Newest first",
        query.after && ["Newest", changed({ after: null })],
        records.length > PAGE_SIZE && ["Older", changed({ after: records[PAGE_SIZE - 1].submission_id })])),
  ],
};

const nothing = ({ q, status, after }) => (q || status || after ? noMatch() : empty("No model has been submitted yet."));

// As `readable_name` does in corral/spec/ids.py.
export function nameOf({ submission_id: id, model_name: name, model_repo: repo }) {
  return name === id ? `${repo.split("/").findLast(Boolean)} ${id.split("_").at(-1)}` : name;
}

export function badges(record) {
  return h("span.badges",
    state(record.status),
    record.server_state && record.server_state !== "ready" && state(record.server_state),
    record.cleanup_pending && badge("cleanup pending", "warning"),
    record.visibility === "private" && badge("private"),
    record.adapter && badge(`${record.adapter} adapter`),
    record.submission_type === "judge" && badge("judge"),
    record.routes.map((name) => badge(`on ${name}`)));
}
