// An answer's Markdown. HTML in it stays text, and a picture is only ever a link.
import { Marked } from "../vendor/marked.esm.js";

const marked = new Marked({
  breaks: true,
  tokenizer: { html() {}, tag() {} },
  renderer: {
    image(token) {
      return this.link({ ...token, tokens: [{ type: "text", text: token.text || token.href }] });
    },
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  },
});

const ALLOWED = {
  ALLOWED_TAGS: "p br hr h1 h2 h3 h4 h5 h6 em strong del code pre blockquote ul ol li a table thead tbody tr th td".split(" "),
  ALLOWED_ATTR: ["href", "start", "align"],
  ADD_URI_SAFE_ATTR: ["start", "align"],
  ALLOWED_URI_REGEXP: /^(https?|mailto):/i,
  RETURN_DOM_FRAGMENT: true,
};

// Null for plain prose, which loses nothing by being shown as it was written.
export function formatted(text) {
  const fragment = DOMPurify.sanitize(marked.parse(text), ALLOWED);
  for (const link of fragment.querySelectorAll("a[href]")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  return fragment.querySelector(":not(p, br)") && fragment;
}
