// The review view: which of its parts apply to this server.
import { byId } from "../shared/dom.js";
import { matchDecimalsOf } from "./format.js";
import { onLabelled } from "./labelling.js";
import { queue } from "./queue.js";
import { look } from "./server.js";
import { showScores } from "./threshold.js";
import "./trial.js";
import { report } from "./trouble.js";

export const POLL_MS = 5000;

export async function refresh() {
  const { prefilter } = await look("admin/scores");
  const isOn = Boolean(prefilter?.review_days);
  byId("no-prefilter").hidden = Boolean(prefilter);
  byId("trial-card").hidden = !prefilter;
  byId("review-off").hidden = !prefilter || isOn;
  byId("queue").hidden = byId("threshold-card").hidden = !isOn;
  if (prefilter) matchDecimalsOf(prefilter.threshold);
  if (!isOn) return;
  showScores(prefilter);
  await queue.loadOnce();
}

onLabelled(() => byId("review-view").checkVisibility() && refresh().catch(report));

// On a phone they would push the texts off the screen.
byId("threshold-card").open = byId("trial-card").open = matchMedia("(min-width: 56rem)").matches;
