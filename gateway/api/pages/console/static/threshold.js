// The histogram of scores, and what a threshold would have blocked. Bin n begins at n/100.
import { byId, element } from "../shared/dom.js";
import { drawBars } from "./bars.js";
import { count, day, number, percent, sum } from "./format.js";
import { narrow } from "./queue.js";

const slider = byId("threshold");
let scores = null;

const firstBlocked = () => Math.round(slider.value * 100);
const hundredths = (bin) => (bin / 100).toFixed(2);

export function showScores(latest) {
  if (JSON.stringify(latest) === JSON.stringify(scores)) return;
  if (latest.threshold !== scores?.threshold) slider.value = latest.threshold;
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
  if (firstBlocked() === 0) slider.value = 0.01; // the lowest that the server takes
  const first = firstBlocked();
  drawHistogram(scores.requests, first);
  showOutcome(scores.requests, first);
  const { ad, normal } = scores.labelled;
  showMistakes("wrongly-blocked", sum(normal.slice(first)), sum(normal), "Blocks", "labelled non-ad");
  showMistakes("missed", sum(ad.slice(0, first)), sum(ad), "Misses", "labelled ad");
  byId("policy-snippet").textContent = `"mode": "block", "threshold": ${first / 100}`;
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

function showOutcome(requests, first) {
  const [blocked, total] = [sum(requests.slice(first)), sum(requests)];
  if (!total) return byId("outcome").replaceChildren("No request has been screened yet.");
  byId("outcome").replaceChildren(
    element("strong", {}, hundredths(first)),
    " would have blocked ",
    element("strong", {}, number(blocked)),
    ` of ${count(total, "request")} (${percent(blocked / total)}).`,
  );
}

function showMistakes(line, wrong, total, verb, noun) {
  byId(line).textContent = total ? `${verb} ${number(wrong)} of ${count(total, noun)}.` : `No ${noun}s yet.`;
  byId(line).className = wrong ? "error" : "quiet";
  byId(`show-${line}`).hidden = !wrong;
}

slider.oninput = draw;
byId("show-wrongly-blocked").onclick = () => narrow({ label: "normal", score_from: firstBlocked() / 100 });
byId("show-missed").onclick = () => narrow({ label: "ad", score_below: firstBlocked() / 100 });
