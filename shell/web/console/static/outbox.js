// Messages on their way to the server.
//
// Each has a key, and is kept in the browser until the server has answered. It is sent until then,
// after those before it. So a cut connection or a reload loses, repeats and reorders nothing.

import { caller, conversationPath, post, randomId, sleep } from "./api.js";
import { announce } from "./dom.js";

const RETRY_MS = 1000;

// Each is { key, order, user, conversation, route, content, replaces }. It gains a `problem` while
// it cannot be sent, `isRefused` if it never will be, and the log's `seq` once it is stored.
let letters = [];
let isSending = false;

/** Take up what an earlier page left. Another user's is dropped. */
export async function openOutbox() {
  const kept = (await stored((table) => table.getAll())) ?? [];
  for (const { user, key } of kept) if (user !== caller) forget(key);
  letters = kept.filter(({ user }) => user === caller).sort((a, b) => a.order - b.order);
  sendAll();
}

/** `route` is "messages" or "replies". */
export function send(conversation, route, { content, replaces }) {
  const order = Math.max(Date.now(), (letters.at(-1)?.order ?? 0) + 1);
  const letter = { key: randomId(), order, user: caller, conversation, route, content, replaces };
  letters.push(letter);
  keep(letter);
  announce("changed");
  sendAll();
}

export function discard(key) {
  letters = letters.filter((letter) => letter.key !== key);
  forget(key);
  announce("changed");
}

/** Those of its letters that the feed does not show yet. */
export function lettersFor(feed) {
  letters = letters.filter((it) => !(it.conversation === feed.id && it.seq <= feed.seq));
  const own = letters.filter((it) => it.conversation === feed.id);
  const keys = new Set(own.length ? feed.messages().map((message) => message.key) : []);
  return own.filter((it) => !keys.has(it.key));
}

async function sendAll() {
  if (isSending) return;
  isSending = true;
  for (let next = firstOfEach(); next.length; next = firstOfEach()) {
    const wasAnswered = await Promise.all(next.map(attempt));
    if (!wasAnswered.includes(true)) await sleep(RETRY_MS);
  }
  isSending = false;
}

/** The oldest unanswered letter of each conversation. */
function firstOfEach() {
  const open = letters.filter((it) => !it.seq && !it.isRefused);
  return [...new Map(open.reverse().map((it) => [it.conversation, it])).values()];
}

async function attempt(letter) {
  const { conversation, route, content, key, replaces } = letter;
  try {
    const body = { content, key, replaces };
    letter.seq = (await post(`${conversationPath(conversation)}/${route}`, body)).seq;
    letter.problem = null;
    forget(key);
    announce("sent", conversation);
  } catch (error) {
    Object.assign(letter, { problem: error.message, isRefused: !error.mayPass });
    if (letter.isRefused) keep(letter);
  }
  announce("changed");
  return Boolean(letter.seq || letter.isRefused);
}

const keep = (letter) => stored((table) => table.put({ ...letter }));
const forget = (key) => stored((table) => table.delete(key));

// IndexedDB, since photos do not fit in `localStorage`. Apps on one origin differ by their path.
let database = null;

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

async function openDatabase() {
  const request = indexedDB.open(`turnfold ${location.pathname}`);
  request.onupgradeneeded = () => request.result.createObjectStore("outbox", { keyPath: "key" });
  return settled(request);
}

/** In a browser that stores nothing, the letters are sent all the same. */
async function stored(operation) {
  try {
    const opened = await (database ??= openDatabase());
    const transaction = opened.transaction("outbox", "readwrite");
    const request = operation(transaction.objectStore("outbox"));
    transaction.commit();
    return await settled(request);
  } catch {
    return null;
  }
}
