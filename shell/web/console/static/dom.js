// Making and updating elements. Text only ever becomes a text node, so markup in it stays text.

export const byId = (id) => document.getElementById(id);

export const isTouch = () => matchMedia("(pointer: coarse)").matches;

/** Tell `main.js` of something: that what it shows has "changed", say, or its lists are "stale". */
export const announce = (name, detail) => document.dispatchEvent(new CustomEvent(name, { detail }));

/** `element("a.button", { href }, "Open")`. Children that are empty or false are left out. */
export function element(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

export function button(label, act, look = "") {
  // The second half of a double click would land on whatever has taken this button's place.
  const onclick = (event) => event.detail < 2 && act();
  return element(`button.button${look}`, { type: "button", onclick }, label);
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  use.setAttribute("href", `#icon-${name}`);
  svg.dataset.icon = name;
  svg.append(use);
  return svg;
}

/** Show `text` in the node, or hide the node if there is none. */
export function say(node, text) {
  if (node.textContent !== (text || "")) node.textContent = text || "";
  node.hidden = !text;
}

const isSame = (one, other) => one === other || JSON.stringify(one) === JSON.stringify(other);

const drawn = new WeakMap(); // for each parent: key -> { node, value }

/**
 * Give `parent` one child for each of `values`. The child of an unchanged value is left alone, and
 * so keeps its focus, its selection and whatever has been typed into it.
 */
export function syncChildren(parent, values, keyOf, draw) {
  const before = drawn.get(parent) ?? new Map();
  const after = new Map();
  for (const value of values) {
    const known = before.get(keyOf(value));
    const node = known && isSame(known.value, value) ? known.node : draw(value, known?.node);
    after.set(keyOf(value), { node, value });
  }
  for (const [key, { node }] of before) if (after.get(key)?.node !== node) node.remove();
  let next = parent.firstChild;
  for (const { node } of after.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  drawn.set(parent, after);
}
