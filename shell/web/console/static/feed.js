// One conversation, as the server has told it.
//
// The page shows only what the updates have said, and each item has one place, found by its id.
// That is why a reload, a second tab and a restart of the server all show everything once.

import { conversationPath, get } from "./api.js";
import { announce } from "./dom.js";
import { parse } from "./values.js";

const RETRY_MS = 1000;
const TITLE_CHARS = 100;
const NOTHING = { seq: 0, status: null, reset: true, items: [], removed: [], queued: [], waits: [] };

export class Conversation {
  items = new Map();
  queued = [];
  waits = [];
  seq = 0;
  status = null;
  owner = null;
  isWorkflow = false;
  may = {}; // send, decide and review, once it has loaded

  constructor(id) {
    this.id = id;
  }

  /** Throws if the server does not give it. `isWanted` is asked once the answer has come. */
  async load(isWanted = () => true) {
    const loaded = await get(conversationPath(this.id)).catch((error) => error);
    if (!isWanted()) return;
    if (loaded.status === 404) {
      this.may = {};
      this.update(NOTHING);
    }
    if (loaded instanceof Error) throw loaded;
    Object.assign(this, { owner: loaded.user_id, may: loaded.may, isWorkflow: loaded.workflow });
    this.update(loaded);
  }

  update({ seq, status, reset, items, removed, queued, waits }) {
    if (reset) this.items.clear();
    for (const item of items) this.items.set(item.id, item);
    for (const id of removed) this.items.delete(id);
    Object.assign(this, { seq, status, waits });
    this.queued = queued.map((message) => ({ ...message, isQueued: true }));
  }

  messages() {
    return [...this.items.values(), ...this.queued].filter(({ type }) => type === "message");
  }

  /** Whether the reader may take their messages back. */
  get mayEdit() {
    return Boolean(this.may.send) && !this.isWorkflow && !["paused", "ended"].includes(this.status);
  }

  /** How the user's first message begins. */
  get title() {
    const first = this.messages().find(({ role, text }) => role === "user" && text.trim());
    return first?.text.trim().slice(0, TITLE_CHARS) ?? this.id;
  }
}

/** A conversation that is kept up to date from its stream. */
export class Feed extends Conversation {
  draft = { text: "", reasoning: "" };
  problem = null;
  isNew = false; // it was begun in this page

  #source = null;
  #retry = null;
  #attempt = 0;

  async open() {
    this.close();
    const attempt = this.#attempt;
    const isWanted = () => attempt === this.#attempt;
    const problem = await this.load(isWanted).catch((error) => error);
    if (!isWanted()) return;
    this.problem = problem ?? null;
    if (!problem) this.#listen();
    else if (problem.mayPass) this.#openLater();
    announce("changed");
  }

  close() {
    this.#attempt += 1;
    this.#source?.close();
    clearTimeout(this.#retry);
  }

  update(update) {
    super.update(update);
    if (update.reset) this.#delta({ type: "reset" });
    announce("changed");
  }

  #listen() {
    this.#source = new EventSource(`${conversationPath(this.id)}/stream?after=${this.seq}`);
    this.#source.addEventListener("update", (event) => this.update(parse(event.data)));
    this.#source.addEventListener("delta", (event) => this.#delta(parse(event.data)));
    // An EventSource gives up for good on a proxy's 502, and never says why it failed.
    this.#source.onerror = () => this.#openLater();
  }

  #openLater() {
    this.close();
    this.#retry = setTimeout(() => this.open(), RETRY_MS);
  }

  #delta({ type, text }) {
    if (type === "reset") this.draft = { text: "", reasoning: "" };
    else if (type in this.draft) this.draft[type] += text;
    announce("changed");
  }
}
