// The labels view: every label that is in force, and what the classifier has made of them.
import { byId } from "../shared/dom.js";
import "./files.js";
import { count } from "./format.js";
import { TextList } from "./list.js";
import { labelRow } from "./row.js";
import { look } from "./server.js";

export const POLL_MS = 2000;

const REFITS = {
  none: "has no labels to learn from.",
  fitting: "is learning from them now.",
  "in use": "has learned from them, so other texts' scores have changed too.",
  rejected: "did worse after learning from them, so its last good fit stays. Label more texts of both kinds.",
  failed: "failed to learn from them. The server's log says why.",
  null: "is not loaded. It learns from them when it is.",
};

const labels = new TextList(byId("labels"), {
  path: "admin/labels",
  filters: () => new FormData(byId("label-filters")),
  row: labelRow,
  nothing: (isFiltered) => (isFiltered ? "No label matches." : "There are no labels yet. Give some under Review, or import a file."),
});
labels.watch(byId("label-filters"));

export const open = () => labels.reset();

export async function refresh() {
  const [{ ad, normal, model, refit }] = await Promise.all([look("admin/labels/learning"), labels.loadOnce()]);
  byId("label-counts").textContent = `${count(ad, "ad")} and ${count(normal, "non-ad")}`;
  byId("refit").textContent = model ? `The classifier “${model}” ${REFITS[refit]}` : "This server has no classifier.";
  byId("refit").className = ["rejected", "failed"].includes(refit) ? "error" : "";
}
