// The present: what needs a person, the routes, the deploys under way and the servers.

import { call } from "../../shared/api.js";
import { h } from "../../shared/dom.js";
import { count, number } from "../../shared/format.js";
import { badge, empty, note, table } from "../../shared/widgets.js";
import { to } from "../address.js";
import { meter } from "../charts.js";
import { card, heading, matching, modelLink, PAGE_SIZE, paged, searchBox, state, tile, tiles, when } from "../parts.js";
import { form, prefectLink } from "../prefect.js";
import { routeSummary } from "./route.js";

const MOST_LISTED = 5;
const FIRST_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";

export const fleet = {
  everySeconds: 2,
  load: () => call("status"),
  draw: (status) => [
    heading("Fleet", prefectLink("Artifacts", "artifacts"), form("Deploy a model", "deploy", null, "primary")),
    Object.keys(status.counts).length ? figures(status) : welcome(),
    status.attention.length > 0 && card("Needs a person", firstFew(status.attention.map(attentionItem), "ul.attention")),
    deploying(status),
    card("Routes", routes(status)),
    card("Servers", servers(status), status.servers.length > PAGE_SIZE && searchBox("Search servers")),
  ],
};

function welcome() {
  return card("Deploy your first model", h("div.stack",
    h("p", "Corral fetches it, tests it and scores it. You can then chat with it here, and give it a route for your apps."),
    h("pre", `corral deploy ${FIRST_MODEL}`),
    h("div.row", form("Or use the form", "deploy", { model_repo: FIRST_MODEL })),
    note("The forms are in Prefect. If it asks for a password, corral up has said where that is.")));
}

function figures({ counts, servers, budgets, attention }) {
  const sum = (key) => servers.reduce((total, each) => total + each[key], 0);
  const asleep = servers.filter((each) => each.state === "asleep").length;
  return tiles(
    tile("Deployed models", number(counts.deployed ?? 0), note(attention.length ? `${number(attention.length)} to look into` : "Nothing needs a person")),
    tile("Servers ready", number(servers.filter((each) => each.state === "ready").length), note(`${number(asleep)} asleep, of ${number(servers.length)}`)),
    tile("Requests in flight", number(sum("in_flight")), note(`${number(sum("held"))} held for a wake`)),
    budgets.map(({ cluster, gpus_taken: taken, gpu_budget: budget }) => tile(`GPUs on ${cluster}`, `${taken} of ${budget}`, meter(taken, budget))),
    !budgets.length && tile("GPUs in use", gpusOf(servers), note("No budget is set")));
}

const gpusOf = (servers) => +servers.reduce((total, each) => total + each.gpus * each.card_share, 0).toFixed(2);

function attentionItem({ severity, kind, subject, message, remedy, form: deployment }) {
  const subjects = { submission: modelLink(subject), route: h("a.name", { href: to(`fleet/${subject}`) }, subject) };
  const parameters = { submission: { submission_id: subject }, route: { route: subject } };
  return h("li", { class: severity === "error" ? "bad" : "warning" },
    h("div", subjects[kind] ?? h("strong", subject), " ", message, note(remedy)),
    kind === "cluster" && severity === "error" ? prefectLink("Blocks", "blocks") : form(deployment, deployment, parameters[kind]));
}

function firstFew(items, selector) {
  const rest = items.slice(MOST_LISTED);
  return [
    h(selector, items.slice(0, MOST_LISTED)),
    rest.length > 0 && h("details", h("summary", `${number(rest.length)} more`), h(selector, rest)),
  ];
}

function deploying({ models }) {
  const pending = Object.values(models).filter((each) => each.status === "pending").reverse();
  const item = (each) => h("li.row.spread",
    h("span", modelLink(each.submission_id, each.name), " ", badge(each.stage ?? "queued", "busy")),
    note(`${each.developer_uid}, `, when(each.submitted_at)));
  return pending.length > 0 && card("Deploying", firstFew(pending.map(item), "ul.plain"));
}

function routes(status) {
  if (!status.routes.length) return empty("There is no route yet. Promote a deployed model to give apps a lasting name for it.");
  return status.routes.map((each) => h("div.route",
    h("h3", h("a", { href: to(`fleet/${each.name}`) }, each.name)),
    routeSummary(each, (id) => status.models[id]?.name)));
}

function servers({ servers, models }) {
  if (!servers.length) return empty("No server is running.");
  const modelItem = (id) => h("li", modelLink(id, models[id]?.name), " ", models[id]?.adapter === "live" && badge("live adapter"));
  const columns = [
    ["Models", (each) => [firstFew(each.submission_ids.map(modelItem), "ul.plain"), note(each.server_id)]],
    ["State", serverState],
    ["Engine", (each) => [each.engine, note(each.cluster)]],
    ["Replicas", (each) => [each.replicas, (each.max_replicas > 1 || each.min_replicas === 0) && note(`${each.min_replicas ?? 0} to ${each.max_replicas}`)], "number"],
    ["GPUs", (each) => gpusOf([each]), "number"],
    ["Load", (each) => [count(each.in_flight, "request"), each.held > 0 && note(`${number(each.held)} held`)], "number"],
  ];
  const textOf = (each) => [each.server_id, each.state, ...each.submission_ids.flatMap((id) => [id, models[id]?.name])].join(" ");
  return paged(matching(servers.toReversed(), textOf), (rows) => table("Servers", columns, rows));
}

function serverState(server) {
  const isUnwell = ["unreachable", "failing", "down"].includes(server.health.state);
  return [state(server.state), " ", isUnwell && state(server.health.state)];
}
