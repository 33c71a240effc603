// A call that needs approval, as a card to approve, edit or deny. The chat and the inbox share it.
//
// What the reviewer saw is what is approved. So a card is changed in place and never replaced, it
// keeps its size once it is decided, and it stays still under a pointer or a focus.

import { caller, callPath, post } from "./api.js";
import { argumentsView, callName, outcomeOf, resultView, verdictOf } from "./calls.js";
import { announce, button, element, icon, isTouch, say, syncChildren } from "./dom.js";
import { editor } from "./editor.js";
import { dateAndTime } from "./labels.js";
import { attachmentsView, messageView } from "./messages.js";

const LATEST_WORDS = 20; // messages
const READING_MS = 1000; // after a change, before the card can be approved

const cards = new WeakMap();
const idOf = (item) => item.id;

/** All that a card shows, from a `Conversation`. */
export function caseOf(call, conversation) {
  const said = conversation.messages().filter(({ role }) => role === "user");
  const words = said.filter((it, at) => it.attachments.length || at >= said.length - LATEST_WORDS);
  return { id: conversation.id, may: conversation.may, call, words };
}

export function approvalCard(shown, old) {
  const card = cards.get(old) ?? new Card();
  cards.set(card.node, card);
  card.update(shown);
  return card.node;
}

/** Make a change to the page, and put the card that is in use back where it was. */
export function steadily(change) {
  const card = cardInUse();
  const top = () => card.querySelector(".actions").getBoundingClientRect().top;
  const before = card && top();
  change(Boolean(card));
  if (!card?.checkVisibility()) return;
  const [scroller, { style }] = [card.closest(".scroller"), card.closest(".column")];
  scroller.scrollTop += top() - before;
  const left = top() - before; // for which there was no room to scroll
  const margin = parseFloat(style.marginTop) || 0;
  if (left <= -1) style.marginTop = `${margin - left}px`;
  if (left >= 1) {
    style.minHeight = `${scroller.scrollTop + scroller.clientHeight + left - margin}px`;
    scroller.scrollTop += left;
  }
}

/** A finger gives no notice of where it will land, so there any open card in view is in use. */
export function cardInUse() {
  const find = (selector) => [...document.querySelectorAll(`section:not([hidden]) ${selector}`)];
  const open = find(".approval.open");
  const isInView = (card) => {
    const { top, bottom } = card.querySelector(".actions").getBoundingClientRect();
    const frame = card.closest(".scroller").getBoundingClientRect();
    return top >= frame.top && bottom <= frame.bottom;
  };
  const [card] = isTouch()
    ? [...find(".approval:focus-within"), ...open.filter(isInView)]
    : [...find(".approval:hover"), ...find(".approval:focus-within")];
  // Whoever has just decided the last call wants to see what comes of it.
  return card && (open.length || !cards.get(card).hasDecided) ? card : null;
}

class Card {
  hasDecided = false;

  #shown = null;
  #attempt = null; // "typing" or "sent", once this reviewer has begun to decide
  #changedAt = -Infinity;
  #heading = element("div.heading");
  #arguments = element("div");
  #typing = element("div.typing");
  #problem = element("p.problem", { role: "alert", hidden: true });
  #actions = element("div.actions", { ariaLive: "polite" });
  #words = element("div.words", { tabIndex: 0, role: "group", ariaLabel: "The customer’s words" });
  #files = element("div.sent");
  #beside = element("aside", {}, element("div", {}, this.#files, this.#words));

  node = element(
    "article.approval",
    { tabIndex: -1 },
    this.#heading,
    element("div.decision", {}, this.#arguments, this.#typing, this.#problem, this.#actions),
    this.#beside,
  );

  get #isOpen() {
    return this.#shown.call.status === "awaiting_approval";
  }

