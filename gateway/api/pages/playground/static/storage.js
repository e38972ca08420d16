// Each tab's chat, kept across reloads. Pictures and token reports outgrow sessionStorage, so this is IndexedDB.
import { notify } from "./notice.js";
import { claimChat } from "./tab.js";

const KEPT_MS = 7 * 24 * 3600 * 1000; // nothing tells a page that another tab has gone for good
const RELEASED_CHAT = "turns"; // version 0.1 kept one chat, which the first tab takes over

const result = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

let database = null;
let hasTurns = false;
const { id, startFrom } = claimChat(() => hasTurns);

export async function loadTurns() {
  try {
    const opening = indexedDB.open("playground");
    opening.onupgradeneeded = () => opening.result.createObjectStore("chat");
    database = await result(opening);
    const read = (key) => result(database.transaction("chat").objectStore("chat").get(key));
    const turns = (await read(startFrom))?.turns ?? (await read(RELEASED_CHAT)) ?? [];
    saveTurns(turns);
    deleteOldChats();
    return turns;
  } catch {
    warn();
    return [];
  }
}

export function saveTurns(turns) {
  if (!database) return;
  hasTurns = turns.length > 0;
  const transaction = database.transaction("chat", "readwrite");
  transaction.onabort = warn;
  if (turns.length) transaction.objectStore("chat").put({ turns, savedAt: Date.now() }, id);
  else transaction.objectStore("chat").delete(id);
  transaction.commit();
}

function deleteOldChats() {
  const request = database.transaction("chat", "readwrite").objectStore("chat").openCursor();
  request.onsuccess = () => {
    const cursor = request.result;
    if (!cursor) return;
    if (Date.now() - (cursor.value.savedAt ?? 0) > KEPT_MS) cursor.delete();
    cursor.continue();
  };
}

const warn = () => notify("This browser could not store the chat, so a reload will lose it.");
