// The list of kept texts: its filters, its pages and its current row.
import { callJson } from "../shared/api.js";
import { byId, element } from "../shared/dom.js";
import { closeFor } from "./gate.js";
import { name } from "./hostile.js";
import { learnLabels, mark, onLabelled, settled } from "./labels.js";
import { reviewRow, showLabel } from "./row.js";

const PAGE = 50;
const TYPING_MS = 250;
const CHIPS = { user: "User", score_from: "Score from", score_below: "Score below" };

const list = byId("reviews");
const filters = byId("filters");
let narrowed = {}; // the filters that have no field
let query = null; // the one that the rows came from
let loading = null;
let current = null;
let typing;

export async function loadOnce() {
  if (!query && !loading) await load();
}

export function narrow({ label = "", ...others }) {
  filters.reset();
  filters.elements.label.value = label;
  narrowed = others;
  load().then(() => current?.focus());
}

export function move(step) {
  const next = step > 0 ? current?.nextElementSibling : current?.previousElementSibling;
  (next ?? current)?.focus();
  if (!current?.nextElementSibling && !byId("more").hidden) loadMore();
}

export function markCurrent(label) {
  if (!current) return;
  const { top, bottom } = current.getBoundingClientRect();
  if (bottom < 0 || top > innerHeight) return current.focus(); // no text is labelled unseen
  mark(current.review.text, label);
  if (label) move(1);
}

export function focusText(text) {
  const rows = [current, ...list.children];
  rows.find((row) => row?.review.text === text)?.focus();
}

async function load() {
  clearTimeout(typing);
  showChips();
  const given = [...new FormData(filters), ...Object.entries(narrowed)].filter(([, value]) => value !== "");
  await fetchPage(Object.fromEntries(given));
}

function loadMore() {
  if (!loading) fetchPage(query, list.lastElementChild.review.id);
}

async function fetchPage(wanted, after) {
  loading?.abort();
  const { signal } = (loading = new AbortController());
  try {
    await settled(); // or the page could have older labels than those just given
    const parameters = new URLSearchParams({ ...wanted, limit: PAGE, ...(after && { after }) });
    const page = await callJson(`admin/reviews?${parameters}`, { signal });
    query = wanted;
    showPage(page, Boolean(after));
  } catch (error) {
    if (signal.aborted || closeFor(error)) return;
    if (!after) showPage({ data: [] }, false); // they are another filter's rows
    query = after ? query : null;
    note(`The texts were not loaded. ${error.message}`, "error");
  } finally {
    if (!signal.aborted) loading = null;
  }
}

function showPage({ data, has_more }, appends) {
  learnLabels(data);
  const rows = data.map((review) => reviewRow(review, (user) => narrow({ user })));
  const wasOnButton = document.activeElement === byId("more");
  if (appends) list.append(...rows);
  else list.replaceChildren(...rows);
  if (!appends) choose(rows[0]);
  if (wasOnButton) rows[0]?.focus();
  byId("more").hidden = !has_more;
  const isFiltered = Object.keys(query ?? {}).length > 0;
  const nothing = isFiltered ? "No kept text matches." : "Nothing is kept yet. Likely ads will be listed here.";
  note(list.children.length ? "" : nothing);
}

function note(text, kind = "") {
  Object.assign(byId("reviews-note"), { textContent: text, className: `empty ${kind}` });
}

function showChips() {
  const chips = Object.entries(narrowed).map(([key, value]) => {
    const onclick = () => {
      delete narrowed[key];
      load().then(() => current?.focus());
    };
    return element("button", { onclick, title: "Remove this filter" }, `${CHIPS[key]} `, name(String(value)), " ×");
  });
  byId("chips").replaceChildren(...chips);
}

function choose(row) {
  if (current) Object.assign(current, { tabIndex: -1, ariaCurrent: null });
  current = row ?? null;
  if (current) Object.assign(current, { tabIndex: 0, ariaCurrent: "true" });
}

list.addEventListener("focusin", (event) => choose(event.target.closest("#reviews > li")));
onLabelled(() => [...list.children].forEach(showLabel));
byId("more").onclick = loadMore;
filters.oninput = (event) => {
  clearTimeout(typing);
  typing = setTimeout(load, event.target.name === "search" ? TYPING_MS : 0);
};
filters.onsubmit = (event) => {
  event.preventDefault();
  load().then(() => current?.focus());
};
