// A call that awaits approval, as a card to approve, edit or deny. The chat and the inbox share it.

import { conversationPath, post } from "./api.js";
import { argumentsView, callName } from "./calls.js";
import { element, icon, say } from "./dom.js";
import { format, parse } from "./json.js";
import { dateAndTime } from "./labels.js";

/** `call` is as `GET /approvals` gives it. The card says when the lists are `stale`. */
export function approvalCard(call) {
  const body = element("div");
  const problem = element("p.problem", { role: "alert", hidden: true });
  const actions = element("div.actions");
  const fields = element("fieldset", {}, body, problem, actions);
  const card = element("article.approval", { tabIndex: -1 }, heading(call), fields);

  function show(content, buttons) {
    body.replaceChildren(...content);
    actions.replaceChildren(...buttons.filter(Boolean));
    say(problem, "");
  }

  function choose() {
    const approve = button("Approve", () => decide("approve", () => ({})), ".primary");
    const choices = [approve, call.may_edit && button("Edit", edit), button("Deny", deny)];
    const waiting = element("span.note", {}, "A reviewer has to decide this.");
    show([argumentsView(call.arguments)], call.may_decide ? choices : [waiting]);
  }

  function edit() {
    const value = format(call.arguments, 2);
    const rows = Math.min(value.split("\n").length + 1, 20);
    const box = element("textarea", { value, rows, spellcheck: false, ariaLabel: "Arguments" });
    const approve = () => decide("approve", () => ({ arguments: argumentsIn(box.value) }));
    show([box], [button("Approve as edited", approve, ".primary"), button("Back", back)]);
    box.focus();
  }

  function deny() {
    const placeholder = "Tell the agent why (optional)";
    const box = element("input", { placeholder, ariaLabel: "Reason", dir: "auto" });
    const confirm = () => decide("deny", () => ({ reason: box.value }));
    box.onkeydown = (event) => {
      if (event.key === "Enter" && !event.isComposing) confirm();
    };
    const buttons = [button("Deny call", confirm, ".danger"), button("Back", back)];
    show([argumentsView(call.arguments), box], buttons);
    box.focus();
  }

  function back() {
    choose();
    card.focus();
  }

  async function decide(verdict, details) {
    const calls = `${conversationPath(call.conversation_id)}/calls`;
    // The card is about to go, and the keyboard's place must not go with it.
    card.closest(".scroller").focus({ preventScroll: true });
    fields.disabled = true;
    try {
      await post(`${calls}/${encodeURIComponent(call.call_id)}/${verdict}`, details());
      document.dispatchEvent(new Event("stale"));
    } catch (error) {
      fields.disabled = false;
      say(problem, error.message);
      (body.querySelector("textarea, input") ?? card).focus();
    }
  }

  choose();
  return card;
}

function heading(call) {
  const due = call.due_at && element("span.note", {}, `Expires ${dateAndTime(call.due_at)}`);
  const label = element("span.outcome", {}, "Needs approval");
  return element("div.heading", {}, icon("clock"), callName(call), due, label);
}

function button(label, act, look = "") {
  // The second half of a double click would land on whatever has taken this button's place.
  const onclick = (event) => event.detail < 2 && act();
  return element(`button.button${look}`, { onclick }, label);
}

function argumentsIn(text) {
  const values = parse(text);
  // The server takes null to mean "unedited", which is not what the approver would have seen.
  if (!text.trim().startsWith("{")) throw new Error("The arguments must be a JSON object");
  return values;
}
