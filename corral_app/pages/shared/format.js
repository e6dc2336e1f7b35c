// Numbers and times as people read them. What was not measured is a dash.

const orDash = (format) => (value, ...more) => (value === null || value === undefined ? "–" : format(value, ...more));

export const number = orDash((value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }));

export const percent = orDash((share, digits = 0) => `${number(100 * share, digits)}%`);

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const range = ([lower, upper], digits) => `${number(lower, digits)} to ${number(upper, digits)}`;

export const compact = orDash((value) =>
  value < 10_000 ? number(value) : value.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 }));

export const duration = orDash((seconds) => {
  if (seconds < 1) return `${number(1000 * seconds)} ms`;
  return seconds < 120 ? `${number(seconds, seconds < 10 ? 1 : 0)} s` : `${number(seconds / 60)} min`;
});

export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

// As in "5 minutes ago" or "in 2 days".
export function relative(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  const units = [["day", 86_400], ["hour", 3600], ["minute", 60]];
  const [unit, length] = units.find(([, length]) => Math.abs(seconds) >= length) ?? [];
  return unit ? new Intl.RelativeTimeFormat("en").format(Math.round(seconds / length), unit) : "just now";
}
