// The chat, kept across reloads. Pictures and token reports outgrow localStorage, so this is IndexedDB.
import { notify } from "./notice.js";

const result = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

let database = null;

export async function loadTurns() {
  try {
    const opening = indexedDB.open("playground");
    opening.onupgradeneeded = () => opening.result.createObjectStore("chat");
    database = await result(opening);
    return (await result(database.transaction("chat").objectStore("chat").get("turns"))) ?? [];
  } catch {
    warn();
    return [];
  }
}

export function saveTurns(turns) {
  if (!database) return;
  const transaction = database.transaction("chat", "readwrite");
  transaction.onabort = warn;
  transaction.objectStore("chat").put(turns, "turns");
  transaction.commit();
}

const warn = () => notify("This browser could not store the chat, so a reload will lose it.");
