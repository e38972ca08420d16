// Each token's probability, and the alternatives that sampling_threshold drops.
import { byId, element } from "../shared/dom.js";

export const ALTERNATIVES = 20;
const SHOWN = 6;
const logprobsOf = new WeakMap();
let picked = null;

const percent = (share) => `${(100 * share).toFixed(1)}%`;

// The threshold applies after the temperature. Exact at 1; below it, the unseen tail fades away.
function distribution(entry) {
  const temperature = byId("temperature").valueAsNumber;
  const options = entry.top_logprobs.map((each) => ({ ...each, drawn: `${each.bytes}` === `${entry.bytes}` }));
  if (!options.some((each) => each.drawn)) options.push({ ...entry, drawn: true });
  const weight = (each) => Math.exp((each.logprob - options[0].logprob) / temperature);
  const total = options.reduce((sum, each) => sum + weight(each), 0);
  return options.map((each, rank) => {
    const share = temperature === 1 ? Math.exp(each.logprob) : weight(each) / total;
    return { ...each, share, dropped: rank > 0 && share < byId("threshold").valueAsNumber };
  });
}

function paint(span) {
  const drawn = distribution(logprobsOf.get(span)).find((each) => each.drawn);
  span.style.setProperty("--doubt", 1 - drawn.share);
  span.classList.toggle("dropped", drawn.dropped);
  span.title = percent(drawn.share);
}

// A chunk may hold several tokens, or end a character that earlier ones began.
export function tokenSpans(text, entries) {
  if (entries.map((entry) => entry.token).join("") === text) {
    return entries.map((entry) => tokenSpan(entry.token, entry));
  }
  return [entries.length ? tokenSpan(text, entries.at(-1)) : text];
}

function tokenSpan(text, entry) {
  const span = element("span", { className: "token", onclick: () => pick(span) }, text);
  logprobsOf.set(span, entry);
  paint(span);
  return span;
}

export function pick(span) {
  picked?.classList.remove("picked");
  picked = span;
  byId("inspector").hidden = !span;
  if (!span) return;
  span.classList.add("picked");
  const options = distribution(logprobsOf.get(span));
  const kept = options.filter((each) => !each.dropped).length;
  const [caption, list] = byId("inspector").children;
  caption.textContent = `sampling_threshold ${byId("threshold").value} keeps ${kept} of the best ${options.length} tokens here.`;
  list.replaceChildren(...options.filter((each, rank) => rank < SHOWN || each.drawn).map(row));
}

function row({ token, share, drawn, dropped }) {
  const notes = [drawn && "drawn", dropped && "dropped"].filter(Boolean);
  return element(
    "li",
    { className: notes.join(" ") },
    element("code", {}, JSON.stringify(token)),
    element("meter", { value: share, ariaHidden: "true" }),
    element("span", {}, percent(share)),
    element("span", {}, notes.join(", ")),
  );
}

export function repaint() {
  document.querySelectorAll(".token").forEach(paint);
  pick(picked);
}

export function moveByKey(event) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step) return;
  const spans = [...event.currentTarget.querySelectorAll(".token")];
  const next = spans[spans.includes(picked) ? spans.indexOf(picked) + step : 0];
  if (!next) return;
  event.preventDefault();
  pick(next);
  next.scrollIntoView({ block: "nearest" });
}
