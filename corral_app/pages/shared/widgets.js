// Small parts that both pages use.

import { h } from "./dom.js";

// The tone is good, busy, warning, bad, or nothing.
export const badge = (text, tone) => h("span.badge", { class: tone }, text);

export const note = (...children) => h("small", children);

export const empty = (...children) => h("p.empty", children);

export function failure(message, retry) {
  return h("p.notice.bad", { role: "alert" }, message, " ", retry && h("button.link", { onclick: retry }, "Try again"));
}

// A column is [title, cell(row), class]. On a phone each row becomes a card, and its cells are labelled.
export function table(label, columns, rows) {
  const header = ([title, , kind]) => h("th", { scope: "col", class: kind }, title);
  const cells = (row) => columns.map(([title, cell, kind]) => h("td", { "data-label": title, class: kind }, cell(row)));
  return h("table", { "aria-label": label },
    h("thead", h("tr", columns.map(header))),
    h("tbody", rows.map((row) => h("tr", cells(row)))));
}

// An estimate and its interval, on a scale from `lowest` to `highest`.
export function intervalPlot(estimate, [lower, upper], [lowest, highest]) {
  const at = (value) => (100 * (value - lowest)) / (highest - lowest || 1);
  return h("div.interval", { "aria-hidden": "true" },
    h("span.range", { style: `left: ${at(lower)}%; right: ${100 - at(upper)}%` }),
    h("span.point", { style: `left: ${at(estimate)}%` }));
}
