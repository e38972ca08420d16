// Which stored chat is this tab's.

const [OWN, IN_USE, CLOSED] = ["playground.chat", "playground.inUse", "playground.closed"];
const MOST_CLOSED = 20;

const closedChats = () => JSON.parse(localStorage.getItem(CLOSED)) ?? []; // the latest is last
const setClosedChats = (ids) => localStorage.setItem(CLOSED, JSON.stringify(ids.slice(-MOST_CLOSED)));
const markOpen = (id) => setClosedChats(closedChats().filter((each) => each !== id));

// `id` is where the tab keeps its chat, and `startFrom` is where to read it from now. They differ in a
// new tab, which goes on from the last chat that was closed, and in a duplicate of an open tab.
export function claimChat(hasTurns) {
  const own = sessionStorage.getItem(OWN);
  const isDuplicate = sessionStorage.getItem(IN_USE) !== null; // a reload would have removed it
  const id = own && !isDuplicate ? own : `${Date.now()}-${Math.random()}`;
  const startFrom = own ?? closedChats().at(-1) ?? id;
  const markInUse = () => {
    sessionStorage.setItem(IN_USE, "yes");
    markOpen(id);
  };
  sessionStorage.setItem(OWN, id);
  markOpen(startFrom);
  markInUse();
  addEventListener("pageshow", markInUse);
  addEventListener("pagehide", () => {
    sessionStorage.removeItem(IN_USE);
    if (hasTurns()) setClosedChats([...closedChats(), id]);
  });
  return { id, startFrom };
}
