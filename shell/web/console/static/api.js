// Requests to the app. Every path is relative, so the console works under any prefix.

import { announce } from "./dom.js";
import { parse } from "./values.js";

const LARGEST_PAGE = 200;
const PATIENCE_MS = 30_000;
const SLOWEST_UPLOAD = 10; // characters a millisecond

/** `status` is 0 if no answer came. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.status = status;
  }

  /** Whether the same request may work later. */
  get mayPass() {
    return [0, 401, 429].includes(this.status) || this.status >= 500;
  }
}

/** The user for whom this page was drawn. The server refuses its requests under any other login. */
export let caller = null;

export async function signIn() {
  caller = await whoIsSignedIn();
}

export const whoIsSignedIn = async () => (await request("console/caller", {}, null)).user_id;

export const conversationPath = (id) => `conversations/${encodeURIComponent(id)}`;

export const callPath = (id, call) =>
  `${conversationPath(id)}/calls/${encodeURIComponent(call.call_id)}`;

export const get = (path) => request(path, {}, caller);

export function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return request(path, { method: "POST", headers, body: JSON.stringify(body) }, caller);
}

/** The rows of a list's first `count` conversations, and whether there are more. */
export async function list(name, count, filter = {}) {
  const rows = [];
  let before = "";
  for (let left = count; left > 0 && before !== null; left -= LARGEST_PAGE) {
    const limit = Math.min(left, LARGEST_PAGE);
    const page = await get(`${name}?${new URLSearchParams({ ...filter, limit, before })}`);
    rows.push(...page[name]);
    before = page.next;
  }
  return { rows, hasMore: before !== null };
}

/** `crypto.randomUUID` exists only on HTTPS and loopback. */
export function randomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function request(path, options, user) {
  const headers = { ...options.headers };
  if (user !== null) headers["Turnfold-Caller"] = encodeURIComponent(user);
  const patience = PATIENCE_MS + Math.ceil((options.body?.length ?? 0) / SLOWEST_UPLOAD);
  const signal = AbortSignal.timeout(patience);
  let response, text;
  try {
    response = await fetch(path, { ...options, headers, signal, redirect: "manual" });
    text = await response.text();
  } catch {
    throw new Refusal(0, "the server cannot be reached");
  }
  if (response.status === 204) return null;
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const data = isJson ? parse(text) : null;
  if (response.ok && isJson) return data;
  // A login answers with its own page, or sends the browser there.
  if (response.status === 401 || response.ok || response.type === "opaqueredirect") {
    const refusal = new Refusal(401, data?.error?.message ?? "sign in again");
    announce("signedout", refusal);
    throw refusal;
  }
  const unexpected = `the server gave an unexpected answer (${response.status})`;
  throw new Refusal(response.status, data?.error?.message ?? unexpected);
}
