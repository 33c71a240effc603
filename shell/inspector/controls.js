// Moving through the log: keys, clicks, the address, and newer data from a host.

/** The reader's own choice, which the address follows. */
function go(seq) {
  select(seq);
  updateAddress();
}

function select(seq) {
  const last = log.steps.length;
  Object.assign(view, { seq: Math.min(Math.max(seq, 1), last), entries: ENTRIES, whole: false });
  const time = new Date(step().at).toJSON()?.replace("T", " ").replace("Z", " UTC");
  byId("clock").textContent = time ?? "";
  drawPosition();
  revealEvent();
  drawTranscript();
  drawState();
  drawDetail();
  drawWaterfall();
  markSelection();
}

function drawPosition() {
  const last = log.steps.length;
  byId("slider").value = view.seq;
  byId("slider").style.setProperty("--done", `${(100 * (view.seq - 1)) / (last - 1 || 1)}%`);
  byId("position").textContent = `${view.seq} / ${last}`;
}

/** All that depends on the log, and not on the selection. */
function drawFrame() {
  const digits = `${log.steps.length}`.length;
  document.title = `${log.title} · turnfold`;
  byId("title").textContent = log.title;
  byId("totals").replaceChildren(
    ...log.totals.map(([value, name]) => make("span", "", make("b", "", value), name)));
  byId("slider").max = log.steps.length;
  byId("position").style.minWidth = `${2 * digits + 3}ch`;
  document.body.style.setProperty("--digits", digits);
  drawCharts();
}

// Browsers refuse a page that rewrites its address very often, so a long burst waits for its end.
const address = { changes: 0, timer: 0 };
const linked = () => parseInt(location.hash.slice(1), 10) || log.steps.length;

function updateAddress() {
  const write = () => {
    // A frame may have no address of its own, and its host keeps the one that people see.
    if (location.protocol !== "about:") history.replaceState(null, "", `#${view.seq}`);
    if (parent !== window) parent.postMessage({ seq: view.seq }, "/");
  };
  if (address.changes++ < 30) write();
  clearTimeout(address.timer);
  address.timer = setTimeout(() => {
    if (address.changes > 30) write();
    address.changes = 0;
  }, 300);
}

function showTab(tab) {
  Object.assign(view, { tab, whole: false });
  drawDetail();
  return byId("tabs").querySelector(`[data-tab=${tab}]`);
}

/** On a phone the panes lie below each other, and the linked entry may be off the screen. */
function followLink() {
  select(linked());
  const entry = location.hash && selectedEntry();
  const hidden = entry ? byId("transcript").getBoundingClientRect().bottom - innerHeight : 0;
  if (hidden > 0) scrollBy(0, hidden + 8);
  if (entry && entry.getBoundingClientRect().top < 48) scrollBy(0, entry.getBoundingClientRect().top - 48);
}

const KEYS = {
  ArrowLeft: () => view.seq - 1,
  ArrowRight: () => view.seq + 1,
  "[": () => log.calls.findLast((seq) => seq < view.seq) ?? view.seq,
  "]": () => log.calls.find((seq) => seq > view.seq) ?? view.seq,
  n: () => nextMatch(false),
  N: () => nextMatch(true),
};
// In a pane of text, these scroll it instead.
const SCROLLING_KEYS = {
  ArrowUp: () => view.seq - 1,
  ArrowDown: () => view.seq + 1,
  PageUp: () => view.seq - 25,
  PageDown: () => view.seq + 25,
  Home: () => 1,
  End: () => log.steps.length,
};

document.onkeydown = (event) => {
  const { key, target } = event;
  // Some keyboards need Alt for a bracket.
  const isShortcut = event.metaKey || ((event.altKey || event.ctrlKey) && !"[]".includes(key));
  if (isShortcut || target === byId("search")) return;
  const keys = target.closest(".reading") ? KEYS : { ...KEYS, ...SCROLLING_KEYS };
  if (key === "/") byId("search").select();
  else if (key === "c") showTab("changes").focus();
  else if (Object.hasOwn(keys, key)) go(keys[key]());
  else return;
  event.preventDefault();
};
document.onclick = ({ target }) => {
  const { seq, tab, metric } = target.closest("[data-seq], [data-tab], [data-metric]")?.dataset ?? {};
  if (seq) go(Number(seq));
  if (tab) showTab(tab);
  if (metric) {
    view.metric = metric;
    drawCharts();
  }
};
byId("search").oninput = () => {
  search();
  go(view.found?.[0]?.seq ?? view.seq);
};
byId("search").onkeydown = ({ key, shiftKey, target }) => {
  if (key === "Enter") go(nextMatch(shiftKey));
  if (key === "Escape") {
    target.value = "";
    target.oninput();
    target.blur();
  }
};
byId("whole").onclick = () => {
  view.whole = true;
  drawDetail();
};
byId("theme").onclick = switchTheme;
byId("back").onclick = () => go(view.seq - 1);
byId("forward").onclick = () => go(view.seq + 1);
byId("slider").oninput = ({ target }) => go(Number(target.value));
byId("events").onscroll = window.onresize = drawEvents;
window.onhashchange = followLink;

/** Only a reader who is at the very end, and has scrolled nowhere else, is carried along. */
function takeNewer(newer) {
  const box = byId("transcript"), ranking = byId("ranking").scrollTop, events = byId("events");
  const isAtEnd = (it) => it.scrollHeight - it.scrollTop - it.clientHeight < 2 * ROW_PIXELS;
  const isFollowing = view.seq === log.steps.length && isAtEnd(box) && isAtEnd(events)
    && !view.found && !document.activeElement.closest(".reading");
  const hasGrown = newer.steps.length > log.steps.length;
  log = newer;
  search();
  drawFrame();
  byId("ranking").scrollTop = ranking;
  if ((isFollowing && hasGrown) || view.seq > log.steps.length) return select(log.steps.length);
  drawPosition();
  drawEvents();
  drawWaterfall();
}

window.onmessage = ({ source, origin, data }) => {
  if (source !== parent || origin !== window.origin) return;
  if (data?.log) takeNewer(data.log);
  if (["light", "dark", ""].includes(data?.theme)) {
    document.documentElement.style.colorScheme = data.theme;
  }
};

history.scrollRestoration = "manual";
drawFrame();
followLink();
