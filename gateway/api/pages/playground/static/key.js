// The API key, which lasts as long as the tab. What is being typed is not sent before Enter.
import { useKey } from "../shared/api.js";
import { byId } from "../shared/dom.js";
import { showSettings } from "./settings.js";

const STORED = "key";
const field = byId("key");
let key = sessionStorage.getItem(STORED) ?? "";

const isBeingTyped = () => field.value !== key;

export function watchKey(onEntered) {
  useKey(() => key);
  field.value = key;
  field.oninput = () => (byId("key-hint").hidden = !isBeingTyped());
  field.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    key = field.value;
    sessionStorage.setItem(STORED, key);
    byId("key-hint").hidden = true;
    onEntered();
  };
}

export function showKeyProblem(error) {
  const needed = error?.code === "no_key" ? " Type it here and press Enter." : "";
  byId("key-problem").textContent = error ? error.message + needed : "";
  field.ariaInvalid = Boolean(error);
  if (!error) return;
  showSettings(true);
  if (!isBeingTyped()) field.select(); // or the next letter would erase the others
  field.focus();
  field.scrollIntoView({ block: "nearest" });
}
