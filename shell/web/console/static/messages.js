// A message, with its attachments.

import { conversationPath } from "./api.js";
import { element, icon } from "./dom.js";
import { dateAndTime } from "./labels.js";
import { markdown } from "./markdown.js";
import { spelt } from "./values.js";

// What the server gives as a picture. Anything else it gives only as a download.
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** `id` is its conversation's. Any `notes` go under it. */
export function messageView({ role, text, attachments, author, at }, id, ...notes) {
  const content =
    role === "assistant"
      ? element("div.markdown", {}, markdown(text))
      : text && element("p.text", { dir: "auto", title: dateAndTime(at) }, text);
  const under = notes.filter(Boolean);
  return element(
    `article.message.${role}`,
    { ariaLabel: role },
    author && element("span.note", {}, author),
    attachmentsView(attachments, id),
    content,
    under.length && element("div.under", {}, under),
  );
}

export function attachmentsView(attachments, id) {
  const views = attachments.map(({ name, media_type, digest }) => {
    const label = element("span", {}, spelt(name || media_type));
    if (!digest) return element("span.file", {}, icon("file"), label);
    const href = `${conversationPath(id)}/attachments/${digest}`;
    const link = { href, target: "_blank", title: label.textContent };
    if (!PICTURES.includes(media_type)) return element("a.file", link, icon("file"), label);
    const picture = element("img", { loading: "lazy", alt: "", src: href });
    return element("a.file.picture", link, picture, label);
  });
  return views.length > 0 && element("div.files", {}, views);
}
