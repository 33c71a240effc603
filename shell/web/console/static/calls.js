// A tool call: one line that opens to show its arguments and result.

import { element, icon } from "./dom.js";
import { format, reveal } from "./json.js";
import { dateAndTime } from "./labels.js";

const SUMMARY_CHARS = 200;
const LOOKS = {
  running: ["spinner", "Running"],
  waiting: ["clock", "Waiting"],
  done: ["check", "Done"],
  failed: ["alert", "Failed"],
  denied: ["cross", "Denied"],
  not_run: ["cross", "Not run"],
};
const UNKNOWN = ["alert", "Outcome unknown"];

/** An `old` view is updated in place, so that it stays open and keeps the focus. */
export function callView(call, old) {
  const [symbol, label] = LOOKS[call.status] ?? UNKNOWN;
  const brief = entries(call.arguments).map(([name, value]) => `${name}: ${format(value)}`);
  const verdict = call.by && `${call.status === "denied" ? "Denied" : "Approved"} by ${call.by}`;
  const due = call.due_at && `Due ${dateAndTime(call.due_at)}`;
  const notes = [verdict, call.reason, due].filter(Boolean);
  const view = old?.matches("details") ? old : element("details", {}, element("summary"));
  const [summary, ...outdated] = view.children;
  view.className = `call ${call.status}`;
  summary.replaceChildren(
    icon(symbol),
    callName(call),
    element("span.brief", {}, reveal(brief.join(", ")).slice(0, SUMMARY_CHARS)),
    element("span.outcome", {}, label),
  );
  for (const part of outdated) part.remove();
  view.append(argumentsView(call.arguments));
  if (call.result) view.append(element("pre.result", { dir: "auto" }, call.result));
  if (notes.length) view.append(element("p.note", {}, notes.join(" · ")));
  return view;
}

export function callName({ name, subagent }) {
  return element("b.name", {}, reveal(subagent ? `${subagent} › ${name}` : name));
}

/** Nothing is cut or folded away, since this is what an approver decides on. */
export function argumentsView(values) {
  const rows = entries(values).flatMap(([name, value]) => [
    element("dt", {}, reveal(name)),
    element("dd", {}, isLines(value) ? reveal(value) : format(value, 2)),
  ]);
  return rows.length ? element("dl.arguments", {}, rows) : element("p.note", {}, "No arguments");
}

const entries = (values) => Object.entries(values ?? {});

// Code and prose read better as they are than as a JSON string.
const isLines = (value) => typeof value === "string" && value.trim().includes("\n");
