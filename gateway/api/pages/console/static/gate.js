// Asks for the admin key, and says what was wrong with the last one.
import { useKey } from "../shared/api.js";
import { byId } from "../shared/dom.js";
import { readKeys } from "./names.js";

const ASK = "The console shows what users wrote, so it needs the key in GATEWAY_ADMIN_KEY.";
const WRONG = "The server does not know this key.";
const NOT_ADMIN = "This is an API key. The console needs the one in GATEWAY_ADMIN_KEY.";
const NO_ADMIN = "This server has API keys but no admin key, so its console is closed. Set GATEWAY_ADMIN_KEY and restart it.";

const field = byId("admin-key");

export const isOpen = () => !byId("views").hidden;

export function watchGate(onTry) {
  useKey(() => field.value); // never stored, where the playground's scripts could read it
  byId("gate").onsubmit = (event) => {
    event.preventDefault();
    byId("gate").hidden = true;
    onTry();
  };
}

export async function enter() {
  await readKeys();
  byId("views").hidden = false;
}

// False if the error is not about the key.
export function closeFor(error) {
  const reason = reasonFor(error);
  if (!reason) return false;
  byId("views").hidden = true;
  byId("gate").hidden = false;
  byId("gate-reason").textContent = reason;
  byId("gate-reason").className = reason === ASK ? "" : "error";
  field.ariaInvalid = String(reason === WRONG || reason === NOT_ADMIN);
  field.focus();
  field.select();
  return true;
}

function reasonFor({ code, param }) {
  if (code === "no_key") return ASK;
  if (code === "wrong_key") return WRONG;
  if (code !== "admin_key_required") return null;
  if (param === "GATEWAY_ADMIN_KEY") return NO_ADMIN;
  if (param === "authorization") return field.value.trim() ? WRONG : ASK;
  return NOT_ADMIN;
}
