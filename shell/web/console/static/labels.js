// How statuses and times are put into words.

import { element } from "./dom.js";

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
  return element(`span.status.${status}`, {}, STATUSES[status] ?? status);
}

const UNITS = { day: 86_400_000, hour: 3_600_000, minute: 60_000 };
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });

/** "5 min. ago" */
export function fromNow(time) {
  const ahead = time - Date.now();
  const [unit, size] = Object.entries(UNITS).find(([, size]) => Math.abs(ahead) >= size) ?? [];
  return unit ? relative.format(Math.trunc(ahead / size), unit) : "just now";
}

export function dateAndTime(time) {
  return new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}
