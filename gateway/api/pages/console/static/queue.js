// The list of kept texts, and its filters.
import { byId, element } from "../shared/dom.js";
import { TextList } from "./list.js";
import { reviewRow } from "./row.js";

const CHIPS = { score_from: "Score from", score_below: "Score below" };

const form = byId("filters");
let narrowed = {}; // the filters that have no field

export const queue = new TextList(byId("reviews"), {
  path: "admin/reviews",
  filters: () => [...new FormData(form), ...Object.entries(narrowed)],
  row: reviewRow,
  nothing: (isFiltered) => (isFiltered ? "No kept text matches." : "Nothing is kept yet. Likely ads will be listed here."),
});
queue.watch(form);

export function narrow({ label, ...others }) {
  form.reset();
  form.elements.label.value = label;
  narrowed = others;
  showNarrowed();
}

function showNarrowed() {
  const chips = Object.entries(narrowed).map(([key, value]) => {
    const onclick = () => {
      delete narrowed[key];
      showNarrowed();
    };
    return element("button", { onclick, title: "Remove this filter" }, `${CHIPS[key]} ${value} ×`);
  });
  byId("chips").replaceChildren(...chips);
  queue.loadAndFocus();
}
