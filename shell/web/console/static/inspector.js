// The inspector, in a frame. It fetches nothing itself, so newer data is posted to it.

import { conversationPath, get } from "./api.js";
import { byId, element } from "./dom.js";
import { chosenTheme } from "./theme.js";

const POLL_MS = 1000;

let shown = { id: null, frame: null };

/** With null, it is taken down. */
export function showInspector(id) {
  if (id === shown.id) return;
  shown.frame?.remove();
  shown = { id, frame: null };
  if (id === null) return;
  const path = `console/${conversationPath(id)}/inspector`;
  const frame = (shown.frame = element("iframe", { src: path, title: "Inspector" }));
  frame.addEventListener("load", () => follow(frame, path), { once: true });
  byId("inspector").append(frame);
}

async function follow(frame, path) {
  let seq = 0;
  tell({ theme: chosenTheme() });
  while (frame.isConnected) {
    // A failure is shown by the page's banner, and the next round tries again.
    const news = document.hidden ? null : await get(`${path}.json?seq=${seq}`).catch(() => null);
    if (news && frame.isConnected) {
      seq = news.seq;
      tell({ log: news.log });
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

function tell(message) {
  shown.frame?.contentWindow.postMessage(message, location.origin);
}

document.addEventListener("themechange", () => tell({ theme: chosenTheme() }));
