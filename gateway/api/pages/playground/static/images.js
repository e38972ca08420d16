// The pictures that wait to be sent: picked, pasted or dropped.
import { byId, element } from "../shared/dom.js";
import { notify } from "./notice.js";

const TYPES = byId("files").accept.split(",");
const MAX_MEGABYTES = 20; // as on the server

export const picture = (src) => element("img", { src, alt: "Attached picture" });

export function takePictures() {
  const urls = [...byId("attachments").querySelectorAll("img")].map((image) => image.src);
  byId("attachments").replaceChildren();
  return urls;
}

export function attachUrl(url) {
  const remove = element("button", { type: "button", ariaLabel: "Remove picture" }, picture(url));
  remove.onclick = () => {
    remove.remove();
    byId("text").focus();
  };
  byId("attachments").append(remove);
}

async function read(file) {
  if (!TYPES.includes(file.type)) throw new Error("is not a PNG, JPEG, WebP or GIF picture");
  if (file.size > MAX_MEGABYTES * 2 ** 20) throw new Error(`is over the limit of ${MAX_MEGABYTES} MB`);
  const reader = new FileReader();
  reader.readAsDataURL(file);
  await new Promise((resolve) => (reader.onloadend = resolve));
  await picture(reader.result ?? "").decode().catch(() => Promise.reject(new Error("cannot be read as a picture")));
  return reader.result;
}

async function attachFiles([...files]) {
  const problems = [];
  for (const file of files) await read(file).then(attachUrl, (error) => problems.push(`${file.name} ${error.message}.`));
  notify(problems.join(" "));
}

byId("attach").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => {
  attachFiles(target.files);
  target.value = "";
};
byId("text").onpaste = (event) => attachFiles(event.clipboardData.files);

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault(); // or the browser would leave the page for the file
    document.body.classList.toggle("dropping", type === "dragover");
    if (type === "drop") attachFiles(event.dataTransfer.files);
  });
}
