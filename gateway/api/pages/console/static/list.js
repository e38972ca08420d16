// A list of texts that can be labelled: its pages and its current row.
// It changes only when asked, since rows that moved by themselves would get each other's labels.
import { callJson } from "../shared/api.js";
import { element } from "../shared/dom.js";
import { updateControls } from "./choices.js";
import { closeFor } from "./gate.js";
import { learnLabels, mark, settled } from "./labelling.js";

const PAGE = 50;
const TYPING_MS = 250;

const lists = [];

export const visibleList = () => lists.find((each) => each.list.checkVisibility());

// After a change to many texts at once. Each list loads again when it is next shown.
export const resetLists = () => lists.forEach((each) => each.reset());

export class TextList {
  #query = null; // the one that the rows came from
  #loading = null;
  #current = null;
  #typing;

  // `filters` gives the query, `row` draws an item, and `nothing` words an empty list.
  constructor(list, { path, filters, row, nothing }) {
    Object.assign(this, { list, path, filters, row, nothing });
    this.note = element("p", { className: "empty", role: "status" });
    this.more = element("button", { className: "more", hidden: true, onclick: () => this.#loadMore() }, "Show older texts");
    list.after(this.note, this.more);
    list.addEventListener("focusin", (event) => this.#choose(event.target.closest("li")));
    lists.push(this);
  }

  watch(form) {
    form.oninput = (event) => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.load(), event.target.type === "search" ? TYPING_MS : 0);
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      this.loadAndFocus();
    };
  }

  async load() {
    clearTimeout(this.#typing);
    await this.#fetchPage(Object.fromEntries([...this.filters()].filter(([, value]) => value !== "")));
  }

  async loadOnce() {
    if (!this.#query && !this.#loading) await this.load();
  }

  async loadAndFocus() {
    await this.load();
    this.#current?.focus();
  }

  reset() {
    this.#loading?.abort();
    this.#query = this.#loading = this.#current = null;
    this.list.replaceChildren();
    this.more.hidden = true;
    this.#say("");
  }

  move(step) {
    const next = step > 0 ? this.#current?.nextElementSibling : this.#current?.previousElementSibling;
    (next ?? this.#current)?.focus();
    if (!this.#current?.nextElementSibling && !this.more.hidden) this.#loadMore();
  }

  markCurrent(label) {
    if (!this.#current) return;
    const { top, bottom } = this.#current.getBoundingClientRect();
    if (bottom < 0 || top > innerHeight) return this.#current.focus(); // no text is labelled unseen
    mark(this.#current.item.text, label);
    if (label) this.move(1);
  }

  focusText(text) {
    [this.#current, ...this.list.children].find((row) => row?.item.text === text)?.focus();
  }

  #loadMore() {
    if (!this.#loading) this.#fetchPage(this.#query, this.list.lastElementChild.item.id);
  }

  async #fetchPage(wanted, after) {
    this.#loading?.abort();
    const { signal } = (this.#loading = new AbortController());
    try {
      await settled(); // or the page could have older labels than those just given
      const parameters = new URLSearchParams({ ...wanted, limit: PAGE, ...(after && { after }) });
      const page = await callJson(`${this.path}?${parameters}`, { signal });
      this.#query = wanted;
      this.#showPage(page, Boolean(after));
    } catch (error) {
      if (signal.aborted || closeFor(error)) return;
      if (!after) this.reset(); // they are another filter's rows
      this.#say(`The texts were not loaded. ${error.message}`, "error");
    } finally {
      if (!signal.aborted) this.#loading = null;
    }
  }

  #showPage({ data, has_more }, appends) {
    learnLabels(data.map((item) => (item.object === "label" ? { ...item, label_id: item.id } : item)));
    updateControls(); // the same text may be in another list
    const rows = data.map((item) => Object.assign(this.row(item, this.#query.search), { item, tabIndex: -1 }));
    const wasOnButton = document.activeElement === this.more;
    if (appends) this.list.append(...rows);
    else this.list.replaceChildren(...rows);
    if (!appends) this.#choose(rows[0]);
    if (wasOnButton) rows[0]?.focus();
    this.more.hidden = !has_more;
    this.#say(this.list.children.length ? "" : this.nothing(Object.keys(this.#query).length > 0));
  }

  #say(text, kind = "") {
    Object.assign(this.note, { textContent: text, className: `empty ${kind}` });
  }

  #choose(row) {
    if (this.#current) Object.assign(this.#current, { tabIndex: -1, ariaCurrent: null });
    this.#current = row ?? null;
    if (row) Object.assign(row, { tabIndex: 0, ariaCurrent: "true" });
  }
}
