// Numbers and times, as the page writes them.
export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const percent = (share) =>
  share.toLocaleString("en", { style: "percent", maximumSignificantDigits: share < 0.1 ? 2 : 3 });

let scoreDecimals = 2;

// A score needs as many decimals as the threshold, to show which side of it it is on.
export function matchDecimalsOf(threshold) {
  scoreDecimals = Math.max(2, threshold.toFixed(6).replace(/0+$/, "").length - 2);
}

// Rounded down, so that a score below a threshold never reads as equal to it.
export const score = (value) => value.toFixed(12).slice(0, 2 + scoreDecimals);

const STAGES = {
  deny: "the deny list",
  allow: "the allow list",
  labels: "a label",
  ngrams: "its wording",
  encoder: "its meaning",
  disguise: "disguised letters",
  repeated: "other users sending it too",
  earlier_ads: "this user's earlier ads",
};

export const evidence = (stages) => (stages.length ? `judged by ${stages.map((each) => STAGES[each] ?? each).join(", ")}` : "");

export const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);
export const size = (bytes) => (bytes < 1e9 ? `${Math.ceil(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`);

export const day = (seconds) =>
  new Date(seconds * 1000).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });

export function moment(seconds) {
  const date = new Date(seconds * 1000);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString("en", { year, month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}
