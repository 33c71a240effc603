// Shows what `facts.py` worked out. No rule of the loop is here: it only slices, joins and draws.
// Text from the log reaches the page as text nodes, never as markup.
"use strict";

const byId = (id) => document.getElementById(id);
let log = JSON.parse(byId("data").textContent);

// However long the log, only this much is ever in the document.
const ROW_PIXELS = 26, ENTRIES = 60, SPANS = 7, BARS = 40, CHARACTERS = 12000;

const view = { seq: 0, tab: "request", entries: ENTRIES, whole: false, drawn: null };
const step = () => log.steps[view.seq - 1];
const count = (number) => number.toLocaleString("en");
const duration = (ms) => (ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(ms < 1e4 ? 2 : 1)} s`);
const tense = (seq) => (seq === view.seq ? "now" : seq > view.seq ? "future" : "");

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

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

/** Up to `size` of the items, round the last one that has begun. */
function nearby(items, size, began) {
  const current = items.findLastIndex((item) => began(item) <= view.seq);
  const start = Math.max(0, Math.min(current - (size >> 1), items.length - size));
  return items.slice(start, start + size);
}

function drawEvents() {
  const box = byId("events"), first = Math.max(0, Math.floor(box.scrollTop / ROW_PIXELS) - 5);
  const shown = log.steps.slice(first, first + box.clientHeight / ROW_PIXELS + 12);
  byId("rows").replaceChildren(...shown.map(({ type, tone, gist }, offset) => {
    const seq = first + offset + 1;
    const row = make("div", `row ${tone} ${tense(seq)}`,
      make("small", "", seq), make("code", "", type), make("span", "", gist));
    row.style.top = `${(seq - 1) * ROW_PIXELS}px`;
    return leadingTo(seq, row);
  }));
}

function revealEvent() {
  const box = byId("events"), top = (view.seq - 1) * ROW_PIXELS, margin = 3 * ROW_PIXELS;
  const lowest = top + ROW_PIXELS + margin - box.clientHeight;
  box.scrollTop = Math.min(Math.max(box.scrollTop, lowest), top - margin);
  drawEvents();
}

function drawEntry({ seq, tone, style, label, text, pictures }) {
  const heading = leadingTo(seq, make("button", "", label, make("small", "", `#${seq}`)));
  const images = pictures.map((src) => Object.assign(new Image(), { src, alt: "" }));
  const body = make(style === "data" ? "pre" : "p", "", text);
  return make("div", `entry ${tone} ${style} ${tense(seq)}`, heading, body, ...images);
}

function drawTranscript() {
  const box = byId("transcript"), stop = step().entries;
  const start = Math.max(0, stop - view.entries);
  box.replaceChildren(...log.entries.slice(start, stop).map(drawEntry));
  if (start === stop) box.append(make("p", "empty", "Nothing has been said yet."));
  if (start) {
    const more = make("button", "more", `${count(start)} earlier entries: show more`);
    more.onclick = () => {
      const below = box.scrollHeight - box.scrollTop;
      view.entries *= 3;
      drawTranscript();
      box.scrollTop = box.scrollHeight - below;
    };
    box.prepend(more);
  }
  box.scrollTop = box.scrollHeight;
}

function drawState() {
  const { decision: [command, meaning, tone], facts } = step();
  byId("decision").className = tone;
  byId("command").textContent = command;
  byId("meaning").textContent = byId("meaning").title = meaning;
  byId("facts").replaceChildren(...facts.map((value, index) =>
    make("div", "", make("dt", "", log.fact_names[index]),
      Object.assign(make("dd", "", value), { title: value }))));
}

const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*":?|\{\}|\[\]|[{}[\],]|[^"{}[\],]+/g;

/** Lay JSON out token by token. Parsing it would round long numbers and reorder keys. */
function indented(json) {
  const tokens = [];
  let depth = 0;
  const newline = () => "\n" + "  ".repeat(depth);
  for (const [token] of json.matchAll(JSON_TOKEN)) {
    if (token === "{" || token === "[") tokens.push([token + (depth++, newline())]);
    else if (token === "}" || token === "]") tokens.push([(depth--, newline()) + token]);
    else if (token === ",") tokens.push([token + newline()]);
    else if (token.endsWith(":")) tokens.push([token + " ", "model"]);
    else tokens.push([token, token[0] === '"' ? "" : "wait"]);
  }
  return tokens;
}

function detail() {
  const { line, values, request } = step();
  if (view.tab === "event") return { line, caption: "This event's line in the log" };
  if (view.tab === "values") return { version: values, caption: "State values and metadata" };
  return log.requests[request] ?? { line: "", caption: "No request has been made yet" };
}

function drawDetail() {
  const { line, version, caption } = detail();
  const wanted = [view.tab, view.whole, line, version].join();
  byId("caption").textContent = caption;
  if (wanted === view.drawn) return;  // so the reader's place is kept
  view.drawn = wanted;
  const text = line ?? textOf(version);
  const tokens = view.tab === "exact" ? [[text]] : indented(text);
  let start = tokens.length, room = view.whole ? Infinity : CHARACTERS;
  while (start && room > 0) room -= tokens[--start][0].length;
  const shown = document.createDocumentFragment();
  tokens.slice(start).forEach(([token, tone], index) => {
    const kept = index || room >= 0 ? token : token.slice(-room);
    shown.append(tone ? make("span", tone, kept) : kept);
  });
  byId("text").replaceChildren(shown);
  byId("whole").hidden = !start && room >= 0;
  byId("whole").textContent = "This is the end: show all of it";
  const isRequest = view.tab === "request" || view.tab === "exact";  // whose news is at its end
  byId("detail").scrollTop = isRequest && !view.whole ? byId("detail").scrollHeight : 0;
  for (const tab of byId("tabs").children) tab.ariaPressed = tab.dataset.tab === view.tab;
}

