// Connects the parts of the page.
import { byId } from "../shared/dom.js";
import { ask, clear, restore, stop } from "./chat.js";
import { onQuestion, showBusy } from "./composer.js";
import { watchKey } from "./key.js";
import { cancelLoad, refreshModels } from "./models.js";
import { showSettings, watchSettings } from "./settings.js";
import { closeInspector, repaintTokens } from "./tokens.js";

byId("stop").onclick = stop;
byId("cancel").onclick = () => {
  stop(); // or the waiting question would start the load again
  cancelLoad();
};
byId("clear").onclick = () => {
  showSettings(false);
  clear();
};
document.onkeydown = (event) => {
  if (event.key !== "Escape") return;
  showSettings(false);
  closeInspector();
};
onQuestion((question) => {
  showSettings(false);
  ask(question);
});
watchSettings(repaintTokens);
watchKey(() => refreshModels());

byId("send").disabled = true;
await Promise.all([refreshModels(), restore()]);
showBusy(false);
