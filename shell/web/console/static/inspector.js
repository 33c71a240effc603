// The inspector, in a frame. It fetches nothing itself, so newer data is posted to it.

import { conversationPath, get, sleep } from "./api.js";
import { chosenTheme } from "./controls.js";
import { byId, element } from "./dom.js";
import { linkTo } from "./routes.js";

const POLL_MS = 1000;

let shown = { id: null, frame: null };

/** At the event `seq`, if one is given. With no id, it is taken down. */
export function showInspector(id, seq) {
  if (id === shown.id) return;
  shown.frame?.remove();
  shown = { id, frame: null };
  if (id === null) return;
  const path = `console/${conversationPath(id)}/inspector`;
  const src = seq ? `${path}#${seq}` : path;
  const frame = (shown.frame = element("iframe", { src, title: "Inspector" }));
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
    await sleep(POLL_MS);
  }
}

function tell(message) {
  shown.frame?.contentWindow.postMessage(message, location.origin);
}

document.addEventListener("themechange", () => tell({ theme: chosenTheme() }));

// The selected event goes in the page's own address, so that it can be reloaded and passed on.
addEventListener("message", ({ source, data }) => {
  if (source !== shown.frame?.contentWindow || !Number.isInteger(data?.seq)) return;
  history.replaceState(null, "", `${linkTo("inspector", shown.id)}/${data.seq}`);
});
