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
  const { type, tone, gist, agent, is_about_call: isAboutCall, depth = 0 } = log.steps[seq - 1];
  const row = make("div", `row ${tone} ${tense(seq)}`, make("small", "", seq),
    ...Array.from({ length: depth }, () => make("i", "")),
    depth ? quote("b", "", stored(agent)) : "", make("code", "", type),
    (isAboutCall ? datum : quote)("span", "", excerpt ?? stored(gist)));
  row.title = spelt(stored(gist));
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

/** Every event that holds the words. What was said comes first, and the log's own words last. */
function search() {
  const words = byId("search").value.trim();
  const literal = (form) =>
    words.normalize(form).replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\s+/g, "(?:\\s|\\\\[nrt])+");
  sought.pattern = words ? new RegExp(`${literal("NFC")}|${literal("NFD")}`, "giu") : null;
  view.found = null;
  if (!words) return;
  const excerpts = new Map();
  for (const texts of searched()) {
    for (const [seq, text] of texts) {
      const at = excerpts.has(seq) ? -1 : text.search(sought.pattern);
      if (at >= 0) excerpts.set(seq, at > 12 ? `…${text.substr(at - 8, 120)}` : text.slice(0, 120));
    }
  }
  view.found = [...excerpts].map(([seq, excerpt]) => ({ seq, excerpt }));
}

/** Lists of `[seq, text]`, the one that matters most first. They are made once for each log. */
function searched() {
  if (log.searched) return log.searched;
  const entries = log.entries.toSorted((a, b) => a.seq - b.seq);
  const isSaid = ({ style, tone }) => style === "prose" && tone !== "plain";
  const ofEvents = (read) => log.steps.map((each, index) => [index + 1, read(each)]);
  return (log.searched = [
    entries.filter(isSaid).map(({ seq, text }) => [seq, stored(text)]),
    entries.map(({ seq, text, about = "" }) => [seq, legible(`${stored(text)} ${about}`.trim())]),
    entries.map(({ seq, label }) => [seq, label]),
    ofEvents(({ gist, type }) => `${stored(gist)} ${type}`),
    ofEvents(({ line }) => legible(line)),
  ]);
}

/** The next match in the list, or the one before; round the end. */
function nextMatch(isBackward) {
  const seqs = view.found?.map(({ seq }) => seq) ?? [], place = seqs.indexOf(view.seq);
  return seqs.at(isBackward ? Math.max(place, 0) - 1 : (place + 1) % seqs.length) ?? view.seq;
}
