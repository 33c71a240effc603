// The list of events, and the search that narrows it.

const rowCount = () => (view.found ?? log.steps).length;

function drawEvents() {
  const box = byId("events");
  byId("rows").style.height = `${rowCount() * ROW_PIXELS}px`;
  const first = Math.max(0, Math.floor(box.scrollTop / ROW_PIXELS) - 5);
  const length = Math.min(Math.ceil(box.clientHeight / ROW_PIXELS) + 12, rowCount() - first);
  byId("rows").replaceChildren(...Array.from({ length }, (_, offset) => drawRow(first + offset)));
  byId("nothing").hidden = rowCount() > 0;
  byId("found").textContent = view.found ? `${count(rowCount())} found` : "";
}

function drawRow(place) {
  const { seq = place + 1, excerpt } = view.found?.[place] ?? {};
  const { type, tone, gist, depth = 0 } = log.steps[seq - 1];
  const row = make("div", `row ${tone} ${tense(seq)}`, make("small", "", seq),
    ...Array.from({ length: depth }, () => make("i", "")),
    make("code", "", type), quote("span", "", excerpt ?? stored(gist)));
  row.title = stored(gist);
  row.style.top = `${place * ROW_PIXELS}px`;
  return leadingTo(seq, row);
}

function revealEvent() {
  const box = byId("events"), margin = 3 * ROW_PIXELS;
  const place = view.found?.findIndex(({ seq }) => seq === view.seq) ?? view.seq - 1;
  byId("rows").style.height = `${rowCount() * ROW_PIXELS}px`;
  if (place >= 0) {
    const top = place * ROW_PIXELS, lowest = top + ROW_PIXELS + margin - box.clientHeight;
    box.scrollTop = Math.min(Math.max(box.scrollTop, lowest), top - margin);
  }
  drawEvents();
}

/** Every event whose entries, gist or type hold the words, the earliest first. */
function search() {
  const words = byId("search").value.trim();
  const literal = words.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\s+/g, "\\s+");
  view.pattern = words ? new RegExp(literal, "giu") : null;
  view.found = null;
  if (!words) return;
  const excerpts = new Map();
  const look = (seq, text) => {
    const at = excerpts.has(seq) ? -1 : text.search(view.pattern);
    if (at >= 0) excerpts.set(seq, at > 12 ? `…${text.substr(at - 8, 120)}` : text.slice(0, 120));
  };
  for (const { seq, text, about = "", label } of log.entries) {
    for (const each of [stored(text), about, label]) look(seq, each);
  }
  log.steps.forEach(({ gist, type }, index) => {
    for (const each of [stored(gist), type]) look(index + 1, each);
  });
  view.found = [...excerpts].sort(([a], [b]) => a - b).map(([seq, excerpt]) => ({ seq, excerpt }));
}

/** The next match after the selection, or the one before; round the end. */
function nextMatch(isBackward) {
  const seqs = view.found?.map(({ seq }) => seq) ?? [];
  const match = isBackward
    ? seqs.findLast((seq) => seq < view.seq) ?? seqs.at(-1)
    : seqs.find((seq) => seq > view.seq) ?? seqs[0];
  return match ?? view.seq;
}
