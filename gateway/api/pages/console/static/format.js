// Numbers and times, as the page writes them.
export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const percent = (share) =>
  share.toLocaleString("en", { style: "percent", maximumSignificantDigits: share < 0.1 ? 2 : 3 });

// Rounded down, so that a score below a threshold never reads as equal to it.
export const score = (value) => value.toFixed(12).slice(0, 4);

export const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);
export const size = (bytes) => (bytes < 1e9 ? `${Math.ceil(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`);

export const day = (seconds) =>
  new Date(seconds * 1000).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });

export const moment = (seconds) =>
  new Date(seconds * 1000).toLocaleString("en", {
    month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23",
  });
