// Draws what `page.py` worked out: the verdict, the cases, and the trials of the selected one.

const { title, sides, comparison, cases, texts } = JSON.parse(byId("data").textContent);
const NAMES = comparison ? ["Baseline", "Now"] : ["Score"];
const ROWS = 200;

const differences = new Map(comparison?.differences);
const view = { selected: null, trials: [], rows: ROWS };

const fixed = (value) => (value === null ? "none" : value.toFixed(2));
const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;
const range = (interval, words) => `${words(interval[0])} to ${words(interval[1])}`;
const toneOf = (score) => (score === null ? "plain" : score === 1 ? "tool" : "bad");

function placed(element, places) {
  for (const [name, value] of Object.entries(places)) element.style.setProperty(`--${name}`, value);
  return element;
}

const dot = (at, className = "") => placed(make("i", `dot ${className}`), { at });
const bar = (from, to) => placed(make("i", "range"), { from, to });
const axis = (labels) => make("div", "axis", ...labels.map((label, index) =>
  placed(make("small", "", label), { at: index / (labels.length - 1) })));

/** Its tone, its heading, and how sure it is. */
function verdict() {
  const now = sides.at(-1);
  if (!comparison) {
    const tried = `${counted(now.cases, "case")} and ${counted(now.trials, "trial")}`;
    const sure = `95% sure to be from ${range(now.interval, fixed)}, over ${tried}.`;
    return now.objection
      ? ["wait", "Too little was scored", `${now.objection}.`] : ["model", `Scores ${fixed(now.score)}`, sure];
  }
  const { difference, interval, p_value: p, smallest_drop: drop, objection } = comparison;
  const size = fixed(difference === null ? null : Math.abs(difference));
  const sure = `The change is 95% sure to be from ${range(interval, signed)}.`;
  const chance = `Chance gives such a drop ${p < 0.001 ? "under 0.1" : Number((100 * p).toPrecision(2))}% of the time.`;
  if (comparison.is_worse) return ["bad", `Worse by ${size}`, `${sure} ${chance}`];
  if (objection) return ["wait", "No verdict", `${objection[0].toUpperCase()}${objection.slice(1)}.`];
  if (comparison.is_better) return ["tool", `Better by ${size}`, sure];
  const reach = `These cases would show a drop of about ${fixed(drop)} four times in five.`;
  return ["model", "No clear change", [sure, difference < 0 ? chance : "", reach].filter(Boolean).join(" ")];
}

function drawPlot(name, tone, marks, figure, note) {
  return [make("span", "name", name), make("div", `track ${tone}`, ...marks),
    make("span", "", make("b", "", figure), make("small", "", note))];
}

function drawSummary() {
  const [tone, heading, sureness] = verdict();
  byId("summary").className = tone;
  byId("verdict").textContent = heading;
  byId("sureness").textContent = spelt(sureness);
  byId("plots").append(...sides.flatMap(({ score, interval, unscored, cost }, index) => {
    const notes = [score !== null && range(interval, fixed), unscored && `${count(unscored)} unscored`, cost];
    return drawPlot(NAMES[index], index < sides.length - 1 ? "plain" : "model",
      score === null ? [] : [bar(...interval), dot(score)], fixed(score), notes.filter(Boolean).join(" · "));
  }), axis(["0", "0.25", "0.5", "0.75", "1"]));
  if (typeof comparison?.difference !== "number") return;
  const { difference, interval } = comparison;
  const end = [0.1, 0.2, 0.5, 1].find((it) => interval.every((bound) => Math.abs(bound) <= it));
  const at = (value) => (value / end + 1) / 2;
  const marks = [placed(make("i", "zero"), { at: 0.5 }), bar(...interval.map(at)), dot(at(difference))];
  byId("plots").append(...drawPlot("Change", tone, marks, signed(difference), range(interval, signed)),
    axis([`−${end} worse`, "0", `+${end} better`]));
}

/** The worst first. In a comparison: the drops, the gains, and then those that did not change. */
function inOrder() {
  const rank = ({ id, means }) => {
    const change = differences.get(id);
    return change ? (change < 0 ? change : 2 - change) : 4 + (means.at(-1) ?? -1);
  };
  return cases.toSorted((a, b) => rank(a) - rank(b));
}

function drawRow(shown) {
  const { id, means } = shown, change = differences.get(id), now = means.at(-1);
  const tone = comparison ? (change ? (change < 0 ? "bad" : "tool") : "plain") : toneOf(now);
  const marks = change ? [bar(Math.min(...means), Math.max(...means)), dot(means[0], "before")] : [];
  const figure = comparison ? (change ? signed(change) : change === 0 ? "same" : "none") : fixed(now);
  const row = make("button", `row ${tone}`, quote("span", "id", id),
    make("div", "track", ...marks, now === null ? "" : dot(now)), make("b", "", figure));
  const isSelected = shown === view.selected;
  Object.assign(row, { role: "option", ariaSelected: isSelected, tabIndex: isSelected ? 0 : -1 });
  row.title = `${spelt(id)}: ${means.map(fixed).join(" → ")}`;
  row.onclick = () => select(shown, true);
  return row;
}

function drawCases() {
  byId("cases").replaceChildren(...listed.slice(0, view.rows).map(drawRow));
  if (listed.length <= view.rows) return;
  const more = make("button", "more", `${count(listed.length - view.rows)} more: show them`);
  more.onclick = () => {
    view.rows *= 5;
    drawCases();
  };
  byId("cases").append(more);
}

