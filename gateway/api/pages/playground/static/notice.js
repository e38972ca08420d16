// The line above the message box.
import { byId } from "../shared/dom.js";

export function notify(message) {
  Object.assign(byId("notice"), { textContent: message, hidden: !message });
}
