// The list of conversations and the inbox of approvals, which are fetched again every few seconds.

import { conversationPath, get, list } from "./api.js";
import { approvalCard } from "./approval.js";
import { byId, element, say, syncChildren } from "./dom.js";
import { STATUSES, dateAndTime, fromNow, statusBadge } from "./labels.js";
import { linkTo } from "./routes.js";

const PAGE = 30;

const wanted = { conversations: PAGE, approvals: PAGE };
const titles = new Map();
const titleRequests = new Map();
let caller = null;
let refreshesBegun = 0;
let refreshShown = 0;

/** Throws if the server does not answer. */
export async function refreshLists() {
  const refresh = ++refreshesBegun;
  caller ??= (await get("console/caller")).user_id;
  say(byId("caller"), caller);
  const [conversations, approvals] = await Promise.all([
    list("conversations", wanted.conversations, { status: byId("filter").value }),
    list("approvals", wanted.approvals),
  ]);
  const draw = () => {
    if (refresh < refreshShown) return; // a slow answer must not replace a newer one
    refreshShown = refresh;
    drawConversations(conversations);
    drawApprovals(approvals);
  };
  draw();
  const ids = [
    ...conversations.rows.map((row) => row.id),
    ...approvals.rows.map((row) => row.conversation_id),
  ];
  await Promise.all(ids.map(loadTitle));
  draw();
}

export const titleOf = (id) => titles.get(id) ?? "…";

export function loadTitle(id) {
  if (!titleRequests.has(id)) titleRequests.set(id, requestTitle(id));
  return titleRequests.get(id);
}

async function requestTitle(id) {
  try {
    titles.set(id, (await get(`console/${conversationPath(id)}/title`)).title || id);
  } catch (error) {
    titles.set(id, id);
    if ([0, 401, 503].includes(error.status)) titleRequests.delete(id); // it may pass
  }
}

function drawConversations({ rows, hasMore }) {
  const shown = rows.map(({ id, status, user_id, updated_at }) => {
    const about = byline(user_id, fromNow(updated_at));
    return { id, status, about, title: titleOf(id) };
  });
  syncChildren(byId("rows"), shown, (row) => row.id, conversationRow);
  byId("no-rows").hidden = rows.length > 0;
  byId("more-rows").hidden = !hasMore;
}

/** The link itself is kept, so that it keeps the focus. */
function conversationRow({ id, status, about, title }, old) {
  const row = old ?? element("li", {}, element("a", { href: linkTo("chat", id) }));
  row.firstChild.replaceChildren(
    element("span.title", { dir: "auto" }, title),
    element("span.about", {}, status !== "idle" && statusBadge(status), element("span", {}, about)),
  );
  return row;
}

function drawApprovals({ rows, hasMore }) {
  // Oldest first, so that a new call does not push another under the pointer.
  rows.sort((one, other) => one.at - other.at);
  const shown = rows.map((call) => ({ call, title: titleOf(call.conversation_id) }));
  const keyOf = ({ call }) => JSON.stringify([call.conversation_id, call.call_id]);
  syncChildren(byId("approvals"), shown, keyOf, approvalRow);
  say(byId("count"), rows.length && `${rows.length}${hasMore ? "+" : ""}`);
  byId("no-approvals").hidden = rows.length > 0;
  byId("more-approvals").hidden = !hasMore;
}

/** The card is kept, since it may hold an edit. Other arguments would have another `call_id`. */
function approvalRow({ call, title }, old) {
  const row = old ?? element("div", {}, element("p.source"), approvalCard(call));
  const link = element("a", { href: linkTo("chat", call.conversation_id), dir: "auto" }, title);
  const about = byline(call.user_id, dateAndTime(call.at));
  row.firstChild.replaceChildren(link, element("span.note", {}, about));
  return row;
}

const byline = (user, time) => (user && user !== caller ? `${user} · ${time}` : time);

function want(name, count) {
  wanted[name] = count;
  document.dispatchEvent(new Event("stale"));
}

byId("filter").append(...Object.entries(STATUSES).map(([value, text]) => new Option(text, value)));
byId("filter").onchange = () => want("conversations", PAGE);
byId("more-rows").onclick = () => want("conversations", wanted.conversations + PAGE);
byId("more-approvals").onclick = () => want("approvals", wanted.approvals + PAGE);
