// The state at the selected event, and the tabs under it.

function drawState() {
  const [command, meaning, tone] = step().decision.map(stored);
  byId("decision").className = tone;
  byId("command").textContent = command;
  byId("meaning").textContent = byId("meaning").title = meaning;
  byId("facts").replaceChildren(...step().facts.map(stored).map((value, index) =>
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

/** Nothing is spelt out in exact bytes, so each mark that would reorder them is boxed alone. */
const exactly = (text) => text.split(new RegExp(`(${REORDERING.source})`))
  .map((piece, index) => (index % 2 ? [piece, "reordering"] : [piece]));

/** The end of a long text, which is where a request has its news. */
function drawTokens(tokens) {
  let start = tokens.length, room = view.whole ? Infinity : CHARACTERS;
  while (start && room > 0) room -= tokens[--start][0].length;
  const shown = document.createDocumentFragment();
  tokens.slice(start).forEach(([token, tone], index) => {
    const kept = index || room >= 0 ? token : token.slice(-room);
    shown.append(tone === undefined ? kept : make("bdi", tone, view.tab === "exact" ? kept : spelt(kept)));
  });
  byId("text").replaceChildren(shown);
  byId("whole").hidden = !start && room >= 0;
}

function drawDetail() {
  const { line, values, request: index } = step(), request = log.requests[index], { tab } = view;
  const subject = { event: view.seq, values }[tab] ?? request?.at;
  const wanted = [tab, view.whole, sought.pattern, subject].join();
  if (wanted === view.drawn) return;  // so the reader's place is kept
  view.drawn = wanted;
  for (const button of byId("tabs").children) button.ariaPressed = button.dataset.tab === tab;
  byId("readable").replaceChildren();
  drawTokens([]);
  byId("detail").scrollTop = 0;
  const say = (caption) => (byId("caption").textContent = caption);
  if (tab === "event") {
    say("This event's line in the log");
    drawTokens(indented(line));
  } else if (tab === "values") {
    say("State values and metadata");
    drawTokens(indented(textOf(values)));
  } else {
    say(request ? captionOf(request) : "No request has been made yet");
    if (request) drawRequest(request);
  }
}

function drawRequest(request) {
  const box = byId("readable");
  if (view.tab === "request") return box.append(readable(request));
  if (view.tab === "changes") return box.append(changes(request));
  if (request.exact === undefined) {
    const command = `turnfold replay SOURCE --request --at ${request.at[1] ?? request.at[0]}`;
    const why = "A log this long keeps the bytes of its latest requests only. This prints these:";
    return box.append(make("p", "empty", why), make("pre", "empty", command));
  }
  const text = textOf(request.exact);
  drawTokens(view.tab === "exact" ? exactly(text) : indented(text));
  if (!view.whole) byId("detail").scrollTop = byId("detail").scrollHeight;
}
