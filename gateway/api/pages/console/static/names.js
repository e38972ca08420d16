// How a user and a key are named, wherever they appear.
import { callJson } from "../shared/api.js";
import { element } from "../shared/dom.js";
import { name } from "./hostile.js";

const FINGERPRINT = /^[0-9a-f]{12}$/;
let variables = {};

export const userHash = (user) => `#users?${new URLSearchParams({ user })}`;
export const userLink = (user, search) => element("a", { href: userHash(user) }, name(user, search));

export async function readKeys() {
  const keys = await callJson("admin/keys");
  variables = keys.variables;
  return keys;
}

// The server gives a key's name, or the fingerprint of one that has none.
export function keyName(key) {
  if (!key) return "no key";
  if (!FINGERPRINT.test(key)) return `key ${key}`;
  return variables[key] === "GATEWAY_ADMIN_KEY" ? `admin key ${key}` : `unnamed key ${key}`;
}
