// A button that copies text.
import { element } from "../shared/dom.js";

const CONFIRM_MS = 1500;

export function copyButton(getText) {
  const button = element("button", { type: "button" }, "Copy");
  button.onclick = () => {
    button.textContent = copy(getText()) ? "Copied" : "Could not copy";
    setTimeout(() => (button.textContent = "Copy"), CONFIRM_MS);
  };
  return button;
}

// Not navigator.clipboard, which a page lacks when it comes from another machine over plain HTTP.
function copy(text) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return copied;
}
