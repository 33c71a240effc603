// The entries of a transcript, as the inspector and an eval's page draw them.
// Text from a log reaches the page as text nodes, never as markup.

const MARKS = 50;
// Prose keeps its joiners, which emoji and many scripts need.
const REORDERING = /[\u202a-\u202e\u2066-\u2069]/g;

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** What the reader is searching for. */
const sought = { pattern: null };

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  for (const child of children) element.append(child);
  return element;
}

/** An element for someone's words, which may run from right to left. */
function quote(tag, className, text) {
  const element = make(tag, className, ...marked(spelt(text, REORDERING)));
  element.dir = "auto";
  return element;
}

/** An element for arguments or a result, in which nothing is hidden or moved. */
function datum(tag, className, text) {
  const element = make(tag, className);
  for (const node of isolated(legible(text), marked)) element.append(node);
  element.dir = "ltr";
  return element;
}

/** A tool may write any letter as an escape. Only the hidden ones are shown so. */
function legible(text) {
  const letter = (escape, code) => (code ? String.fromCharCode(parseInt(code, 16)) : escape);
  const letters = text.replace(/\\\\|\\u(?!00[0-7])([\da-f]{4})/gi, letter);
  return spelt(letters.replaceAll("\r\n", "\n"));
}

/** The text, with what is being searched for marked. */
function marked(text) {
  const parts = [];
  let done = 0;
  for (const { 0: word, index } of sought.pattern ? text.matchAll(sought.pattern) : []) {
    parts.push(text.slice(done, index), make("mark", "", word));
    done = index + word.length;
    if (parts.length >= 2 * MARKS) break;
  }
  return [...parts, text.slice(done)];
}

/** One of `entry_facts`, with its `text` looked up. `heading` is the tag of its first line. */
function drawEntry(entry, { heading: tag = "b", className = "" } = {}) {
  const { seq, tone, style, label, text, about, cost, edit, within = [], pictures = [] } = entry;
  const isShort = !about?.includes(" ");  // only a call's id
  const agent = within.at(-1), isNamed = label.includes(agent);
  const details = [`#${seq}`, isShort && about, !isNamed && agent, cost].filter(Boolean);
  const heading = make(tag, "heading", quote("bdi", "", label), quote("small", "", details.join(" · ")));
  heading.lastChild.dir = "ltr";
  const body = style === "data" ? datum("pre", "", text) : quote("p", "", text);
  if (style !== "note" && /^(?:[^]{400}|(?:.*\n){8})/.test(text)) body.classList.add("long");
  let drawn = make("div", `entry ${tone} ${style} ${className}`, heading, body,
    ...pictures.map((src) => Object.assign(new Image(), { src, alt: "An attached image" })));
  const remarks = edit ? about.replace(/ \{.*\}/s, "") : about;  // an edit has its own fields
  if (!isShort) (style === "note" ? body : heading).after(datum("div", "about", remarks));
  if (edit) drawn.append(drawFields(edit[1], edit[0]));
  for (const _ of within) drawn = make("div", "nested", drawn);
  return drawn;
}

function switchTheme() {
  const style = document.documentElement.style;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || preferred) === "dark" ? "light" : "dark";
}
