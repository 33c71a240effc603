// Drawing a feed: its items, the reply being written, and the messages that are on their way.

import { approvalCard, cardInUse, caseOf } from "./approval.js";
import { callView } from "./calls.js";
import { editMessage, rewrite } from "./composer.js";
import { announce, button, byId, element, icon, say, syncChildren } from "./dom.js";
import { markdown } from "./markdown.js";
import { messageView } from "./messages.js";
import { discard } from "./outbox.js";

const PAGE = 200; // items; older ones are drawn when asked for
const NEAR_END = 60; // pixels

const [scroller, page] = [byId("scroller"), byId("page")];
let shown = { feed: null, first: 0, count: 0, draft: "" };
let isFollowing = true;
let asked = new Set(); // the calls that were drawn as cards, and so stay cards

export function drawChat(feed, letters, isHeld) {
  if (feed !== shown.feed) {
    [shown, asked] = [{ ...shown, feed, count: 0 }, new Set()];
    followEnd();
  }
  const items = [...feed.items.values()];
  // When the items first come, or have been replaced by fewer, start near their end.
  if (shown.first >= items.length || !shown.count) shown.first = Math.max(0, items.length - PAGE);
  shown.count = items.length;
  const sync = (id, values, draw) =>
    syncChildren(byId(id), values, (it) => `${feed.id} ${(it.call ?? it).id ?? it.key}`, draw);
  sync("items", items.slice(shown.first).map((item) => withContext(item, feed)), itemView);
  const until = untilWhat(feed);
  sync("queued", feed.queued.map((it) => ({ ...it, until })), (it) => messageView(it, feed.id, until));
  sync("outbox", letters.map((it) => ({ ...it, content: undefined })), ({ key }) =>
    letterView(letters.find((it) => it.key === key)),
  );
  byId("items").classList.toggle("steps", feed.isWorkflow);
  byId("earlier").hidden = shown.first === 0;
  drawDraft(feed.draft);
  const isCalling = items.at(-1)?.status === "running";
  byId("working").hidden = feed.status !== "working" || isCalling || Boolean(feed.draft.text);
  if (isFollowing && !isHeld) scrollToEnd();
}

export function followEnd() {
  isFollowing = true;
  scrollToEnd();
}

function scrollToEnd() {
  page.style = "";
  scroller.scrollTop = scroller.scrollHeight;
}

function drawDraft({ text, reasoning }) {
  byId("draft").hidden = !text && !reasoning;
  byId("reasoning").hidden = !reasoning;
  say(byId("reasoning-text"), reasoning);
  if (text !== shown.draft) byId("draft-text").replaceChildren(markdown(text));
  shown.draft = text;
}

/** The item with all else that its view depends on, so that it is drawn again if that changes. */
function withContext(item, feed) {
  if (item.type !== "call") return { ...item, mayEdit: feed.mayEdit };
  if (item.status === "awaiting_approval") asked.add(item.id);
  return asked.has(item.id) ? caseOf(item, feed) : { id: feed.id, may: feed.may, call: item };
}

function itemView(item, old) {
  if (item.words) return approvalCard(item, old);
  if (item.call) return callView(item, old);
  if (item.type === "error") return errorView(item);
  const view = messageView(item, shown.feed.id);
  if (item.editable && item.mayEdit && item.text) {
    const properties = { ariaLabel: "Edit this message", onclick: () => editMessage(item) };
    const edit = element("button.icon.edit", properties, icon("pencil"));
    view.append(element("div.line", {}, edit, view.lastChild));
  }
  return view;
}

function errorView({ kind, message, text }) {
  const words = text && element("div.markdown", {}, markdown(text));
  const ending =
    kind === "cancelled"
      ? element("p.stopped", {}, icon("stop"), "Stopped")
      : element("p.problem", {}, icon("alert"), element("span", { dir: "auto" }, message));
  return element("div.ending", {}, words, ending);
}

function untilWhat({ status, waits, isWorkflow }) {
  const awaited = new Set(waits.map((wait) => wait.for));
  if (awaited.has("resume")) return "Queued until the conversation is resumed";
  if (isWorkflow) return "Queued until this run has ended";
  if (awaited.has("retry")) return "Queued until the model is back";
  if (status === "awaiting_approval") return "Queued until the approval is decided";
  if (status === "waiting") return "Queued until the result comes";
  return "Queued until the agent has answered";
}

function letterView(letter) {
  const { key, route, content = [], order, problem, isRefused } = letter;
  const message = {
    role: route === "replies" ? "assistant" : "user",
    text: typeof content === "string" ? content : (content.find((it) => it.text)?.text ?? ""),
    attachments: typeof content === "string" ? [] : content.filter((it) => it.data),
    at: order,
  };
  const refusal = isRefused && [
    element("span.refusal", { role: "alert" }, `Not sent. ${problem}`),
    button("Edit", () => rewrite(letter, message)),
    button("Discard", () => discard(key)),
  ];
  const progress = problem ? `Not sent yet. ${problem}. Trying again…` : "Sending…";
  return messageView(message, null, ...(refusal || [progress]));
}

byId("earlier").onclick = () => {
  const fromEnd = scroller.scrollHeight - scroller.scrollTop;
  shown.first = Math.max(0, shown.first - PAGE);
  announce("changed");
  requestAnimationFrame(() => (scroller.scrollTop = scroller.scrollHeight - fromEnd));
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
new ResizeObserver(() => isFollowing && !cardInUse() && scrollToEnd()).observe(scroller);
