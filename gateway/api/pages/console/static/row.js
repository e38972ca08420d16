// One kept text.
import { element } from "../shared/dom.js";
import { moment, score } from "./format.js";
import { name, passage } from "./hostile.js";
import { labelOf, mark, WORDS } from "./labels.js";

export function reviewRow(review, onUser) {
  const facts = [moment(review.created), review.stages.join(", "), review.truncated && "its middle was not kept"];
  const user = { className: "link", title: "Show this user's texts", onclick: () => onUser(review.user) };
  const choices = Object.entries(WORDS).map(([label, words]) =>
    element("button", { value: label, className: label, onclick: () => mark(review.text, label) }, words),
  );
  const row = element(
    "li",
    { review, choices, tabIndex: -1 },
    element(
      "div",
      { className: `verdict ${review.verdict}` },
      element("strong", { title: String(review.score) }, score(review.score)),
      element("span", {}, review.verdict),
    ),
    element("div", { className: "said" }, ...passage(review.text)),
    element(
      "div",
      { className: "facts" },
      ...(review.user ? [element("button", user, name(review.user))] : []),
      ...facts.filter(Boolean).map((fact) => element("span", {}, fact)),
    ),
    element("div", { className: "choices", role: "group", ariaLabel: "Label" }, ...choices),
  );
  showLabel(row);
  return row;
}

export function showLabel({ review, choices }) {
  for (const choice of choices) choice.ariaPressed = String(choice.value === labelOf(review.text));
}
