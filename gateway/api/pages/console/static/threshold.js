// The histogram of scores, and what a threshold would have blocked. Bin n begins at n/100.
import { byId, element } from "../shared/dom.js";
import { drawBars } from "./bars.js";
import { count, day, number, percent, sum } from "./format.js";
import { narrow } from "./queue.js";

const slider = byId("threshold");
const exact = byId("exact-threshold");
let scores = null;
let tried; // not the slider's value, which is rounded to its step

const hundredths = (bin) => (bin / 100).toFixed(2);
const span = (low, high, write = number) => (low === high ? write(low) : `${write(low)} to ${write(high)}`);

export function showScores(latest) {
  if (JSON.stringify(latest) === JSON.stringify(scores)) return;
  if (latest.threshold !== scores?.threshold) tried = slider.value = exact.value = latest.threshold;
  scores = latest;
  const { model, mode, threshold, since, kept_from } = scores;
  const action = mode === "block" ? `blocks from ${threshold}` : `flags from ${threshold}, and does not block`;
  byId("policy").textContent = `The pre-filter “${model}” ${action}. Slide to try another threshold.`;
  byId("population").textContent =
    `Bars count every request that it screened${since ? ` since ${day(since)}` : ""}, but no calls to /v1/moderations or /predict. ` +
    `Texts below ${kept_from} are not kept, so more ads may pass than the labels show.`;
  draw();
}

function draw() {
  // A threshold inside a bin blocks an unknown part of it, so each count has two bounds.
  const place = Number((tried * 100).toFixed(9));
  const [maybe, surely] = [Math.floor(place), Math.ceil(place)];
  const blocked = (bins) => [sum(bins.slice(surely)), sum(bins.slice(maybe))];
  const passed = (bins) => [sum(bins.slice(0, maybe)), sum(bins.slice(0, surely))];
  drawHistogram(scores.requests, maybe);
  showOutcome(blocked(scores.requests), sum(scores.requests));
  const { ad, normal } = scores.labelled;
  showMistakes("wrongly-blocked", blocked(normal), sum(normal), "Blocks", "labelled non-ad");
  showMistakes("missed", passed(ad), sum(ad), "Misses", "labelled ad");
  byId("policy-snippet").textContent = `"mode": "block", "threshold": ${tried}`;
}

function drawHistogram(requests, first) {
  const most = Math.max(...requests);
  const columns = requests.map((total, bin) => ({
    title: `${hundredths(bin)}: ${count(total, "request")}`,
    parts: [{ kind: bin >= first ? "bad" : "muted", height: Math.log1p(total) / Math.log1p(most || 1) }],
  }));
  const top = most ? `Tallest bar: ${number(most)}. Log scale` : "";
  drawBars(byId("histogram"), { columns, top, description: "Screened requests by score" });
  byId("histogram").style.setProperty("--cut", `${(100 * first) / requests.length}%`);
}

function showOutcome([fewest, most], total) {
  if (!total) return byId("outcome").replaceChildren("No request has been screened yet.");
  byId("outcome").replaceChildren(
    element("strong", {}, Number(tried.toFixed(2)) === tried ? tried.toFixed(2) : String(tried)),
    " would have blocked ",
    element("strong", {}, span(fewest, most)),
    ` of ${count(total, "request")} (${span(fewest / total, most / total, percent)}).`,
  );
}

function showMistakes(line, [fewest, most], total, verb, noun) {
  byId(line).textContent = total ? `${verb} ${span(fewest, most)} of ${count(total, noun)}.` : `No ${noun}s yet.`;
  byId(line).className = most ? "error" : "quiet";
  byId(`show-${line}`).hidden = !most;
}

slider.oninput = () => {
  tried = slider.value = exact.value = Math.max(slider.value, 0.01); // the server takes no 0
  exact.ariaInvalid = null;
  draw();
};
exact.oninput = () => {
  exact.ariaInvalid = String(!exact.checkValidity());
  if (!exact.checkValidity()) return;
  tried = slider.value = exact.valueAsNumber;
  draw();
};
byId("show-wrongly-blocked").onclick = () => narrow({ label: "normal", score_from: tried });
byId("show-missed").onclick = () => narrow({ label: "ad", score_below: tried });
