export const byId = (id) => document.getElementById(id);

// Children that are strings become text nodes, so nothing a model writes is ever markup.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
