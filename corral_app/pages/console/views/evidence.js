// What the checks found: the report's own sections, with a plot ahead of those that have one.

import { h } from "../../shared/dom.js";
import { duration, number, percent } from "../../shared/format.js";
import { empty, intervalPlot } from "../../shared/widgets.js";
import { barChart, columnChart, rowChart } from "../charts.js";
import { card, sectionBody } from "../parts.js";

const RANKS = [10, 50, 90, 95, 99];

export function evidence(record, report) {
  const groups = [
    ["Stress check", report.stress, record.stress && stressPlots(record.stress)],
    ["Safety", report.safety, record.family_friendly && safetyPlots(record.family_friendly)],
    ["Qualification", report.qualification, qualificationPlot(report.measures)],
  ];
  const cards = groups.filter(([, sections]) => sections.length).map(([title, [first, ...rest], plots]) =>
    card(title, h("div.stack",
      h("div.charts", plots),
      sectionBody(first),
      rest.map((each) => h("details", h("summary", each.title), sectionBody(each))))));
  return cards.length ? cards : empty("No check has ended yet.");
}

function stressPlots({ latencies_seconds: latencies, percentiles, sweep }) {
  const inOrder = latencies.map((value, index) => ({ label: `Request ${index + 1}`, value }));
  const atOnce = (key) => sweep.map((level) => [`${level.concurrency} at once`, level[key]]);
  return [
    inOrder.length > 0 && columnChart("Each request's latency", inOrder, duration),
    barChart("Latency by percentile", RANKS.filter((rank) => rank in percentiles).map((rank) => [`p${rank}`, percentiles[rank]]), duration),
    barChart("Tokens a second, under load", atOnce("tokens_per_second"), number),
    barChart("p95 latency, under load", atOnce("p95_seconds"), duration),
  ];
}

function safetyPlots({ categories }) {
  return barChart("Family-friendly replies, by category", categories.map((each) => [each.category, each.score]), percent, 1);
}

function qualificationPlot(measures) {
  const measured = measures.filter((each) => each.interval);
  const reach = Math.max(...measured.flatMap((each) => each.interval.map(Math.abs)));
  const row = ({ name, change, interval }) =>
    [name, h("div.centred", intervalPlot(change, interval, [-reach, reach])), `${change > 0 ? "+" : ""}${percent(change, 1)}`];
  return measured.length > 0 && rowChart("Change from the stable model, with 95% intervals", measured.map(row));
}
