// One submission: its stages as they run, its evidence, its traffic and its log.

import { call } from "../../shared/api.js";
import { h } from "../../shared/dom.js";
import { count, duration, moment, number, range } from "../../shared/format.js";
import { empty, note, table } from "../../shared/widgets.js";
import { to, withQuery } from "../address.js";
import { card, listing, matching, paged, searchBox, sectionBody, state, tabLinks, tile, tiles, toneOf, when } from "../parts.js";
import { form, prefectLink } from "../prefect.js";
import { evidence } from "./evidence.js";
import { badges, nameOf } from "./models.js";
import { periodChoice, usageByDay } from "./usage.js";

const LOG_PAGE_SIZE = 200;
const FORMS = {
  promote: ["Promote", "deployed"],
  qualify: ["Qualify", "deployed"],
  evaluate: ["Evaluate", "deployed"],
  scale: ["Scale", "deployed"],
  sleep: ["Sleep", "ready"],
  wake: ["Wake", "asleep"],
  restart: ["Restart", "ready"],
  redeploy: ["Redeploy", "inactive"],
  resubmit: ["Resubmit", "deployed", "inactive", "failed", "torndown"],
  deactivate: ["Deactivate", "deployed"],
  teardown: ["Tear down", "pending", "deployed", "inactive", "failed"],
};

const TABS = {
  overview: { title: "Overview", load: (id) => call(`models/${id}/report`), draw: overview },
  evidence: { title: "Evidence", load: (id) => call(`models/${id}/report`), draw: evidence },
  traffic: {
    title: "Traffic",
    load: (id, { days }) => call(withQuery("usage", { submission_id: id, days })),
    draw: (_, report) => [h("div.row", periodChoice()), usageByDay(report)],
  },
  log: { title: "Log", load: loadLog, draw: log },
};

export const model = {
  everySeconds: 2,
  async load({ parts: [id, name], query }) {
    const tab = Object.hasOwn(TABS, name) ? TABS[name] : TABS.overview;
    const [record, more] = await Promise.all([call(`models/${id}`), tab.load(id, query)]);
    return { record, tab, more };
  },
  draw: ({ record, tab, more }) => [top(record), navigation(record, tab), failureOf(record), tab.draw(record, more)],
};

function top(record) {
  const { submission_id, status, server_state } = record;
  const forms = Object.entries(FORMS)
    .filter(([, [, ...states]]) => states.includes(status) || states.includes(server_state))
    .map(([deployment, [label]]) => form(label, deployment, { submission_id }));
  const canChat = status === "deployed" && record.submission_type !== "judge";
  return h("header.stack.tight",
    h("div.row", h("h1", nameOf(record)), badges(record)),
    note(`${submission_id}, submitted by ${record.developer_uid} `, when(record.timestamp)),
    h("div.row.actions", canChat && h("a.button.primary", { href: to("playground", { a: submission_id }) }, "Try it"), forms));
}

function navigation({ submission_id: id }, current) {
  const key = id.replaceAll("_", "-");
  return h("nav.tabs.ruled", { "aria-label": "This model" },
    tabLinks(Object.entries(TABS).map(([name, tab]) => [tab.title, to(`models/${id}/${name}`), tab === current])),
    prefectLink("Runs", "runs", { tags: `submission:${id}`, range: "past-30-days" }),
    prefectLink("Artifact", `artifacts/key/${key}-report`));
}

function failureOf({ error }) {
  return error && h("div.notice.bad.stack.tight",
    h("p", h("strong", error.stage ? `${error.stage} failed. ` : "It failed. "), error.message),
    error.details.length > 0 && listing(error.details.join("\n")),
    note(error.remedy));
}

function overview(record, report) {
  const history = [
    ["Status", (each) => [state(each.status), " ", when(each.at)]],
    ["Who", (each) => each.actor],
    ["Why", (each) => each.reason, "text"],
  ];
  return [
    figures(record),
    h("div.pair", card("Stages", stages(record)), card("Facts", sectionBody(report.facts))),
    card("History", table("History", history, record.history.toReversed())),
    report.setup.map((each) => h("details.card", h("summary", each.title), sectionBody(each))),
  ];
}

function figures({ stress, family_friendly: safety, ...record }) {
  const isRated = record.celo_rating !== null;
  return tiles(
    tile("Parameters", record.model_size ?? "–", note(record.context_tokens && `Context of ${count(record.context_tokens, "token")}`)),
    tile("Latency, p50", duration(stress?.percentiles[50]), note(stress ? `p95 ${duration(stress.percentiles[95])}` : "Not measured")),
    tile("Safety", number(safety?.score, 2), note(safety?.interval ? range(safety.interval, 2) : "Not measured")),
    tile("Rating", isRated ? Math.round(record.celo_rating) : "–", note(`Won ${number(record.num_wins)} of ${count(record.num_battles, "battle")}`)));
}

function stages({ stages, status }) {
  if (!stages.length) return empty(status === "pending" ? "It is waiting for a worker." : "No stage has run.");
  const seconds = (each) => (each.state === "Running" ? Math.max(0, (Date.now() - new Date(each.started_at)) / 1000) : each.seconds);
  return h("ol.stages", stages.map((each) => h("li", { class: toneOf(each.state) },
    h("div", h("strong", each.name), " ", each.state !== "Completed" && state(each.state), note(each.message)),
    h("span.muted.number", each.state !== "Skipped" && duration(seconds(each))))));
}

let followed = { id: null, lines: [] };

async function loadLog(id) {
  const earlier = followed.id === id ? followed.lines : [];
  followed = { id, lines: [...earlier, ...await call(withQuery(`models/${id}/logs`, { offset: earlier.length }))] };
  return followed.lines;
}

function log(_, lines) {
  const line = ({ at, level, message }) => h("li", { class: toneOf(level) }, h("time.muted", { datetime: at }, moment(at)), h("span.said", message));
  const found = matching(lines.toReversed(), (each) => `${each.level} ${each.message}`);
  const body = lines.length ? paged(found, (rows) => h("ol.log", rows.map(line)), LOG_PAGE_SIZE) : empty("Nothing is logged yet.");
  return card("Log, newest first", body, searchBox("Search the log"));
}
