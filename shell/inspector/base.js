// Shows what `facts.py` worked out. No rule of the loop is here: it only slices, joins and draws.
// The scripts are joined into one module, in the order that `__init__.py` gives.

let log = JSON.parse(byId("data").textContent);

// However long the log, only this much is ever in the document.
const ROW_PIXELS = 26, ENTRIES = 60, LANES = 6, MESSAGES = 20, SPANS = 7, BARS = 120, RANKED = 20;
const CHARACTERS = 12000;

const view = {
  seq: 0, tab: "request", metric: "time", entries: ENTRIES, whole: false, drawn: null, found: null,
};
const step = () => log.steps[view.seq - 1];
const tense = (seq) => (seq === view.seq ? "now" : seq > view.seq ? "future" : "");

function leadingTo(seq, element) {
  element.dataset.seq = seq;
  return element;
}

/** A stored version: slices of its base, which is stored the same way, joined with new text. */
function textOf(version) {
  const parts = [], wanted = [[version, 0, Infinity]];
  while (wanted.length) {
    const next = wanted.pop();
    if (typeof next === "string") {
      parts.push(next);
      continue;
    }
    const [index, from, to] = next, [base, pieces] = log.versions[index], found = [];
    let at = 0;
    for (const piece of pieces) {
      const isNew = typeof piece === "string", size = isNew ? piece.length : piece[1] - piece[0];
      const start = Math.max(from - at, 0), stop = Math.min(to - at, size);
      if (start < stop) {
        found.push(isNew ? piece.slice(start, stop) : [base, piece[0] + start, piece[0] + stop]);
      }
      at += size;
    }
    while (found.length) wanted.push(found.pop());
  }
  const joined = parts.join(""), bytes = new Uint8Array(joined.length);
  for (let at = 0; at < joined.length; at++) bytes[at] = joined.charCodeAt(at);
  return new TextDecoder().decode(bytes);
}

/** A text that is stored whole, by its index; or as `[version]`. */
const stored = (reference) =>
  (Array.isArray(reference) ? textOf(reference[0]) : log.texts[reference]);
