// What several views are made of.

import { h } from "../shared/dom.js";
import { moment, number, relative } from "../shared/format.js";
import { badge, empty, note, table } from "../shared/widgets.js";
import { adjust, changed, here, to } from "./address.js";

export const PAGE_SIZE = 25;
const TYPING_MS = 200;
const TONES = {
  good: ["deployed", "ready", "Completed", "promoted", "pass"],
  busy: ["pending", "wanted", "starting", "Running", "canary"],
  warning: ["rolled-back", "fell-back", "refused", "unreachable", "inconclusive", "WARNING"],
  bad: ["failed", "failing", "down", "Failed", "Crashed", "fail", "ERROR"],
};

export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word));

export const state = (word) => badge(word, toneOf(word));

export const when = (time) => h("time", { datetime: time, title: moment(time) }, relative(time));

export const modelLink = (id, name = id) => h("a.name", { href: to(`models/${id}`), title: id }, name);

export const heading = (title, ...actions) => h("header.row.spread", h("h1", title), h("div.row", actions));

export function card(title, body, ...controls) {
  return h("section.card", { "aria-label": title }, h("header.row.spread", h("h2", title), h("div.row", controls)), body);
}

export const tiles = (...all) => h("div.tiles", all);

export const tile = (label, value, ...more) => h("div.card.tile", note(label), h("p.figure", value), more);

// Each choice is [label, href, whether it is the present one].
export const tabLinks = (choices) => choices.map(([label, href, isCurrent]) => h("a", { href, "aria-current": isCurrent && "page" }, label));

// Links that set one key of the query. The first choice is the default.
export function choice(label, key, labels) {
  const chosen = here().query[key] ?? labels[0][0];
  const link = ([value, text]) => [text, changed({ [key]: value, page: null, after: null }), value === chosen];
  return h("nav.choice", { "aria-label": label }, tabLinks(labels.map(link)));
}

let typing;
addEventListener("hashchange", () => clearTimeout(typing));

export function searchBox(label) {
  const oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => adjust({ q: target.value.trim() || null, page: null, after: null }), TYPING_MS);
  };
  return h("input", { type: "search", maxlength: 200, placeholder: label, "aria-label": label, value: here().query.q ?? "", oninput });
}

export function matching(rows, textOf) {
  const wanted = (here().query.q ?? "").toLowerCase();
  return rows.filter((row) => textOf(row).toLowerCase().includes(wanted));
}

export const noMatch = () => empty("Nothing matches.");

// One page of the rows, as `draw` shows them, with links to the others.
export function paged(rows, draw, size = PAGE_SIZE) {
  if (!rows.length) return noMatch();
  const pages = Math.ceil(rows.length / size);
  const page = Math.min(Math.max(parseInt(here().query.page) || 1, 1), pages);
  const shown = rows.slice((page - 1) * size, page * size);
  const links = pager(`Page ${page} of ${number(pages)}`,
    page > 1 && ["Previous", changed({ page: page - 1 })],
    page < pages && ["Next", changed({ page: page + 1 })]);
  return [draw(shown), pages > 1 && links];
}

export function pager(text, ...links) {
  const button = ([label, href]) => h("a.button", { href }, label);
  return h("nav.pager.row.spread", { "aria-label": "Pages" }, note(text), h("div.row", links.filter(Boolean).map(button)));
}

export const facts = (rows) => h("dl.facts", rows.map(([label, value]) => [h("dt", label), h("dd", value)]));

export const listing = (text) => h("pre", { tabindex: 0 }, text);

// A section of a report, as the terminal also shows it.
export function sectionBody({ title, headers, rows, listing: text }) {
  const isProse = (index) => rows.some((row) => row[index].length > 40);
  const columns = headers.map((header, index) => [header, (row) => row[index], isProse(index) ? "text" : null]);
  return [rows.length > 0 && (headers.length ? table(title, columns, rows) : facts(rows)), text && listing(text)];
}
