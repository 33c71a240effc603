// The message box with its files, and above it what the conversation waits for and what can be done.

import { conversationPath, post } from "./api.js";
import { announce, button, byId, element, icon, isTouch, say, syncChildren } from "./dom.js";
import { account } from "./labels.js";
import { discard, send } from "./outbox.js";

const SHOWN_WAITS = 3;
const STOPPABLE = ["working", "awaiting_approval", "waiting"];

const box = byId("message");
const unsent = new Map(); // for each conversation: { text, files, replaces }
let feed = null;
let reading = Promise.resolve(); // files are read in turn, so that messages keep their order

export function drawComposer(shown, letters) {
  if (shown !== feed) {
    feed = shown;
    say(byId("chat-problem"), "");
    showUnsent();
  }
  const maySend = isReplying() || (feed.seq ? feed.may.send : feed.isNew || letters.length);
  const isOpen = Boolean(maySend) && feed.status !== "ended";
  byId("composer").hidden = !isOpen;
  byId("attach").hidden = isReplying() || Boolean(draft().replaces);
  box.placeholder = isReplying() ? "Reply in the agent’s place" : "Message the agent";
  const isInBackground = feed.waits.some((wait) => wait.for === "background");
  byId("stop").hidden = !feed.may.send || !(STOPPABLE.includes(feed.status) || isInBackground);
  say(byId("read-only"), !isOpen && feed.seq && whyReadOnly());
  drawWaits(feed.waits.map(account));
  const isBusy = letters.some((it) => !it.isRefused) || draft().replaces;
  const names = isBusy ? [] : Object.keys(ACTIONS).filter((it) => ACTIONS[it].isOffered());
  syncChildren(byId("next"), names, String, (name) => button(name, ACTIONS[name].act));
}

export function editMessage({ id, text }) {
  const { earlier = draft() } = draft();
  setDraft({ text, files: [], replaces: id, earlier });
}

/** Put a message that was refused back in the box, after whatever is there. */
export function rewrite({ key, replaces }, { text, attachments }) {
  const files = attachments.map(({ name, media_type, data }) => {
    const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
    return new File([bytes], name, { type: media_type });
  });
  const texts = [draft().text, text].filter(Boolean);
  setDraft({ text: texts.join("\n\n"), files: [...draft().files, ...files], replaces });
  discard(key);
}

const isPaused = () => feed.waits.some((wait) => wait.for === "resume");
const isReplying = () => Boolean(feed.may.review) && isPaused() && !feed.isWorkflow;
const lastAsked = () => feed.messages().findLast(({ role }) => role !== "assistant");

const ACTIONS = {
  Retry: {
    isOffered: () => !isPaused() && (feed.status === "failed" || feed.waits.some(isRetry)),
    act: () => ask("resume"),
  },
  Regenerate: {
    isOffered: () => feed.status === "idle" && feed.mayEdit && lastAsked()?.editable,
    act: () => send(feed.id, "messages", { replaces: lastAsked().id }),
  },
  "Take over": {
    isOffered: () => feed.may.review && !feed.isWorkflow && !isPaused() && feed.status !== "ended",
    act: () => ask("pause"),
  },
  Resume: {
    isOffered: () => (isPaused() ? feed.may.review : feed.status === "paused"),
    act: () => ask("resume"),
  },
};

const isRetry = (wait) => wait.for === "retry";

async function ask(route) {
  say(byId("chat-problem"), "");
  (box.checkVisibility() ? box : byId("scroller")).focus(); // the button is about to go
  try {
    return await post(`${conversationPath(feed.id)}/${route}`);
  } catch (error) {
    return say(byId("chat-problem"), error.message);
  }
}

function drawWaits(sentences) {
  const lines = [...new Set(sentences)];
  const more = lines.splice(SHOWN_WAITS).length;
  if (more) lines.push(`And ${more} more.`);
  syncChildren(byId("waits"), lines, String, (line) => element("p", {}, icon("clock"), line));
}

function whyReadOnly() {
  if (feed.status === "ended") return "This conversation has ended.";
  return `You are reviewing ${feed.owner ? `${feed.owner}’s` : "this"} conversation.`;
}

function draft() {
  if (!unsent.has(feed.id)) unsent.set(feed.id, { text: "", files: [] });
  return unsent.get(feed.id);
}

function setDraft(changed) {
  unsent.set(feed.id, changed ?? { text: "", files: [] });
  showUnsent();
  box.focus();
  announce("changed");
}

const setFiles = (files) => setDraft({ ...draft(), files });

function showUnsent() {
  const { text, files, replaces } = draft();
  const chip = (file) => {
    const onclick = () => setFiles(files.filter((other) => other !== file));
    const properties = { type: "button", ariaLabel: `Remove ${file.name}`, onclick };
    return element("button.file", properties, icon("file"), file.name, icon("cross"));
  };
  box.value = text;
  byId("files").replaceChildren(...files.map(chip));
  byId("editing").hidden = !replaces;
  fitBox();
}

function fitBox() {
  box.style.height = "";
  if (box.value) box.style.height = `${box.scrollHeight}px`;
}

function attachment(file) {
  const media_type = file.type || "application/octet-stream"; // the server goes by the bytes
  const type = media_type.startsWith("image/") ? "image" : "document";
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new Error(`${file.name} cannot be read`));
    reader.onload = () =>
      resolve({ type, media_type, name: file.name, data: reader.result.split(",")[1] ?? "" });
    reader.readAsDataURL(file);
  });
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  const [id, written, route] = [feed.id, draft(), isReplying() ? "replies" : "messages"];
  const { text, files, replaces, earlier } = written;
  if (!text.trim() && !files.length) return;
  setDraft(earlier);
  say(byId("chat-problem"), "");
  reading = reading.then(async () => {
    try {
      const parts = await Promise.all(files.map(attachment));
      const content = parts.length ? [...(text.trim() ? [{ type: "text", text }] : []), ...parts] : text;
      send(id, route, { content, replaces });
      announce("written", id);
    } catch (error) {
      unsent.set(id, written);
      showUnsent();
      say(byId("chat-problem"), `Not sent. ${error.message}`);
    }
  });
};

byId("stop").onclick = async () => {
  if ((await ask("cancel"))?.cancelled !== false) return;
  const why = "The agent is not answering now. A call in the background goes on by itself.";
  const isInBackground = feed.waits.length > 0 || feed.status === "working";
  say(byId("chat-problem"), `Nothing was stopped. ${isInBackground ? why : "It had finished."}`);
};

byId("cancel-edit").onclick = () => setDraft(draft().earlier);

byId("attach").onclick = () => byId("picker").click();

byId("picker").onchange = ({ target }) => {
  setFiles([...draft().files, ...target.files]);
  target.value = "";
};

box.onpaste = (event) => {
  const { files, types } = event.clipboardData;
  if (!files.length || types.includes("text/plain") || byId("attach").hidden) return;
  event.preventDefault();
  setFiles([...draft().files, ...files]);
};

box.oninput = () => {
  draft().text = box.value;
  fitBox();
};

box.onkeydown = (event) => {
  // A phone has no Shift-Enter, so there Enter makes a new line.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || isTouch()) return;
  event.preventDefault();
  byId("composer").requestSubmit();
};
