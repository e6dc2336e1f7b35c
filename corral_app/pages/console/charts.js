// Charts as plain elements, so that they fit any width and their text stays crisp.

import { h } from "../shared/dom.js";
import { note } from "../shared/widgets.js";

const share = (value, most) => `${most ? Math.min(100, (100 * value) / most) : 0}%`;

// A point is { label, value, bad }, where `bad` is the part of the value to mark.
export function columnChart(title, points, format) {
  const most = Math.max(0, ...points.map((each) => each.value ?? 0));
  const column = ({ label, value, bad }) =>
    h("div.slot", { title: `${label}: ${format(value)}${bad ? `, with ${format(bad)} failed` : ""}` },
      value > 0 && h("div.column", { style: `height: ${share(value, most)}` },
        bad > 0 && h("div.failed", { style: `height: ${share(bad, value)}` })));
  return h("figure.chart",
    h("figcaption.row.spread", h("strong", title), note(most ? `Highest ${format(most)}` : "None")),
    h("div.columns", { role: "img", "aria-label": `${title}, from ${points[0].label} to ${points.at(-1).label}` }, points.map(column)),
    h("div.row.spread", note(points[0].label), note(points.at(-1).label)));
}

// A row is [label, plot, text].
export function rowChart(title, rows) {
  return h("figure.chart",
    h("figcaption", h("strong", title)),
    h("div.rows", rows.map(([label, plot, text]) => [h("span.muted", label), plot, h("span.number", text)])));
}

// A bar is [label, value].
export function barChart(title, bars, format, most = Math.max(...bars.map(([, value]) => value ?? 0))) {
  return bars.length > 0 && rowChart(title, bars.map(([label, value]) => [label, meter(value, most), format(value)]));
}

export function meter(value, most) {
  return h("div.meter", { "aria-hidden": "true" }, h("span", { style: `width: ${share(value ?? 0, most)}` }));
}
