// Requests to the app. Every path is relative, so the console works under any prefix.

import { parse } from "./json.js";

const LARGEST_PAGE = 200;

/** `status` is 0 if no answer came. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.status = status;
  }
}

export const conversationPath = (id) => `conversations/${encodeURIComponent(id)}`;

export const get = (path) => request(path);

export const post = (path, body = {}) =>
  request(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

/** The rows of a list's newest `count` conversations, and whether there are older ones. */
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

async function request(path, options) {
  let response, text;
  try {
    response = await fetch(path, options);
    text = await response.text();
  } catch {
    throw new Refusal(0, "the server cannot be reached");
  }
  if (response.status === 204) return null;
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const data = isJson ? parse(text) : null;
  if (response.ok && isJson) return data;
  const unexpected = `the server gave an unexpected answer (${response.status})`;
  throw new Refusal(response.status, data?.error?.message ?? unexpected);
}
