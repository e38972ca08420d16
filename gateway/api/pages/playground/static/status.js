// The line beside the picker: the chosen model's state, and how far its load has come.
import { byId } from "../shared/dom.js";

const megabytes = (bytes) => Math.round(bytes / 1e6).toLocaleString("en");

export function showModel(model) {
  if (!model) return showStatus("failed", "This server has no chat model.");
  if (model.error && model.state === "unloaded") return showStatus("failed", model.error);
  if (model.capabilities?.includes("chat") === false) return showStatus("failed", "This is not a chat model. Choose another.");
  if (!model.capabilities && model.state === "unloaded") return showStatus("unloaded", "unloaded · your first message downloads it");
  const skills = ["vision", "tools", "reasoning"].filter((name) => model.capabilities?.includes(name));
  showStatus(model.state, [model.progress?.stage ?? model.state, ...skills].join(" · "), model.progress);
}

export function showStatus(className, text, progress) {
  const [status, bar] = [byId("status"), byId("progress")];
  status.className = className;
  if (status.textContent !== text) status.textContent = text; // or a screen reader would repeat it
  byId("load").hidden = !progress;
  if (progress?.total) bar.value = progress.done / progress.total;
  else bar.removeAttribute("value");
  const isDownload = progress?.stage === "downloading" && progress.total;
  byId("downloaded").textContent = isDownload ? `${megabytes(progress.done)} of ${megabytes(progress.total)} MB` : "";
}
