// What the page shows is in the address's fragment: #/, #/approvals, #/chat/ID or #/inspector/ID.

export const linkTo = (view, id) => `#/${view}/${encodeURIComponent(id)}`;

/** `id` is null for the inbox, and for a conversation that is yet to begin. */
export function currentRoute() {
  const [, view, id] = location.hash.split("/");
  if (view === "approvals") return { view: "inbox", id: null };
  if (id && (view === "chat" || view === "inspector")) return { view, id: decoded(id) };
  return { view: "chat", id: null };
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
