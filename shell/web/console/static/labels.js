// How statuses, waits and times are put into words.

import { element } from "./dom.js";
import { spelt } from "./values.js";

export const STATUSES = {
  working: "Working",
  awaiting_approval: "Needs approval",
  waiting: "Waiting",
  idle: "Idle",
  paused: "Paused",
  failed: "Failed",
  ended: "Ended",
};

export function statusBadge(status) {
  return element(`span.status.${status}`, {}, STATUSES[status] ?? "Timer set");
}

const UNITS = { day: 86_400_000, hour: 3_600_000, minute: 60_000 };
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });

/** "5 min. ago", or "in 5 min." */
export function fromNow(time) {
  const ahead = time - Date.now();
  const [unit, size] = Object.entries(UNITS).find(([, size]) => Math.abs(ahead) >= size) ?? [];
  if (unit) return relative.format(Math.trunc(ahead / size), unit);
  return ahead > 1000 ? "soon" : "just now";
}

export function dateAndTime(time) {
  return new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

/** One of an update's `waits`, as a sentence. */
export function account({ for: awaited, name, due_at }) {
  const call = name ? spelt(name) : "a call";
  const due = due_at && `${dateAndTime(due_at)} (${fromNow(due_at)})`;
  const until = due ? `, until ${due}` : "";
  return {
    resume: "Paused: the agent does nothing until a reviewer resumes it.",
    approval: `Waiting for approval of ${call}${until}.`,
    result: `Waiting for the result of ${call}${until}.`,
    signal: `Waiting for the signal ${call}${until}.`,
    sleep: `Sleeping${until}.`,
    background: `Running ${call} in the background.`,
    timer: `A timer is set for ${due}.`,
    retry: `The model cannot be reached. It is tried again ${due_at > Date.now() ? fromNow(due_at) : "now"}.`,
  }[awaited];
}
