// A row of a list of texts: one that was kept for review, or a label.
import { element } from "../shared/dom.js";
import { labelControls } from "./choices.js";
import { evidence, moment, number, score } from "./format.js";
import { passage } from "./hostile.js";
import { keyName, userLink } from "./names.js";

export function reviewRow(review, search) {
  const verdict = element(
    "div",
    { className: `verdict ${review.verdict}` },
    element("strong", { title: String(review.score) }, score(review.score)),
    element("span", {}, review.verdict),
  );
  const facts = [
    review.user && userLink(review.user, search),
    review.key && keyName(review.key),
    moment(review.created),
    review.count > 1 && `sent ${number(review.count)} times, last on ${moment(review.last_seen)}`,
    evidence(review.stages),
    review.truncated && "its middle was not kept",
  ];
  return element("li", {}, verdict, ...body(review.text, search, facts), ...labelControls(review.text));
}

export function labelRow(label, search) {
  const facts = [`labelled on ${moment(label.created)}`];
  return element("li", {}, ...body(label.text, search, facts), ...labelControls(label.text, "Remove"));
}

function body(text, search, facts) {
  return [
    element("div", { className: "said" }, ...passage(text, search)),
    element("div", { className: "facts" }, ...facts.filter(Boolean).map((fact) => element("span", {}, fact))),
  ];
}
