// Downloads the labels. A plain link could not carry the key.
import { call } from "../shared/api.js";
import { element } from "../shared/dom.js";
import { say, settled } from "./labels.js";

const DOWNLOAD_MS = 60_000;

async function download(format) {
  await settled();
  const response = await call(`admin/labels/export?format=${format}`);
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: `labels.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}

for (const button of document.querySelectorAll("[data-format]")) {
  button.onclick = () =>
    download(button.dataset.format).catch((error) => say(`The labels were not exported. ${error.message}`, "error"));
}
