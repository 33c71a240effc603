// What the page shows is in the address's fragment: #/, #/approvals, #/chat/ID or #/inspector/ID,
// which may go on with /SEQ for one event.

export const linkTo = (view, id) => `#/${view}/${encodeURIComponent(id)}`;

/** `id` is null for the inbox, and for a conversation that is yet to begin. */
export function currentRoute() {
  const [, view, id, seq] = location.hash.split("/");
  if (view === "approvals") return { view: "inbox", id: null };
  if (id && ["chat", "inspector"].includes(view)) return { view, id: decoded(id), seq: Number(seq) };
  return { view: "chat", id: null };
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
