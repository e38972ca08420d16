// The table of what one token was drawn from, as the sampler reported it.
import { byId, element } from "../shared/dom.js";
import { drawnRow, percent, supposed, wouldKeep } from "./odds.js";
import { label } from "./pieces.js";

const count = (number) => number.toLocaleString("en");
const tokens = (number) => `${count(number)} ${number === 1 ? "token" : "tokens"}`;
const divider = (className, text) => element("tr", { className }, element("td", { colSpan: 5 }, element("div", {}, text)));

// `asked` are the answer's settings, and `now` the sliders'.
export function showReport(report, asked, now) {
  const threshold = supposed(asked, now);
  const other = threshold === null ? null : { threshold, ...wouldKeep(report, threshold) };
  byId("verdict").replaceChildren(
    element("strong", {}, element("code", {}, label(drawnRow(report).bytes))),
    ` was drawn from ${tokens(report.kept)}, at temperature ${asked.temperature}.`,
  );
  byId("candidates").replaceChildren(...rows(report, asked, other));
  byId("what-if").textContent = whatIf(asked, now, other);
}

function* rows(report, asked, other) {
  let previous = 0;
  for (const candidate of report.candidates) {
    if (candidate.rank > previous + 1) yield divider("gap", `${count(candidate.rank - previous - 1)} more`);
    yield row(candidate, report);
    previous = candidate.rank;
    if (candidate === report.candidates.at(-1)) return;
    const cause = asked.temperature ? `sampling_threshold ${asked.sampling_threshold}` : "temperature 0";
    if (previous === report.kept) yield divider("cut", `${cause} cut here`);
    if (previous === other?.least && previous === other.most) yield divider("cut supposed", `${other.threshold} would cut here`);
  }
}

function row({ rank, bytes, probability, kept, drawn }, report) {
  const bar = element("div", { className: "bar" });
  bar.style.setProperty("--share", probability / report.candidates[0].probability);
  const token = element("code", { title: label(bytes) }, label(bytes));
  const cells = [count(rank), token, bar, percent(probability), kept ? percent(probability / report.kept_probability) : "dropped"];
  const className = `${kept ? "kept" : "dropped"} ${drawn ? "drawn" : ""}`;
  return element("tr", { className }, ...cells.map((cell) => element("td", {}, cell)));
}

function whatIf(asked, now, other) {
  if (now.temperature !== asked.temperature) return `Ask again to see temperature ${now.temperature}.`;
  if (!other) return "";
  const { threshold, least, most } = other;
  const range = most === Infinity ? `at least ${tokens(least)}` : `${count(least)} to ${tokens(most)}`;
  return `A threshold of ${threshold} would keep ${least === most ? tokens(least) : range} here. Wavy lines mark what it would rule out.`;
}
