// The message box, with its files and its stop button.

import { conversationPath, post, randomId } from "./api.js";
import { byId, element, icon, isTouch, say } from "./dom.js";

const box = byId("message");
const unsent = new Map(); // for each conversation: { text, files, failed }
let current = null;
let sending = Promise.resolve(); // one at a time, so that messages keep their order

export function drawComposer(feed, isNew) {
  if (feed.id !== current) {
    current = feed.id;
    say(byId("chat-problem"), "");
    showUnsent();
  }
  const maySend = isNew || (feed.may?.send && feed.status !== "ended");
  byId("composer").hidden = !maySend;
  byId("stop").hidden = !["working", "awaiting_approval", "waiting"].includes(feed.status);
  say(byId("read-only"), !maySend && feed.may && whyReadOnly(feed));
}

function whyReadOnly({ status, owner }) {
  if (status === "ended") return "This conversation has ended.";
  return `You are reviewing ${owner ? `${owner}’s` : "this"} conversation, and cannot write in it.`;
}

function unsentIn(id) {
  if (!unsent.has(id)) unsent.set(id, { text: "", files: [], failed: null });
  return unsent.get(id);
}

function showUnsent() {
  const message = unsentIn(current);
  const chip = (file) => {
    const onclick = () => setFiles(message.files.filter((other) => other !== file));
    const properties = { type: "button", ariaLabel: `Remove ${file.name}`, onclick };
    return element("button.file", properties, icon("file"), file.name, icon("cross"));
  };
  box.value = message.text;
  byId("files").replaceChildren(...message.files.map(chip));
  fitBox();
}

function setFiles(files) {
  unsentIn(current).files = files;
  showUnsent();
  box.focus();
}

function fitBox() {
  box.style.height = "";
  if (box.value) box.style.height = `${box.scrollHeight}px`;
}

/** A message that fails goes back in the box. Sent again it has the same key, so is stored once. */
async function send(id, text, files) {
  const message = unsentIn(id);
  const fingerprint = JSON.stringify([
    text,
    files.map((it) => [it.name, it.size, it.lastModified]),
  ]);
  const key = message.failed?.fingerprint === fingerprint ? message.failed.key : randomId();
  try {
    const parts = await Promise.all(files.map(attachment));
    const content = text.trim() ? [{ type: "text", text }, ...parts] : parts;
    await post(`${conversationPath(id)}/messages`, { content, key });
    message.failed = null;
    document.dispatchEvent(new CustomEvent("sent", { detail: id }));
  } catch (error) {
    message.failed = { fingerprint, key };
    message.text = [text, message.text].filter(Boolean).join("\n\n");
    message.files.unshift(...files);
    if (id !== current) return;
    showUnsent();
    say(byId("chat-problem"), `Not sent. ${error.message}`);
  }
}

function attachment(file) {
  const media_type = file.type || "text/plain"; // browsers know no type for most source files
  const type = media_type.startsWith("image/") ? "image" : "document";
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new Error(`${file.name} cannot be read`));
    reader.onload = () =>
      resolve({ type, media_type, name: file.name, data: reader.result.split(",")[1] });
    reader.readAsDataURL(file);
  });
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  const [id, message] = [current, unsentIn(current)];
  const { text, files } = message;
  if (!text.trim() && !files.length) return;
  message.text = "";
  setFiles([]);
  say(byId("chat-problem"), "");
  sending = sending.then(() => send(id, text, files));
};

byId("stop").onclick = () => {
  box.focus();
  const failed = (error) => say(byId("chat-problem"), `Not stopped. ${error.message}`);
  post(`${conversationPath(current)}/cancel`).catch(failed);
};

byId("attach").onclick = () => byId("picker").click();

byId("picker").onchange = ({ target }) => {
  setFiles([...unsentIn(current).files, ...target.files]);
  target.value = "";
};

box.onpaste = (event) => {
  const { files, types } = event.clipboardData;
  if (!files.length || types.includes("text/plain")) return;
  event.preventDefault();
  setFiles([...unsentIn(current).files, ...files]);
};

box.oninput = () => {
  unsentIn(current).text = box.value;
  fitBox();
};

box.onkeydown = (event) => {
  // A phone has no Shift-Enter, so there Enter makes a new line.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || isTouch()) return;
  event.preventDefault();
  byId("composer").requestSubmit();
};
