// Getting about: the keyboard's shortcuts, the menu of a narrow screen, and light or dark.

import { announce, byId } from "./dom.js";

const press = (node) => node?.checkVisibility() && node.click();

const SHORTCUTS = new Map([
  ["m", () => byId("message").focus()],
  ["/", search],
  ["n", () => (location.hash = "#/")],
  ["a", () => (location.hash = "#/approvals")],
  ["i", () => press(byId("tabs").querySelector("a:not([aria-current])"))],
  ["j", () => moveInList(1)],
  ["k", () => moveInList(-1)],
  ["?", () => byId("keys").togglePopover()],
]);

function search() {
  if (!byId("search").checkVisibility()) showMenu(true);
  byId("search").focus();
}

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

const THEME_KEY = "turnfold-theme";
const root = document.documentElement;

/** "light", "dark", or "" for the system's. */
export const chosenTheme = () => root.style.colorScheme;

byId("theme").onclick = () => {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  root.style.colorScheme = chosenTheme() === other ? "" : other;
  localStorage.setItem(THEME_KEY, chosenTheme());
  announce("themechange");
};

root.style.colorScheme = localStorage.getItem(THEME_KEY) ?? "";
