// The images that wait to be sent.
import { byId, element } from "../shared/dom.js";

export const picture = (src) => element("img", { src, alt: "Attached image" });

export const attached = () => [...byId("attachments").querySelectorAll("img")].map((image) => image.src);

export function attachUrl(url) {
  const remove = element("button", { type: "button", ariaLabel: "Remove image" }, picture(url));
  remove.onclick = () => remove.remove();
  byId("attachments").append(remove);
}

export function attachFiles(files) {
  for (const file of [...files].filter((each) => each.type.startsWith("image/"))) {
    const reader = new FileReader();
    reader.onload = () => attachUrl(reader.result);
    reader.readAsDataURL(file);
  }
}