/** It opens at the two trials that best show the change. */
function select(shown, isByReader = false) {
  const lowest = (trials) => trials.reduce((a, b) => ((b.score ?? 0.999) < (a.score ?? 0.999) ? b : a));
  const highest = (trials) => trials.reduce((a, b) => ((b.score ?? -1) > (a.score ?? -1) ? b : a));
  const picks = differences.get(shown.id) > 0 ? [lowest, highest] : [highest, lowest];
  view.selected = shown;
  view.trials = shown.trials.map((trials, side) => picks.at(side - sides.length)(trials));
  view.rows = Math.max(view.rows, listed.indexOf(shown) + 1);
  drawCases();
  drawCase();
  if (!isByReader) return;
  byId("cases").querySelector("[aria-selected=true]").focus();
  history.replaceState(null, "", `#${encodeURIComponent(shown.id)}`);
}

/** Where the two shown trials part: a label, and in each the place of the first entry after it. */
function parting() {
  const [old, now] = view.trials;
  if (!now?.entries.length || !old.entries.length) return null;
  const firstOdd = (a, b, key) =>
    [...Array(Math.max(a.length, b.length)).keys()].find((at) => key(a[at]) !== key(b[at]));
  const step = firstOdd(old.steps, now.steps, (it) => it?.[1]);
  if (step !== undefined) {
    const placeIn = ({ entries, steps }) => entries.findIndex(({ seq }) => seq === steps[step]?.[0]);
    return { label: `Step ${step + 1} is the first that differs`, places: view.trials.map(placeIn) };
  }
  const spoken = view.trials.map(({ entries }) => entries.filter(({ tone }) => tone !== "plain"));
  const at = firstOdd(...spoken, (it) => it?.text);
  const places = view.trials.map(({ entries }, side) => entries.indexOf(spoken[side][at]));
  return at === undefined ? null : { label: "The same calls; the words differ from here", places };
}

const drawEntries = (entries) => entries.map((it) => drawEntry({ ...it, text: texts[it.text] }));

function drawChange({ seq, after, recorded, now }) {
  const column = (name, entries) => make("div", "entries", make("h4", "", name), ...drawEntries(entries));
  return [make("div", "parting", `Event ${seq}`), make("div", "change",
    quote("p", "", `After: ${after}`), column("Recorded", recorded), column("This agent", now))];
}

function drawAbout(side) {
  const shown = view.trials[side];
  const buttons = view.selected.trials[side].map((trial, number) => {
    const words = trial.score === null ? "unscored" : { 0: "fail", 1: "pass" }[trial.score];
    const button = make("button", toneOf(trial.score), words ?? fixed(trial.score));
    Object.assign(button, { ariaPressed: trial === shown, title: `Trial ${number + 1}` });
    button.onclick = () => {
      view.trials[side] = trial;
      drawCase();
      byId("sides").children[side].querySelector("[aria-pressed=true]").focus();
    };
    return button;
  });
  const checks = shown.checks.map(([name, score, reason]) => make("p", `check ${toneOf(score)}`,
    quote("b", "", `${{ 0: "✗", 1: "✓" }[score] ?? fixed(score)} ${name}`), quote("bdi", "", reason)));
  return make("div", "about-trial",
    make("div", "trials", make("h4", "", comparison ? NAMES[side] : "Trials"), ...buttons),
    shown.problem ? quote("p", "check", shown.problem) : "", ...checks);
}

function drawCase() {
  const parted = parting();
  byId("case").textContent = spelt(view.selected.id);
  byId("parting").textContent = parted ? "Go to where they differ" : "";
  byId("parting").hidden = !parted;
  byId("sides").replaceChildren(...view.trials.map((trial, side) => {
    const drawn = [...drawEntries(trial.entries), ...trial.changes.flatMap(drawChange)];
    const place = parted?.places[side];
    if (parted) drawn.splice(place < 0 ? drawn.length : place, 0, make("div", "parting", parted.label));
    const box = make("div", "entries scroll", ...drawn);
    if (!drawn.length) box.append(make("p", "empty", "There is no transcript, and no step that changed."));
    Object.assign(box, { tabIndex: 0, role: "region", ariaLabel: `${NAMES[side]}: transcript` });
    return make("div", "side", drawAbout(side), box);
  }));
  if (parted) showParting();
}

function showParting() {
  for (const line of byId("sides").querySelectorAll(".parting")) {
    line.parentElement.scrollTop = line.offsetTop - line.parentElement.clientHeight / 2;
  }
}

byId("theme").onclick = switchTheme;
byId("parting").onclick = showParting;
byId("cases").onkeydown = (event) => {
  const next = listed[listed.indexOf(view.selected) + { ArrowUp: -1, ArrowDown: 1 }[event.key]];
  if (!next) return;
  select(next, true);
  event.preventDefault();
};

const listed = inOrder(), changes = [...differences.values()];
document.title = `${title} · turnfold`;
byId("title").textContent = spelt(title);
byId("tally").textContent = comparison
  ? [["worse", (it) => it < 0], ["better", (it) => it > 0], ["the same", (it) => !it]]
    .map(([word, isSo]) => `${count(changes.filter(isSo).length)} ${word}`).join(" · ")
  : `${count(cases.filter(({ means }) => means[0] === 1).length)} of ${count(cases.length)} always pass`;
drawSummary();
const linked = listed.find(({ id }) => `#${encodeURIComponent(id)}` === location.hash);
if (listed.length) select(linked ?? listed[0], Boolean(linked));
