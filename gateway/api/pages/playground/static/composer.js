// The message box. Send and Stop are two buttons, so that a double click cannot stop its own answer.
import { byId } from "../shared/dom.js";
import { attachUrl, takePictures } from "./images.js";
import { notify } from "./notice.js";

const box = byId("text");

export function onQuestion(ask) {
  byId("composer").onsubmit = (event) => {
    event.preventDefault();
    if (byId("send").disabled || !(box.value.trim() || byId("attachments").firstChild)) return;
    const question = { text: box.value, pictures: takePictures() };
    box.value = "";
    notify("");
    ask(question);
  };
  box.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    byId("composer").requestSubmit();
  };
}

export function showBusy(busy) {
  if (document.activeElement === byId(busy ? "send" : "stop")) box.focus();
  byId("send").disabled = busy;
  byId("stop").hidden = !busy;
}

export function refill({ text, pictures }) {
  box.value = [text, box.value].filter(Boolean).join("\n");
  pictures.forEach(attachUrl);
}
