// Imports and exports labels.
import { callJson } from "../shared/api.js";
import { byId } from "../shared/dom.js";
import { count, size } from "./format.js";
import { closeFor } from "./gate.js";
import { settled } from "./labelling.js";
import { resetLists, visibleList } from "./list.js";
import { download } from "./server.js";

const MAX_FILE_BYTES = 32e6; // the most labels that the server keeps would fit

async function upload(form) {
  const { file, ...options } = Object.fromEntries(new FormData(form));
  if (file.size > MAX_FILE_BYTES) throw new Error(`The file is over ${size(MAX_FILE_BYTES)}.`);
  const format = /\.(jsonl?|ndjson)$/i.test(file.name) ? "jsonl" : "csv";
  const path = `admin/labels/import?${new URLSearchParams({ ...options, format })}`;
  const { imported, skipped } = await callJson(path, { method: "POST", body: file });
  form.elements.file.value = "";
  resetLists();
  visibleList()?.loadOnce();
  return `Imported ${count(imported, "label")}.${skipped ? ` Skipped ${count(skipped, "row")} with no text.` : ""}`;
}

async function transfer(output, failure, work) {
  Object.assign(output, { textContent: "Working…", className: "quiet" });
  try {
    await settled();
    Object.assign(output, { textContent: (await work()) ?? "", className: "good" });
  } catch (error) {
    closeFor(error);
    Object.assign(output, { textContent: `${failure} ${error.message}`, className: "error" });
  }
}

byId("import").onsubmit = (event) => {
  event.preventDefault();
  transfer(byId("import-result"), "The labels were not imported.", () => upload(event.target));
};

for (const button of document.querySelectorAll("[data-format]")) {
  const { format } = button.dataset;
  const save = () => download(`admin/labels/export?format=${format}`, `labels.${format}`);
  button.onclick = () => transfer(byId("export-result"), "The labels were not exported.", save);
}