  update(shown) {
    const [old, wasOpen] = [this.#shown, this.#shown && this.#isOpen];
    const { call } = (this.#shown = shown);
    if (wasOpen && !this.#isOpen) this.node.style.minHeight = `${this.node.offsetHeight}px`;
    this.node.className = `approval ${this.#isOpen ? "open" : call.status}`;
    this.#drawHeading();
    const warning = call.warning && element("p.problem", {}, icon("alert"), call.warning);
    this.#arguments.replaceChildren(...[warning, argumentsView(call)].filter(Boolean));
    if (!this.#isOpen) return this.#showVerdict();
    this.#drawWords(old?.words);
    if (wasOpen && old.call.call_id === call.call_id) return;
    this.hasDecided = false;
    this.#choose();
    if (!old) return;
    say(this.#problem, "This call has changed, and needs a new decision.");
    this.#holdBack();
  }

  #drawHeading() {
    const { call } = this.#shown;
    const [symbol, label] = outcomeOf(call);
    const due = this.#isOpen && call.due_at && `Expires ${dateAndTime(call.due_at)}`;
    const parts = [icon(symbol), callName(call), due && element("span.note", {}, due)];
    this.#heading.replaceChildren(...parts.filter(Boolean), element("span.outcome", {}, label));
  }

  #drawWords(earlier) {
    const { id, may, call, words } = this.#shown;
    this.#beside.hidden = !may.decide || !words.length;
    const withFiles = words.filter((it) => it.attachments.length).reverse();
    syncChildren(this.#files, withFiles, idOf, (it) => attachmentsView(it.attachments, id));
    syncChildren(this.#words, words.filter((it) => it.text), idOf, (message) => {
      const isLater = Boolean(message.isQueued) || message.at > call.at;
      const view = messageView({ ...message, attachments: [] }, id, isLater && "Since this call");
      view.classList.toggle("later", isLater);
      return view;
    });
    if (earlier?.at(-1)?.id === words.at(-1)?.id) return;
    requestAnimationFrame(() => (this.#words.scrollTop = this.#words.scrollHeight));
    if (earlier) this.#holdBack();
  }

  /** A press that was on its way was meant for the card as it was. */
  #holdBack() {
    const changedAt = (this.#changedAt = performance.now());
    const mark = (value) => {
      const approve = this.#actions.querySelector(".primary");
      if (approve && changedAt === this.#changedAt) approve.ariaDisabled = value;
    };
    mark("true");
    setTimeout(() => mark(null), READING_MS);
  }

  #show(typing, actions) {
    const hadFocus = this.node.matches(":focus-within");
    if (typing) this.#typing.replaceChildren(...typing);
    this.#actions.replaceChildren(...actions.filter(Boolean));
    say(this.#problem, "");
    if (hadFocus && !this.node.matches(":focus-within")) this.node.focus({ preventScroll: true });
  }

  #choose() {
    const { may } = this.#shown;
    this.#attempt = null;
    const choices = [
      button("Approve", () => this.#approve(() => null), ".primary"),
      may.review && button("Edit", () => this.#edit()),
      button("Deny", () => this.#askWhy()),
    ];
    const waiting = element("span.note", {}, "A reviewer has to decide this.");
    this.#show([], may.decide ? choices : [waiting]);
  }

  #edit() {
    const { node, read } = editor(this.#shown.call.arguments);
    this.#type(node, button("Approve as edited", () => this.#approve(read), ".primary"));
  }

  #askWhy() {
    const box = element("input", { placeholder: "Optional", ariaLabel: "Reason", dir: "auto" });
    const deny = () => this.#decide("deny", () => ({ reason: box.value }));
    box.onkeydown = (event) => {
      if (event.key === "Enter" && !event.isComposing) deny();
    };
    const advice = "Tell the agent why. It may pass this on to the customer.";
    const label = element("label", {}, element("span.note", {}, advice), box);
    this.#type(label, button("Deny call", deny, ".danger"));
  }

  #type(fields, confirm) {
    this.#attempt = "typing";
    this.#show([fields], [confirm, button("Back", () => this.#choose())]);
    fields.querySelector("input, textarea")?.focus();
  }

  #approve(edited) {
    if (performance.now() - this.#changedAt < READING_MS) return;
    this.#decide("approve", () => ({ arguments: edited(), seen: this.#shown.words.at(-1)?.id }));
  }

  async #decide(verdict, details) {
    if (!this.#isOpen || this.#actions.ariaBusy) return;
    const { id, call } = this.#shown;
    try {
      const body = details();
      this.#attempt = "sent";
      this.#actions.ariaBusy = "true";
      await post(`${callPath(id, call)}/${verdict}`, body);
      this.hasDecided = true;
      if (this.#isOpen && this.#shown.call.call_id === call.call_id) {
        this.#show(null, [element("span.note", {}, "Your decision is stored.")]);
      }
    } catch (error) {
      if (this.#isOpen) say(this.#problem, error.message);
      error.field?.focus();
    }
    this.#actions.ariaBusy = null;
    announce("stale");
  }

  #showVerdict() {
    const { call, may } = this.#shown;
    // An owner is not told who decided.
    const isOurs = this.#attempt === "sent" && (!may.review || call.by === caller);
    const lost = this.#attempt === "sent" ? "Your decision came too late." : "Yours was not sent.";
    this.#show(isOurs ? [] : null, [
      element("b.verdict", {}, verdictOf(call) || "No longer waiting"),
      this.#attempt && !isOurs && element("span.note", {}, lost),
      call.reason && element("span.note", { dir: "auto" }, call.reason),
      call.result && !call.reason && this.#result(),
    ]);
  }

  #result() {
    const summary = element("summary.note", {}, "Result");
    return element("details", {}, summary, resultView(this.#shown.call, this.#shown.id));
  }
}
