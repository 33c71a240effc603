// A tool call: one line that opens to show its arguments and result.

import { callPath, conversationPath, post, randomId } from "./api.js";
import { button, element, icon, say } from "./dom.js";
import { dateAndTime } from "./labels.js";
import { attachmentsView } from "./messages.js";
import { drawFields, format, parse, spelt } from "./values.js";

const SUMMARY_CHARS = 200;
const OUTCOMES = {
  running: ["spinner", "Running"],
  awaiting_approval: ["clock", "Needs approval"],
  waiting: ["clock", "Waiting"],
  done: ["check", "Done"],
  failed: ["alert", "Failed"],
  denied: ["cross", "Denied"],
  not_run: ["cross", "Not run"],
  unknown: ["alert", "Outcome unknown"],
  gone: ["cross", "Gone"],
};

/** Its icon and its words. */
export function outcomeOf({ status, rewound, credited }) {
  const [symbol, label] = credited ? ["check", "Not run again"] : OUTCOMES[status];
  return [symbol, rewound ? `${label}, before a rewind` : label];
}

/** Who decided what. An owner is not told who. */
export function verdictOf({ status, by, proposed }) {
  const who = by ? ` by ${by}` : "";
  if (status === "denied") return `Denied${who}`;
  if (!by && ["not_run", "gone"].includes(status)) return "";
  return `${proposed ? "Edited and approved" : "Approved"}${who}`;
}

/** An `old` view is updated in place, so that it stays open and keeps the focus and any typing. */
export function callView({ id, may, call }, old) {
  const [symbol, label] = outcomeOf(call);
  const due = call.due_at && `Due ${dateAndTime(call.due_at)}`;
  const notes = [call.by && verdictOf(call), call.reason, due].filter(Boolean);
  const isAnswerable = call.status === "waiting" && may.review && !call.client && !call.sleep;
  const view = old ?? element("details", {}, element("summary"), element("div.body"));
  const [summary, body, form] = view.children;
  view.className = `call ${call.status}`;
  view.classList.toggle("rewound", call.rewound);
  summary.replaceChildren(
    icon(symbol),
    callName(call),
    element("span.brief", {}, brief(call)),
    element("span.outcome", {}, label),
  );
  body.replaceChildren(argumentsView(call));
  if (call.result || call.attachments.length) body.append(resultView(call, id));
  if (notes.length) body.append(element("p.note", {}, notes.join(" · ")));
  if (isAnswerable && !form) {
    view.append(answerForm(id, call));
    view.open = true;
  }
  if (form && !isAnswerable) {
    if (form.matches(":focus-within")) summary.focus({ preventScroll: true });
    form.remove();
  }
  return view;
}

export function callName({ name: tool, subagent, signal, sleep }) {
  const name = signal ? "wait for a signal" : sleep ? "sleep" : tool;
  return element("b.name", {}, spelt(subagent ? `${subagent} › ${name}` : name));
}

/** Nothing is cut or folded away, since this is what an approver decides on. */
export function argumentsView({ arguments: values, proposed }) {
  const fields = drawFields(JSON.stringify(values), JSON.stringify(proposed ?? values));
  return fields.childElementCount ? fields : element("p.note", {}, "No arguments");
}

export function resultView({ result, attachments }, id) {
  const text = result && element("pre.result", { dir: "auto" }, result);
  return element("div", {}, text, attachmentsView(attachments, id));
}

function brief({ arguments: values, proposed }) {
  const fields = Object.entries(values).map(([name, value]) => {
    const [was, now] = [proposed?.[name], value].map((it) => it !== undefined && format(it));
    return `${name}: ${was && was !== now ? `${was}, changed to ` : ""}${now}`;
  });
  return spelt(fields.join(", ")).slice(0, SUMMARY_CHARS);
}

/** Where a reviewer gives a workflow its signal, or a deferred call its result. */
function answerForm(id, call) {
  const what = call.signal ? "Value" : "Result";
  const box = element("textarea", { rows: 2, ariaLabel: what, placeholder: what, dir: "auto" });
  const isJson = element("input", { type: "checkbox" });
  const problem = element("p.problem", { role: "alert", hidden: true });
  const key = randomId(); // a second press, after a lost answer, gives no second signal

  async function give(path, body) {
    try {
      await post(path, body(isJson.checked ? parse(box.value) : box.value));
      say(problem, "");
    } catch (error) {
      say(problem, error instanceof SyntaxError ? `That is not JSON. ${error.message}` : error.message);
    }
  }
  const signal = () => {
    const path = `${conversationPath(id)}/signals/${encodeURIComponent(call.signal)}`;
    give(path, (value) => ({ value, key }));
  };
  const resolve = (is_error) => () =>
    give(`${callPath(id, call)}/resolve`, (result) => ({ result, is_error }));
  const buttons = call.signal
    ? [button("Give signal", signal, ".primary")]
    : [button("Give result", resolve(false), ".primary"), button("Give as error", resolve(true))];
  const asJson = element("label.note", {}, isJson, "As JSON");
  return element("div.answer", {}, box, problem, element("div.actions", {}, buttons, asJson));
}
