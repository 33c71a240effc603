// Light or dark: the system's choice, unless the reader has asked for the other.

import { byId } from "./dom.js";

const KEY = "turnfold-theme";
const root = document.documentElement;

/** "light", "dark", or "" for the system's. */
export const chosenTheme = () => root.style.colorScheme;

byId("theme").onclick = () => {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  root.style.colorScheme = chosenTheme() === other ? "" : other;
  localStorage.setItem(KEY, chosenTheme());
  document.dispatchEvent(new Event("themechange"));
};

root.style.colorScheme = localStorage.getItem(KEY) ?? "";
