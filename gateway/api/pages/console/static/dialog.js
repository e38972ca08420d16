// Asks before a change, and stays open with the server's error if the change fails.
import { element } from "../shared/dom.js";
import { closeFor } from "./gate.js";

export const field = (words, control) => element("label", { className: "field" }, element("span", {}, words), control);

export const select = (name, options, value) => {
  const made = element("select", { name }, ...options.map(([value, words]) => element("option", { value }, words)));
  return Object.assign(made, value && { value });
};

// `run` takes the form. Without it the dialog only tells something.
export function ask({ title, body, action, isDestructive = false, run }) {
  const error = element("p", { className: "error", role: "alert" });
  const submit = element("button", { className: isDestructive ? "primary danger" : "primary" }, action);
  const cancel = element("button", { type: "button", hidden: !run, onclick: () => dialog.close() }, "Cancel");
  const form = element("form", {}, element("h2", {}, title), ...body, error, element("div", { className: "actions" }, cancel, submit));
  const dialog = element("dialog", { className: "card", ariaLabel: title, onclose: () => dialog.remove() }, form);
  dialog.oncancel = (event) => {
    if (submit.disabled) event.preventDefault(); // or its error would have nowhere to show
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = cancel.disabled = true;
    try {
      await run?.(form);
      dialog.close();
    } catch (failure) {
      error.textContent = failure.message;
      submit.disabled = cancel.disabled = false;
      if (closeFor(failure)) dialog.close();
    }
  };
  document.body.append(dialog);
  dialog.showModal();
}
