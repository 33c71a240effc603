// Drawing a feed: its items, the reply being written, and the messages that wait their turn.

import { approvalCard } from "./approval.js";
import { callView } from "./calls.js";
import { byId, element, icon, say, syncChildren } from "./dom.js";
import { dateAndTime } from "./labels.js";
import { markdown } from "./markdown.js";

const PAGE = 200; // items; older ones are drawn when asked for
const NEAR_END = 60; // pixels

const scroller = byId("scroller");
let shown = { feed: null, first: 0, count: 0, draft: "" };
let isFollowing = true;

export function drawChat(feed) {
  if (feed !== shown.feed) {
    shown = { ...shown, feed, count: 0 };
    followEnd();
  }
  const items = [...feed.items.values()];
  // When the items first come, or have been replaced by fewer, start near their end.
  if (shown.first >= items.length || !shown.count) shown.first = Math.max(0, items.length - PAGE);
  shown.count = items.length;
  const rights = {
    conversation_id: feed.id,
    may_decide: feed.may?.decide,
    may_edit: feed.may?.review,
  };
  const keyOf = (item) => `${feed.id} ${item.id}`;
  const draw = (item, old) => itemView(item, rights, old);
  syncChildren(byId("items"), items.slice(shown.first), keyOf, draw);
  syncChildren(byId("queued"), feed.queued, keyOf, draw);
  byId("earlier").hidden = shown.first === 0;
  drawDraft(feed.draft);
  const isCalling = items.at(-1)?.status === "running";
  byId("working").hidden = feed.status !== "working" || isCalling || Boolean(feed.draft.text);
}

export function followEnd() {
  isFollowing = true;
  scroller.scrollTop = scroller.scrollHeight;
}

function drawDraft({ text, reasoning }) {
  byId("draft").hidden = !text && !reasoning;
  byId("reasoning").hidden = !reasoning;
  say(byId("reasoning-text"), reasoning);
  if (text !== shown.draft) byId("draft-text").replaceChildren(markdown(text));
  shown.draft = text;
}

function itemView(item, rights, old) {
  if (item.type === "message") return messageView(item);
  if (item.type === "error") return errorView(item);
  if (item.status === "awaiting_approval") return approvalCard({ ...item, ...rights });
  return callView(item, old);
}

function messageView({ role, text, attachments, author, at }) {
  const content =
    role === "assistant"
      ? element("div.markdown", {}, markdown(text))
      : text && element("p.text", { dir: "auto", title: dateAndTime(at) }, text);
  return element(
    `article.message.${role}`,
    { ariaLabel: role },
    author && element("span.note", {}, author),
    attachments.map((it) => element("span.file", {}, icon("file"), it.name || it.media_type)),
    content,
  );
}

function errorView({ kind, message }) {
  if (kind === "cancelled") return element("p.stopped", {}, icon("stop"), "Stopped");
  return element("p.problem", {}, icon("alert"), element("span", { dir: "auto" }, message));
}

byId("earlier").onclick = () => {
  const fromEnd = scroller.scrollHeight - scroller.scrollTop;
  shown.first = Math.max(0, shown.first - PAGE);
  drawChat(shown.feed);
  scroller.scrollTop = scroller.scrollHeight - fromEnd;
};

// The view follows the end as it grows, until the reader scrolls up or opens a call.
let lastTop = 0;
scroller.onscroll = () => {
  const { scrollTop, scrollHeight, clientHeight } = scroller;
  if (scrollHeight - scrollTop - clientHeight < NEAR_END) isFollowing = true;
  else if (scrollTop < lastTop) isFollowing = false;
  lastTop = scrollTop;
};
scroller.onclick = (event) => {
  if (event.target.closest("summary") && shown.feed.status !== "working") isFollowing = false;
};
const resizes = new ResizeObserver(() => isFollowing && followEnd());
resizes.observe(byId("page"));
resizes.observe(scroller);
