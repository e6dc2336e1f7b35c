// Numbers and times as people read them. What was not measured is a dash.

const orDash = (format) => (value, ...more) => (value === null || value === undefined ? "–" : format(value, ...more));

export const number = orDash((value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }));

export const percent = orDash((share, digits = 0) => `${number(100 * share, digits)}%`);

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const range = ([lower, upper], digits) => `${number(lower, digits)} to ${number(upper, digits)}`;
