// What had been said by the selected event.

function drawEntry({ seq, tone, style, label, text, about, cost, depth = 0, pictures = [] }) {
  const isShort = !about?.includes(" ");  // only a call's id
  const details = [`#${seq}`, isShort && about, cost].filter(Boolean).join(" · ");
  const heading = leadingTo(seq,
    make("button", "", quote("bdi", "", label), make("small", "", ...marked(details))));
  const body = quote(style === "data" ? "pre" : "p", "", stored(text));
  if (style !== "note" && /^(?:[^]{400}|(?:.*\n){8})/.test(stored(text))) body.tabIndex = 0;
  let entry = make("div", `entry ${tone} ${style} ${tense(seq)}`, heading, body,
    ...pictures.map((src) => Object.assign(new Image(), { src, alt: "An attached image" })));
  if (!isShort) (style === "note" ? body : heading).after(quote("div", "about", about));
  for (let level = 0; level < depth; level++) entry = make("div", "nested", entry);
  return entry;
}

function drawTranscript() {
  const box = byId("transcript"), told = log.entries.filter(({ seq }) => seq <= view.seq);
  // A subagent's steps are kept together, so the latest entry need not be the last.
  const now = told.findIndex(({ seq }) => seq === view.seq);
  const start = Math.max(0, Math.min(told.length - view.entries, now < 0 ? Infinity : now));
  box.replaceChildren(...told.slice(start, start + view.entries).map(drawEntry));
  if (!told.length) box.append(make("p", "empty", "Nothing has been said yet."));
  if (told.length > view.entries) {
    const hidden = count(told.length - view.entries);
    const more = make("button", "more", `${hidden} earlier entries: show more`);
    more.onclick = () => {
      const below = box.scrollHeight - box.scrollTop;
      view.entries *= 3;
      drawTranscript();
      box.scrollTop = box.scrollHeight - below;
    };
    box.prepend(more);
  }
  box.scrollTop = box.scrollHeight;
  const mark = box.querySelector(".now :is(p, pre) mark"), current = box.querySelector(".now");
  if (mark) bringIntoView(mark, mark.parentElement);
  if (current) bringIntoView(mark ?? current, box);
}

/** Unlike `scrollIntoView`, this moves one box, and neither the page nor a host's. */
function bringIntoView(element, box) {
  const inner = element.getBoundingClientRect(), outer = box.getBoundingClientRect();
  if (inner.top < outer.top || inner.top > outer.bottom - 16) {
    box.scrollTop += inner.top - outer.top - 40;
  }
}
