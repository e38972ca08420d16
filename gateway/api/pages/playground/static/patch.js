// Brings the page in line with a tree of plain objects. What has not changed is left alone, and so
// keeps its selection and its scroll position while an answer grows. Strings only ever become text.

export const node = (tag, properties, ...children) => ({ tag, properties, children });

const drawn = new WeakMap(); // the properties that each element was last given

export function patch(parent, children) {
  let current = parent.firstChild;
  for (const child of children) {
    if (!current || !isSameKind(current, child)) {
      const fresh = typeof child === "string" ? new Text() : document.createElement(child.tag);
      if (current) current.replaceWith(fresh);
      else parent.append(fresh);
      current = fresh;
    }
    if (typeof child === "string") patchText(current, child);
    else patchElement(current, child);
    current = current.nextSibling;
  }
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

const isSameKind = (current, child) => (typeof child === "string" ? current instanceof Text : current.localName === child.tag);

function patchText(current, text) {
  const old = current.data;
  if (old === text) return;
  let same = 0;
  while (same < old.length && old[same] === text[same]) same++;
  current.replaceData(same, old.length - same, text.slice(same));
}

// A tag must always come with the same properties, because none is ever removed.
function patchElement(current, { properties, children }) {
  const old = drawn.get(current) ?? {};
  for (const [name, value] of Object.entries(properties)) {
    if (old[name] !== value) current[name] = value;
  }
  drawn.set(current, properties);
  patch(current, children);
}
