// What had been said by the selected event.

function drawTold(entry) {
  const drawn = drawEntry({ ...entry, text: stored(entry.text) },
    { heading: "button", className: tense(entry.seq) });
  // The arrows step through the entries, so Tab stops only in the selected one.
  for (const stop of drawn.querySelectorAll(".heading, .long")) {
    stop.tabIndex = entry.seq === view.seq && stop.matches(".long") ? 0 : -1;
  }
  leadingTo(entry.seq, drawn.querySelector(".heading"));
  return drawn;
}

/** The places in `told` to draw: the latest, and some of each subagent that works beside those. */
function worthShowing(told) {
  const latestFirst = [...told.keys()].reverse().sort((a, b) => told[b].seq - told[a].seq);
  const shown = new Set(latestFirst.slice(0, view.entries));
  let first = Math.min(...shown);
  while (told[first]?.lane && told[first - 1]?.lane) first--;
  const nested = latestFirst.filter((place) => place >= first && told[place].lane);
  for (const places of [...Map.groupBy(nested, (place) => told[place].lane).values()].slice(0, LANES)) {
    for (const place of [...places.slice(0, view.entries / 3), places.at(-1)]) shown.add(place);
  }
  return [...shown].sort((a, b) => a - b);
}

/** A button in the place of the entries that are left out. */
function drawGap(hidden) {
  const agent = hidden.every(({ lane }) => lane === hidden[0].lane) && hidden[0].within?.at(-1);
  const what = agent ? `steps of ${agent}` : "entries";
  const more = make("button", "more", `${count(hidden.length)} earlier ${what}: show more`);
  more.onclick = () => {
    const box = byId("transcript"), below = box.scrollHeight - box.scrollTop;
    view.entries *= 3;
    drawTranscript();
    box.scrollTop = box.scrollHeight - below;
    box.focus();
  };
  return more;
}

function drawTranscript() {
  const box = byId("transcript"), told = log.entries.filter(({ seq }) => seq <= view.seq);
  box.replaceChildren();
  let next = 0;
  for (const place of worthShowing(told)) {
    if (place > next) box.append(drawGap(told.slice(next, place)));
    box.append(drawTold(told[place]));
    next = place + 1;
  }
  if (next < told.length) box.append(drawGap(told.slice(next)));
  if (!told.length) box.append(make("p", "empty", "Nothing has been said yet."));
  box.scrollTop = box.scrollHeight;
  const mark = box.querySelector(".now :is(p, pre) mark"), current = selectedEntry();
  if (mark) bringIntoView(mark, mark.closest("p, pre"));
  if (current) bringIntoView(mark ?? current, box);
}

/** The selected event's, or else the latest of the same subagent. It need not be the last drawn. */
function selectedEntry() {
  const latest = log.entries.findLast(({ seq, lane }) => seq <= view.seq && lane === step().lane);
  const box = byId("transcript");
  return box.querySelector(".now") ?? box.querySelector(`.entry:has([data-seq="${latest?.seq}"])`);
}

/** Unlike `scrollIntoView`, this moves one box, and neither the page nor a host's. */
function bringIntoView(element, box) {
  const inner = element.getBoundingClientRect(), outer = box.getBoundingClientRect();
  if (inner.top < outer.top || inner.top > outer.bottom - 16) {
    box.scrollTop += inner.top - outer.top - 40;
  }
}
