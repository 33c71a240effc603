// The inbox of approvals, oldest first.
//
// While it is in view, cards are only added, and at its end. A decided one stays until the reviewer
// clears it, so no other takes its place.

import { caller, list } from "./api.js";
import { approvalCard, caseOf } from "./approval.js";
import { announce, byId, element, say, syncChildren } from "./dom.js";
import { Conversation } from "./feed.js";
import { dateAndTime } from "./labels.js";
import { linkTo } from "./routes.js";

const PAGE = 50; // conversations
const UNSETTLED = ["awaiting_approval", "running"];

let wanted = PAGE;
let listed = null; // { rows, hasMore }
let entries = null; // by key: { conversation, call }. Null while the inbox is not in view.
let isLoaded = false;

export function showInbox(isShown) {
  if (isShown === Boolean(entries)) return;
  [entries, isLoaded] = [isShown ? new Map() : null, false];
  byId("inbox-page").style = "";
  if (isShown) announce("stale");
}

/** Throws if the server does not answer. */
export async function refreshInbox() {
  listed = await list("approvals", wanted);
  const shown = entries;
  if (!shown) return;
  const rows = listed.rows.toSorted((one, other) => one.at - other.at);
  const known = new Map([...shown.values()].map((it) => [it.conversation.id, it.conversation]));
  for (const { conversation_id: id } of rows) known.set(id, known.get(id) ?? new Conversation(id));
  await Promise.all([...outdated(shown, rows, known)].map((it) => it.load().catch(unlessGone)));
  for (const { conversation_id, id } of rows) {
    const conversation = known.get(conversation_id);
    const [key, call] = [JSON.stringify([conversation_id, id]), conversation.items.get(id)];
    if (call && !shown.has(key)) shown.set(key, { key, conversation, call });
  }
  for (const entry of shown.values()) {
    entry.call = entry.conversation.items.get(entry.call.id) ?? { ...entry.call, status: "gone" };
  }
  isLoaded = shown === entries;
}

/** Those that have changed, as the list says, and those whose call has left the list. */
function outdated(shown, rows, known) {
  const seqs = new Map(rows.map((row) => [row.conversation_id, row.seq]));
  const changed = [...seqs].filter(([id, seq]) => known.get(id).seq !== seq);
  const left = [...shown.values()].filter(
    ({ conversation, call }) => !seqs.has(conversation.id) && UNSETTLED.includes(call.status),
  );
  return new Set([...changed.map(([id]) => known.get(id)), ...left.map((it) => it.conversation)]);
}

function unlessGone(error) {
  if (error.status !== 404) throw error;
}

export function drawInbox() {
  say(byId("count"), listed?.rows.length && `${listed.rows.length}${listed.hasMore ? "+" : ""}`);
  const rows = [...(entries?.values() ?? [])].map(({ key, conversation, call }) => ({
    key,
    title: conversation.title,
    user: conversation.owner,
    ...caseOf(call, conversation),
  }));
  syncChildren(byId("approvals"), rows, (row) => row.key, approvalRow);
  byId("no-approvals").hidden = !isLoaded || rows.length > 0;
  byId("more-approvals").hidden = !isLoaded || !listed.hasMore;
  byId("clear").hidden = rows.every(({ call }) => call.status === "awaiting_approval");
}

function approvalRow({ title, user, ...shown }, old) {
  const card = approvalCard(shown, old?.lastChild);
  const link = element("a", { href: linkTo("chat", shown.id), dir: "auto" }, title);
  const about = [user !== caller && user, dateAndTime(shown.call.at)].filter(Boolean).join(" · ");
  const source = () => element("p.source", {}, link, element("span.note", {}, about));
  return old ?? element("div", {}, source(), card);
}

byId("clear").onclick = () => {
  for (const [key, { call }] of entries) if (call.status !== "awaiting_approval") entries.delete(key);
  byId("inbox-page").style = "";
  byId("inbox").focus();
  announce("changed");
};

byId("more-approvals").onclick = () => {
  wanted += PAGE;
  announce("stale");
};
