// A request for people to read, and its difference from the one before.

const MOST_COMPARED = 1e6;  // pairs of items, as `aligned` is quadratic

function captionOf({ at: [built, ended], model, bytes }) {
  const when = ended ? `Built at #${built}, ended at #${ended}` : `Due at #${built}`;
  const size = bytes === null ? "no wire format" : bytes && `${count(bytes)} bytes`;
  return [when, stored(model), size].filter(Boolean).join(" · ");
}

/** The indexes of its messages: those of the request that it extends, and its own. */
function messagesOf(request) {
  const added = [];
  for (let each = request; each; each = log.requests[each.base]) added.push(each.added);
  return added.reverse().flat().flatMap(([start, stop]) =>
    Array.from({ length: stop - start }, (_, offset) => start + offset));
}

function drawMessage(index, change = "") {
  return make("div", `message ${change}`, ...log.messages[index].map(([tone, style, label, text]) =>
    make("div", tone, quote("b", "", label),
      style === "data" ? datum("pre", "", stored(text)) : quote("p", "", stored(text)))));
}

function drawTool(tool, change = "") {
  const [name, description, schema] = tool.map(stored), about = description.split("\n")[0];
  const details = make("details", change,
    make("summary", "", make("code", "", name), quote("span", "", about)));
  details.ontoggle = () => details.replaceChildren(details.firstChild,
    quote("p", "", description), make("pre", "", indented(schema).map(([it]) => it).join("")));
  return details;
}

function part(title, note, children) {
  return make("div", "part", make("h3", "", title, make("small", "", note)), ...children);
}

/** The last few items, after a button for the rest. */
function lastOf(items, draw) {
  const start = Math.max(0, items.length - MESSAGES), shown = items.slice(start).map(draw);
  if (!start) return shown;
  const more = make("button", "more", `${count(start)} before these: show more`);
  more.onclick = () => more.replaceWith(...lastOf(items.slice(0, start), draw));
  return [more, ...shown];
}

function readable(request) {
  const system = textOf(request.system), tools = log.toolsets[request.tools];
  const messages = messagesOf(request);
  const extras = [["Settings", request.settings], ["Output schema", request.schema]]
    .filter(([, text]) => !["", "{}"].includes(stored(text)))
    .map(([title, text]) => part(title, "", [make("pre", "", stored(text))]));
  return make("div", "",
    part("System prompt", system ? "" : "none", [quote("p", "", system)]),
    ...extras,
    part("Tools", count(tools.length), lastOf(tools, (tool) => drawTool(tool))),
    part("Messages", count(messages.length), lastOf(messages, (index) => drawMessage(index))));
}

/** Both lists as one, of `[change, item]`, by their longest common subsequence. */
function aligned(old, now) {
  let head = 0, tail = 0;
  const shorter = Math.min(old.length, now.length);
  while (head < shorter && old[head] === now[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  const a = old.slice(head, old.length - tail), b = now.slice(head, now.length - tail);
  const keeps = a.length * b.length <= MOST_COMPARED ? byTable(a, b) : byMembership(a, b);
  const rows = now.slice(0, head).map((item) => ["", item]);
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    if (i < a.length && j < b.length && a[i] === b[j]) rows.push(["", a[(j++, i++)]]);
    else if (i === a.length || (j < b.length && keeps(i, j))) rows.push(["added", b[j++]]);
    else rows.push(["removed", a[i++]]);
  }
  return rows.concat(now.slice(now.length - tail).map((item) => ["", item]));
}

// Each of these says whether `a[i]` is worth keeping for a match after `b[j]`.

function byTable(a, b) {
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j]
        ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  return (i, j) => common[i][j + 1] > common[i + 1][j];
}

function byMembership(a, b) {
  const places = new Map(b.map((item, place) => [item, place]));
  return (i, j) => places.get(a[i]) > j;
}

/** Word by word. Long stretches that are the same are cut to their ends. */
function textChanges(title, old, now) {
  if (old === now) return [];
  const words = (text) => spelt(text, REORDERING).split(/(\s+|[",])/).filter(Boolean), runs = [];
  for (const [change, word] of aligned(words(old), words(now))) {
    if (runs.at(-1)?.[0] === change) runs.at(-1)[1] += word;
    else runs.push([change, word]);
  }
  const text = quote("p", "", "");
  for (const [change, run] of runs) {
    if (change) text.append(make(change === "added" ? "ins" : "del", "", run));
    else if (run.length <= 300) text.append(run);
    else text.append(run.slice(0, 120), make("small", "", " […] "), run.slice(-120));
  }
  return [part(title, "changed", [text])];
}

function listChanges(title, old, now, draw) {
  const rows = aligned(old, now), changed = rows.filter(([change]) => change);
  const number = (kind) => rows.filter(([change]) => change === kind).length;
  const note = [["added", "added"], ["removed", "removed"], ["", "as before"]]
    .filter(([kind]) => number(kind)).map(([kind, word]) => `${count(number(kind))} ${word}`);
  const drawn = lastOf(changed, ([change, item]) => draw(item, change));
  return changed.length ? [part(title, note.join(", "), drawn)] : [];
}

/** A group's prompt is one message that holds the whole transcript, so its words are compared. */
function messageChanges(old, now) {
  const promptOf = ([first]) => log.messages[first]?.find(([, , , text]) => Array.isArray(text));
  const prompts = [old, now].map(promptOf);
  if (!prompts.every(Boolean)) return listChanges("Messages", old, now, drawMessage);
  return [
    ...textChanges("Prompt", ...prompts.map(([, , , text]) => stored(text))),
    ...listChanges("Messages", old.slice(1), now.slice(1), drawMessage),
  ];
}

function changes(request) {
  const last = log.requests[request.previous];
  if (!last) return make("p", "empty", "This is the first request.");
  const both = (read) => [last, request].map(read);
  const parts = [
    ...textChanges("Model", ...both((it) => stored(it.model))),
    ...textChanges("Settings", ...both((it) => stored(it.settings))),
    ...textChanges("System prompt", ...both((it) => textOf(it.system))),
    ...textChanges("Output schema", ...both((it) => stored(it.schema))),
    ...listChanges("Tools", ...both((it) => log.toolsets[it.tools].map(String)),
      (tool, change) => drawTool(tool.split(","), change)),
    ...messageChanges(...both(messagesOf)),
  ];
  const seq = last.at[1] ?? last.at[0];
  const link = leadingTo(seq, make("button", "link", `the request at #${seq}`));
  const lead = parts.length ? "Compared with " : "It reads the same as ";
  return make("div", "", make("p", "lead", lead, link, "."), ...parts);
}
