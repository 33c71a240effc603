// Getting about: the keyboard's shortcuts, and the menu of a narrow screen.

import { byId } from "./dom.js";

const press = (node) => node?.checkVisibility() && node.click();

const SHORTCUTS = new Map([
  ["m", () => byId("message").focus()],
  ["n", () => (location.hash = "#/")],
  ["a", () => (location.hash = "#/approvals")],
  ["i", () => press(byId("tabs").querySelector("a:not([aria-current])"))],
  ["j", () => moveInList(1)],
  ["k", () => moveInList(-1)],
  ["?", () => byId("keys").togglePopover()],
]);

function moveInList(step) {
  const links = [...byId("rows").querySelectorAll("a")];
  const link = links[links.findIndex((it) => it.ariaCurrent) + step];
  link?.focus();
  link?.click();
}

function showMenu(isOpen) {
  if (byId("main").inert === isOpen) return;
  byId("main").inert = isOpen;
  byId("menu").ariaExpanded = isOpen;
  document.body.classList.toggle("has-menu", isOpen);
  (isOpen ? byId("sidebar").querySelector("a") : byId("menu")).focus();
}

document.onkeydown = (event) => {
  if (event.key === "Escape") {
    showMenu(false);
    if (event.target === byId("message") && !event.isComposing) byId("scroller").focus();
  }
  // A plain letter would let a slip of the fingers stop the agent.
  if (event.key === "." && (event.ctrlKey || event.metaKey)) press(byId("stop"));
  const isTyping = event.target.matches("input, textarea, select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!SHORTCUTS.has(event.key)) return;
  event.preventDefault();
  SHORTCUTS.get(event.key)();
};

byId("menu").onclick = () => showMenu(true);
byId("scrim").onclick = () => showMenu(false);
byId("sidebar").onclick = (event) => {
  if (event.target.closest("a")) showMenu(false);
};
matchMedia("(max-width: 760px)").onchange = () => showMenu(false);
