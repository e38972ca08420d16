// A bar chart that stretches to its box.
import { element } from "../shared/dom.js";

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// A column is {title, parts}, and a part is {kind, height}, from 0 to 1. Parts stack upwards.
// `top` says what the full height stands for.
export function drawBars(box, { columns, slots = columns.length, top, description }) {
  const drawn = columns.map(({ title, parts }, index) => {
    const x = slots - columns.length + index;
    let y = 1;
    const bars = parts.filter((part) => part.height > 0).map(({ kind, height }) => {
      const visible = Math.max(height, 0.02);
      y -= visible;
      return shape("rect", { class: kind, x: x + 0.1, y, width: 0.8, height: visible });
    });
    const hover = shape("rect", { class: "slot", x, y: 0, width: 1, height: 1 });
    return shape("g", {}, shape("title", {}, title), hover, ...bars);
  });
  const attributes = { viewBox: `0 0 ${slots} 1`, preserveAspectRatio: "none", role: "img", "aria-label": description };
  box.replaceChildren(element("span", { className: "top" }, top), shape("svg", attributes, ...drawn));
}
