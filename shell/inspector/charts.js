// Each model call and tool run: ranked, over the whole run, and side by side near the selection.

function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 6e4) return `${(ms / 1000).toFixed(ms < 1e4 ? 2 : 1)} s`;
  return ms < 36e5 ? `${(ms / 6e4).toFixed(1)} min` : `${(ms / 36e5).toFixed(1)} h`;
}

const dollars = (cost) => `$${cost >= 1 ? cost.toFixed(2) : Number(cost.toPrecision(3))}`;
const METRICS = {
  time: { of: (span) => span.ms, words: duration, top: "Slowest" },
  tokens: { of: ({ usage }) => (usage ? usage[0] + usage[2] : 0), words: count, top: "Largest" },
  cost: { of: (span) => span.cost ?? 0, words: dollars, top: "Dearest" },
};
const NOTHING = {
  time: "No model or tool was called.",
  tokens: "No tokens were counted.",
  cost: "No price is known.",
};

const measured = () => log.spans.filter((it) => view.metric === "time" || METRICS[view.metric].of(it));
const spanTense = ({ began, seq }) => tense(Math.max(began, Math.min(view.seq, seq)));
const nameOf = ({ label, about, mark }) => spelt([label, about, mark].filter(Boolean).join(" · "));

function drawName({ label, about = "", mark, depth }) {
  const name = make("span", "", "↳ ".repeat(depth) + spelt(label));
  if (mark) name.append(make("em", "", mark));
  name.dataset.about = spelt(about);
  return name;
}

function drawRanking() {
  const { of, words, top } = METRICS[view.metric];
  const ranked = measured().sort((a, b) => of(b) - of(a)).slice(0, RANKED);
  byId("top").textContent = `${top} steps`;
  byId("ranking").replaceChildren(...ranked.map((span) => {
    const row = make("button", `rank ${span.tone}`,
      make("small", "", `#${span.seq}`), drawName(span), make("b", "", words(of(span))));
    row.style.setProperty("--share", `${(100 * of(span)) / (of(ranked[0]) || 1)}%`);
    row.title = nameOf(span);
    return leadingTo(span.seq, row);
  }));
  if (!ranked.length) byId("ranking").append(make("p", "empty", NOTHING[view.metric]));
}

/** On one scale. Where there are too many steps for a bar each, a bar is the highest of several. */
function drawOverview() {
  const { of, words } = METRICS[view.metric], spans = measured(), box = byId("overview");
  const size = Math.ceil(spans.length / BARS), bins = [];
  for (let at = 0; at < spans.length; at += size) bins.push(spans.slice(at, at + size));
  const highest = (bin) => bin.reduce((a, b) => (of(b) > of(a) ? b : a));
  const tallest = spans.length && of(highest(spans));
  box.replaceChildren(...bins.map((bin) => {
    const span = highest(bin), trouble = bin.find((it) => it.mark || it.tone === "bad");
    const bar = make("div", `bar ${span.tone}`);
    bar.style.setProperty("--height", `${(100 * of(span)) / (tallest || 1)}%`);
    if (view.metric === "tokens") {
      const [input, cached] = span.usage.map((tokens) => `${(100 * tokens) / of(span)}%`);
      bar.classList.add("layered");
      bar.style.setProperty("--cached", cached);
      bar.style.setProperty("--input", input);
    }
    bar.title = `#${span.seq} ${nameOf(span)}: ${words(of(span))}`;
    bar.dataset.began = Math.min(...bin.map((it) => it.began));
    if (trouble) {
      const flag = leadingTo(trouble.seq, make("i", trouble.tone === "bad" ? "bad" : "wait"));
      flag.title = `#${trouble.seq} ${nameOf(trouble)}`;
      bar.append(flag);
    }
    return leadingTo(span.seq, bar);
  }));
  const each = size > 1 ? ` · each bar is the highest of ${size} steps` : "";
  box.append(spans.length
    ? make("small", "", words(tallest) + each) : make("p", "empty", NOTHING[view.metric]));
  byId("layers").hidden = view.metric !== "tokens";
  for (const button of byId("metrics").children) {
    button.ariaPressed = button.dataset.metric === view.metric;
  }
}

function markSelection() {
  const bars = [...byId("overview").querySelectorAll(".bar")];
  const current = bars.find((bar) => Number(bar.dataset.seq) === view.seq)
    ?? bars.findLast((bar) => Number(bar.dataset.began) <= view.seq);
  for (const bar of bars) bar.classList.toggle("now", bar === current);
  for (const row of byId("ranking").children) {
    row.classList.toggle("now", Number(row.dataset.seq) === view.seq);
  }
  const [input, , output] = log.spans.findLast((it) => it.usage && it.seq <= view.seq)?.usage ?? [];
  byId("usage").textContent = input === undefined ? "" : `${count(input)} in, ${count(output)} out`;
}

function drawWaterfall() {
  const ended = log.spans.findIndex((span) => span.seq === view.seq);
  const current = ended >= 0 ? ended : log.spans.findLastIndex((span) => span.began <= view.seq);
  const first = Math.max(0, Math.min(current - (SPANS >> 1), log.spans.length - SPANS));
  const spans = log.spans.slice(first, first + SPANS);
  const left = Math.min(...spans.map((span) => span.start));
  const width = Math.max(...spans.map((span) => span.start + span.ms)) - left;
  byId("scale").textContent = spans.length ? `${duration(width)} across, idle time left out` : "";
  byId("waterfall").replaceChildren(...spans.map((span) => {
    const bar = make("i", span.mark ? "marked" : "");
    bar.style.left = `${(100 * (span.start - left)) / (width || 1)}%`;
    bar.style.width = `${(100 * span.ms) / (width || 1)}%`;
    const row = make("div", `span ${span.tone} ${spanTense(span)}`, drawName(span),
      make("div", "", bar), make("small", "", span.mark === "crash" ? "unknown" : duration(span.ms)));
    row.title = nameOf(span);
    return leadingTo(span.seq, row);
  }));
  if (!spans.length) byId("waterfall").append(make("p", "empty", NOTHING.time));
}

function drawCharts() {
  drawRanking();
  drawOverview();
  markSelection();
}
