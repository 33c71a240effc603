// One conversation, kept up to date from its stream.
//
// The page shows only what the stream has said, and each item has one place, found by its id. That
// is why a reload, a second tab and a restart of the server all show everything once.

import { conversationPath, get } from "./api.js";
import { parse } from "./json.js";

const RETRY_MS = 1000;

export class Feed {
  items = new Map();
  queued = [];
  draft = { text: "", reasoning: "" };
  seq = 0;
  status = null;
  owner = null;
  may = null; // send, decide and review, once it has loaded
  problem = null;

  #onChange;
  #source = null;
  #retry = null;
  #attempt = 0;

  constructor(id, onChange) {
    this.id = id;
    this.#onChange = onChange;
  }

  async open() {
    this.close();
    const attempt = this.#attempt;
    const loaded = await get(conversationPath(this.id)).catch((error) => error);
    if (attempt !== this.#attempt) return;
    if (loaded instanceof Error) return this.#fail(loaded);
    Object.assign(this, { owner: loaded.user_id, may: loaded.may, problem: null });
    this.#update(loaded);
    this.#listen();
  }

  close() {
    this.#attempt += 1;
    this.#source?.close();
    clearTimeout(this.#retry);
  }

  #listen() {
    this.#source = new EventSource(`${conversationPath(this.id)}/stream?after=${this.seq}`);
    this.#source.addEventListener("update", (event) => this.#update(parse(event.data)));
    this.#source.addEventListener("delta", (event) => this.#delta(parse(event.data)));
    // An EventSource gives up for good on a proxy's 502, and never says why it failed.
    this.#source.onerror = () => this.#openLater();
  }

  #fail(problem) {
    this.problem = problem;
    if (problem.status === 404) {
      this.items.clear();
      Object.assign(this, { queued: [], status: null, may: null });
      this.#delta({ type: "reset" });
    }
    this.#onChange();
    if (![400, 404].includes(problem.status)) this.#openLater();
  }

  #openLater() {
    this.close();
    this.#retry = setTimeout(() => this.open(), RETRY_MS);
  }

  #update({ seq, status, reset, items, removed, queued }) {
    if (reset) this.items.clear();
    for (const item of items) this.items.set(item.id, item);
    for (const id of removed) this.items.delete(id);
    Object.assign(this, { seq, status, queued });
    if (reset) this.#delta({ type: "reset" });
    this.#onChange();
  }

  #delta({ type, text }) {
    if (type === "reset") this.draft = { text: "", reasoning: "" };
    else if (type in this.draft) this.draft[type] += text;
    this.#onChange();
  }
}
