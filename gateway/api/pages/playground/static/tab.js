// Which stored chat is this tab's.

const [OWN, IN_USE, LAST_CLOSED] = ["playground.chat", "playground.inUse", "playground.lastClosed"];

// `id` is where the tab keeps its chat, and `startFrom` is where to read it from now. They differ in a
// new tab, which goes on from the last one that was closed, and in a duplicate of an open tab.
export function claimChat() {
  const own = sessionStorage.getItem(OWN);
  const isDuplicate = sessionStorage.getItem(IN_USE) !== null; // a reload would have removed it
  const id = own && !isDuplicate ? own : `${Date.now()}-${Math.random()}`;
  const startFrom = own ?? localStorage.getItem(LAST_CLOSED) ?? id;
  const markInUse = () => {
    sessionStorage.setItem(IN_USE, "yes");
    if ([id, startFrom].includes(localStorage.getItem(LAST_CLOSED))) localStorage.removeItem(LAST_CLOSED);
  };
  sessionStorage.setItem(OWN, id);
  markInUse();
  addEventListener("pageshow", markInUse);
  addEventListener("pagehide", () => {
    sessionStorage.removeItem(IN_USE);
    localStorage.setItem(LAST_CLOSED, id);
  });
  return { id, startFrom };
}