function drawWaterfall() {
  const spans = nearby(log.spans, SPANS, (span) => span.began);
  const left = Math.min(...spans.map((span) => span.start));
  const width = Math.max(...spans.map((span) => span.start + span.ms)) - left || 1;
  byId("waterfall").replaceChildren(...spans.map(({ label, tone, began, seq, start, ms }) => {
    const bar = make("i", "");
    bar.style.left = `${(100 * (start - left)) / width}%`;
    bar.style.width = `${(100 * ms) / width}%`;
    const when = tense(Math.max(began, Math.min(view.seq, seq)));
    return leadingTo(seq, make("div", `span ${tone} ${when}`,
      make("span", "", label), make("div", "", bar), make("small", "", duration(ms))));
  }));
  if (!spans.length) byId("waterfall").append(make("p", "empty", "No model or tool was called."));
}

function drawTokens() {
  const bars = nearby(log.tokens, BARS, (bar) => bar.seq);
  const tallest = Math.max(0, ...bars.map((bar) => bar.input + bar.output));
  const latest = bars.findLast((bar) => bar.seq <= view.seq);
  const words = (bar) => `${count(bar.input)} in, ${count(bar.output)} out`;
  byId("usage").textContent = latest ? words(latest) : "";
  byId("tokens").style.setProperty("--gap", `${30 / bars.length}%`);
  byId("tokens").replaceChildren(...bars.map((bar) => {
    const column = make("div", `bar ${bar === latest ? "now" : tense(bar.seq)}`);
    const layers = { cached: bar.cached, model: bar.input - bar.cached, tool: bar.output };
    for (const [tone, tokens] of Object.entries(layers).filter(([, tokens]) => tokens > 0)) {
      column.appendChild(make("i", tone)).style.height = `${(100 * tokens) / tallest}%`;
    }
    if (bars.length <= 10 || bar === latest) column.append(make("small", "", `#${bar.seq}`));
    column.title = `Event ${bar.seq}: ${words(bar)}, ${count(bar.cached)} cached`;
    return leadingTo(bar.seq, column);
  }));
  byId("tokens").append(
    tallest ? make("small", "", count(tallest)) : make("p", "empty", "No tokens were counted."));
}

function go(seq) {
  const last = log.steps.length;
  Object.assign(view, { seq: Math.min(Math.max(seq, 1), last), entries: ENTRIES, whole: false });
  byId("slider").value = view.seq;
  byId("slider").style.setProperty("--done", `${(100 * (view.seq - 1)) / (last - 1 || 1)}%`);
  byId("position").textContent = `${view.seq} / ${last}`;
  const time = new Date(step().at).toJSON()?.replace("T", " ").replace("Z", " UTC");
  byId("clock").textContent = time ?? "";
  revealEvent();
  drawTranscript();
  drawState();
  drawDetail();
  drawWaterfall();
  drawTokens();
}

const KEYS = {
  ArrowLeft: () => view.seq - 1,
  ArrowUp: () => view.seq - 1,
  ArrowRight: () => view.seq + 1,
  ArrowDown: () => view.seq + 1,
  PageUp: () => view.seq - 25,
  PageDown: () => view.seq + 25,
  Home: () => 1,
  End: () => log.steps.length,
  "[": () => log.calls.findLast((seq) => seq < view.seq) ?? view.seq,
  "]": () => log.calls.find((seq) => seq > view.seq) ?? view.seq,
};

const linked = () => parseInt(location.hash.slice(1), 10) || log.steps.length;

document.onkeydown = (event) => {
  const isShortcut = (event.altKey || event.metaKey || event.ctrlKey) && event.key.length > 1;
  if (!Object.hasOwn(KEYS, event.key) || isShortcut || event.metaKey) return;
  event.preventDefault();
  go(KEYS[event.key]());
};
document.onclick = ({ target }) => {
  const { seq, tab } = target.closest("[data-seq], [data-tab]")?.dataset ?? {};
  if (seq) go(Number(seq));
  if (tab) {
    Object.assign(view, { tab, whole: false });
    drawDetail();
  }
};
byId("whole").onclick = () => {
  view.whole = true;
  drawDetail();
};
byId("theme").onclick = () => {
  const style = document.documentElement.style;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || preferred) === "dark" ? "light" : "dark";
};
byId("back").onclick = () => go(view.seq - 1);
byId("forward").onclick = () => go(view.seq + 1);
byId("slider").oninput = ({ target }) => go(Number(target.value));
byId("events").onscroll = window.onresize = drawEvents;
window.onhashchange = () => go(linked());

window.onmessage = ({ source, origin, data }) => {
  if (source !== parent || origin !== location.origin || !data?.log) return;
  const isFollowing = view.seq === log.steps.length;
  log = data.log;
  drawFrame();
  if (isFollowing) go(log.steps.length);
  else drawEvents();
};

function drawFrame() {
  document.title = `${log.title} · turnfold`;
  byId("title").textContent = log.title;
  byId("totals").replaceChildren(
    ...log.totals.map(([value, name]) => make("span", "", make("b", "", value), name)));
  byId("slider").max = log.steps.length;
  byId("position").style.minWidth = `${2 * `${log.steps.length}`.length + 3}ch`;
  byId("rows").style.height = `${log.steps.length * ROW_PIXELS}px`;
  byId("rows").style.setProperty("--digits", `${log.steps.length}`.length);
}

drawFrame();
go(linked());
