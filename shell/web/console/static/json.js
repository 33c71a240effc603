// JSON that an approver can trust: what is shown is exactly what the tool will get.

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
export function reveal(text) {
  const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(HIDDEN, (found) => found.split("").map(escaped).join(""));
}

export function format(value, indent = 0) {
  return reveal(JSON.stringify(value, null, indent));
}
