// Markdown as elements. markdown-it parses, and its tokens become nodes without passing through HTML.

import { element } from "./dom.js";

const parser = globalThis.markdownit({ html: false, linkify: true, breaks: true });
parser.linkify.set({ fuzzyLink: false }); // or a file name such as setup.py would be a link
parser.validateLink = (url) => /^(https?:\/\/|mailto:)/i.test(url);

export function markdown(text) {
  return build(parser.parse(text, {}));
}

function build(tokens) {
  const open = [document.createDocumentFragment()];
  for (const token of tokens) {
    if (token.hidden) continue; // the paragraphs of a tight list
    if (token.nesting < 0) {
      open.pop();
    } else if (token.nesting > 0) {
      open.push(open.at(-1).appendChild(container(token)));
    } else {
      open.at(-1).append(leaf(token));
    }
  }
  return open[0];
}

function container(token) {
  if (token.tag === "a") return link(token.attrGet("href"));
  const node = element(token.tag, token.block && token.level === 0 ? { dir: "auto" } : {});
  if (token.attrGet("start")) node.start = token.attrGet("start");
  if (token.attrGet("style")) node.style.textAlign = token.attrGet("style").split(":")[1];
  return node;
}

function leaf(token) {
  switch (token.type) {
    case "inline":
      return build(token.children);
    case "code_inline":
      return element("code", {}, token.content);
    case "fence":
    case "code_block":
      return codeBlock(token.content);
    case "softbreak":
    case "hardbreak":
    case "hr":
      return element(token.tag);
    case "image": // fetching it would send its URL, and whatever a model put there, to a stranger
      return link(token.attrGet("src"), `Image: ${token.content || token.attrGet("src")}`);
    default:
      return token.content;
  }
}

function link(href, text) {
  return element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, text);
}

function codeBlock(code) {
  const copy = element("button.copy", {}, "Copy");
  copy.onclick = async () => {
    await navigator.clipboard.writeText(code);
    copy.textContent = "Copied";
  };
  copy.onblur = () => (copy.textContent = "Copy");
  return element("div.code", {}, element("pre", {}, code), navigator.clipboard && copy);
}
