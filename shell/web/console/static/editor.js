// A field for each argument of a call, by the type of its value.

import { element } from "./dom.js";
import { format, parse, spelt } from "./values.js";

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i;

/** `read()` gives the arguments, or throws an error whose `field` is at fault. */
export function editor(values) {
  const fields = Object.entries(values).map(([name, value]) => field(name, value));
  return {
    node: element("div.editor", {}, fields.map((it) => it.label)),
    read: () => Object.fromEntries(fields.map((it) => [it.name, it.read()])),
  };
}

function field(name, value) {
  const [box, parsed, expected] = control(value);
  const typed = () => (box.type === "checkbox" ? box.checked : box.value);
  const untouched = typed();
  function read() {
    if (typed() === untouched) return value; // a text box would change its line ends
    try {
      return parsed(typed());
    } catch {
      throw Object.assign(new Error(`Write ${spelt(name)} as ${expected}.`), { field: box });
    }
  }
  box.ariaLabel = spelt(name);
  return { name, read, label: element("label", {}, element("span", {}, spelt(name)), box) };
}

function control(value) {
  const lines = (text) => {
    const rows = Math.min(text.split("\n").length + Math.floor(text.length / 60), 12);
    return element("textarea", { value: text, rows, spellcheck: false, dir: "auto" });
  };
  if (typeof value === "string") return [lines(value), String];
  if (typeof value === "boolean") {
    return [element("input", { type: "checkbox", checked: value }), Boolean];
  }
  if (NUMBER.test(format(value))) {
    // "12,50" is not guessed at, since "1,250" could be either of two amounts.
    const box = element("input", { value: format(value), spellcheck: false });
    return [box, number, "a number with no comma or space, such as 1250 or 12.50"];
  }
  return [lines(format(value, 2)), parse, 'JSON, such as "text", 12 or [1, 2]'];
}

function number(text) {
  if (!NUMBER.test(text.trim()) || !Number.isFinite(Number(text))) throw new RangeError(text);
  return parse(text);
}
