// JSON that a reviewer can trust: what is shown is exactly what the tool gets.
// The console imports this module. The one-file pages join it with their own, so it imports nothing.

// Characters that are invisible, or that reorder the text around them.
const HIDDEN = /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** A number past 2^53, such as a long id, keeps its digits where the browser allows. */
export function parse(text) {
  return JSON.parse(text, (key, value, context) => {
    const isRounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
    return isRounded && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
  });
}

/** The text, with each hidden character as its JSON escape. */
export function spelt(text, hidden = HIDDEN) {
  const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(hidden, (found) => found.split("").map(escaped).join(""));
}

export function format(value, indent = 0) {
  return spelt(JSON.stringify(value, null, indent));
}

/** Each member of a JSON object as `[name, its value in words]`. Null for any other text. */
export function fieldsOf(json) {
  try {
    const members = parse(json);
    return json.trimStart()[0] === "{"
      ? Object.entries(members).map(([name, value]) => [spelt(name), inWords(value)]) : null;
  } catch {
    return null;
  }
}

/** Text of several lines, such as code or a mail, is shown as those lines. */
function inWords(value) {
  return typeof value === "string" && value.includes("\n") ? spelt(value) : format(value, 2);
}

/** JSON as nodes. Each string is isolated, so that no direction in it moves what lies around it. */
export function isolated(json, draw = (text) => [text]) {
  return json.split(/("[^"\\]*(?:\\.[^"\\]*)*")/).flatMap((piece, index) => {
    if (index % 2 === 0) return draw(piece);
    const element = document.createElement("bdi");
    element.append(...draw(piece));
    return [element];
  });
}

/** A call's arguments, each whole. With those from `before` an edit: "70, changed to 15". */
export function drawFields(json, before = json) {
  const node = (tag, className, ...children) => {
    const element = Object.assign(document.createElement(tag), { className });
    element.append(...children);
    return element;
  };
  const value = (className, text = "nothing") => node("span", className, ...isolated(text));
  const [old, now] = [before, json].map((it) => new Map(fieldsOf(it) ?? [["", spelt(it)]]));
  const list = node("dl", "fields");
  for (const name of new Set([...now.keys(), ...old.keys()])) {
    const shown = old.get(name) === now.get(name) ? [value("", now.get(name))]
      : [value("was", old.get(name)), ", changed to ", value("changed", now.get(name))];
    list.append(node("dt", "", node("bdi", "", name)), node("dd", "", ...shown));
  }
  return list;
}
