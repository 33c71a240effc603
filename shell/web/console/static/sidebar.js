// The list of conversations, with its search and its filter.

import { caller, list } from "./api.js";
import { announce, byId, element, say, syncChildren } from "./dom.js";
import { STATUSES, fromNow, statusBadge } from "./labels.js";
import { linkTo } from "./routes.js";

const PAGE = 30;
const TYPING_MS = 200;

let wanted = PAGE;
let listed = null; // { rows, hasMore, isFiltered }
let typing = null;

/** Throws if the server does not answer. */
export async function refreshSidebar() {
  const filter = { status: byId("filter").value, q: byId("search").value.trim() };
  const isFiltered = Boolean(filter.status || filter.q);
  listed = { ...(await list("conversations", wanted, filter)), isFiltered };
}

export function drawSidebar() {
  say(byId("caller"), caller);
  if (!listed) return;
  const rows = listed.rows.map(({ id, title, status, user_id, updated_at, due_at }) => {
    const time = due_at > Date.now() ? `due ${fromNow(due_at)}` : fromNow(updated_at);
    const about = [user_id !== caller && user_id, time].filter(Boolean).join(" · ");
    return { id, about, title: title || id, status: status === "idle" && due_at ? "timer" : status };
  });
  syncChildren(byId("rows"), rows, (row) => row.id, conversationRow);
  say(byId("no-rows"), !rows.length && (listed.isFiltered ? "None found." : "None yet."));
  byId("more-rows").hidden = !listed.hasMore;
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

function want(count) {
  wanted = count;
  announce("stale");
}

byId("filter").append(...Object.entries(STATUSES).map(([value, text]) => new Option(text, value)));
byId("filter").onchange = () => want(PAGE);
byId("more-rows").onclick = () => want(wanted + PAGE);
byId("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(want, TYPING_MS, PAGE);
};
