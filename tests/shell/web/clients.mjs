// Drives the app with an official client, and prints what the client ended up with in each scenario.
//
//     node clients.mjs ag-ui|ai6|ai7 URL

const [kind, url] = process.argv.slice(2);
const headers = (user) => ({ authorization: `Bearer ${user}` });
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const LOCATE = { description: "Where the user is.", parameters: { type: "object", properties: {} } };

const photo = (bytes) => Buffer.alloc(bytes, 1).toString("base64");

async function until(probe) {
  for (let tries = 0; !(await probe()); tries++) {
    if (tries > 2000) throw new Error(`never true: ${probe}`);
    await sleep(10);
  }
}

async function post(user, path, body = {}) {
  const response = await fetch(url + path, {
    method: "POST",
    headers: { ...headers(user), "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(await response.text());
}

// Each client behind one face. `shown` lists texts as strings, and calls as [name, input, output].

async function agUi(user, id) {
  const { HttpAgent } = await import("@ag-ui/client");
  const agent = new HttpAgent({ url: `${url}/ag-ui`, threadId: id, headers: headers(user) });
  const tab = { errors: [], posts: 0, cancelled: false };
  const subscriber = {
    onRunErrorEvent: ({ event }) => void tab.errors.push(event.message),
    onRunFinishedEvent: ({ outcome, pendingToolCallIds }) => {
      tab.cancelled = outcome === "cancelled";
      tab.pending = pendingToolCallIds ?? [];
    },
  };
  async function run(resume) {
    tab.posts++;
    await agent.runAgent({ tools: [{ name: "locate", ...LOCATE }], resume }, subscriber);
    for (const toolCallId of tab.pending?.splice(0) ?? []) {
      agent.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId, content: "Oslo" });
      await run();
    }
  }
  const result = (id) => agent.messages.find((it) => it.toolCallId === id)?.content ?? null;
  return Object.assign(tab, {
    send(content) {
      agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
      return run();
    },
    sendFile(bytes) {
      const source = { type: "data", value: photo(bytes), mimeType: "image/png" };
      return tab.send([{ type: "text", text: "look" }, { type: "image", source }]);
    },
    edit(content) {
      const at = agent.messages.findLastIndex(({ role }) => role === "user");
      agent.setMessages([...agent.messages.slice(0, at), { ...agent.messages[at], content }]);
      agent.pendingInterrupts = [];
      return run();
    },
    regenerate() {
      const at = agent.messages.findLastIndex(({ role }) => role === "user");
      agent.setMessages(agent.messages.slice(0, at + 1));
      return run();
    },
    asked: () => agent.pendingInterrupts.length,
    decide: (...verdicts) =>
      run(
        agent.pendingInterrupts.map(({ id }, at) => ({
          interruptId: id,
          status: "resolved",
          payload: { approved: verdicts[at] },
        })),
      ),
    disconnect: () => agent.abortRun(),
    resume: () => run(),
    reasoning: () => agent.messages.filter((it) => it.role === "reasoning").map((it) => it.content),
    shown: () =>
      agent.messages
        .filter(({ role }) => role === "user" || role === "assistant")
        .flatMap(({ content, toolCalls = [] }) => [
          ...(content ? [content[0].text ?? content] : []),
          ...toolCalls.map(({ id, function: it }) => [it.name, JSON.parse(it.arguments), result(id)]),
        ]),
  });
}

async function aiSdk(user, id) {
  const ai = await import(kind);
  const tab = { errors: [], posts: 0, cancelled: false };
  const state = {
    status: "ready",
    messages: [],
    pushMessage: (message) => state.messages.push(structuredClone(message)),
    popMessage: () => state.messages.pop(),
    replaceMessage: (at, message) => (state.messages[at] = structuredClone(message)),
    snapshot: (value) => structuredClone(value),
  };
  let open = 0;
  const chat = new (class extends ai.AbstractChat {})({
    id,
    state,
    transport: new ai.DefaultChatTransport({
      api: `${url}/ai-sdk`,
      headers: headers(user),
      body: { tools: { locate: LOCATE } },
      fetch: (address, options) => {
        if (++tab.posts > 10) throw new Error("it posts for ever");
        open++;
        return fetch(address, options).finally(() => open--);
      },
    }),
    sendAutomaticallyWhen: (it) =>
      ai.lastAssistantMessageIsCompleteWithApprovalResponses(it) ||
      ai.lastAssistantMessageIsCompleteWithToolCalls(it),
    onToolCall: ({ toolCall: { toolName, toolCallId } }) =>
      void chat.addToolOutput({ tool: toolName, toolCallId, output: "Oslo" }),
    onError: (error) => tab.errors.push(error.message),
    onFinish: ({ message }) => (tab.cancelled = message.metadata?.status === "cancelled"),
  });
  const parts = () => state.messages.flatMap((message) => message.parts);
  const asked = () => state.messages.at(-1).parts.filter((part) => part.state === "approval-requested");
  async function rest() {
    do await sleep(30);
    while (open || state.status === "submitted" || state.status === "streaming");
  }
  function output(part) {
    if (part.state === "output-denied") return "The call was denied.";
    const value = part.output ?? part.errorText ?? null;
    return value && typeof value === "object" ? JSON.stringify(value) : value;
  }
  return Object.assign(tab, {
    send: (text) => chat.sendMessage({ text }).then(rest),
    sendFile(bytes) {
      const url = `data:image/png;base64,${photo(bytes)}`;
      return chat.sendMessage({ text: "look", files: [{ type: "file", mediaType: "image/png", url }] });
    },
    edit(text) {
      const messageId = state.messages.findLast(({ role }) => role === "user").id;
      return chat.sendMessage({ text, messageId }).then(rest);
    },
    regenerate: () => chat.regenerate().then(rest),
    asked: () => asked().length,
    async decide(...verdicts) {
      for (const [at, { approval }] of asked().entries())
        await chat.addToolApprovalResponse({ id: approval.id, approved: verdicts[at] });
      await rest();
    },
    disconnect: () => chat.stop(),
    resume: () => chat.resumeStream().then(rest),
    reasoning: () => parts().filter((it) => it.type === "reasoning").map((it) => it.text),
    shown: () =>
      parts().flatMap((part) => {
        if (ai.isToolUIPart(part)) return [[ai.getToolName(part), part.input, output(part)]];
        return part.type === "text" && !part.providerMetadata?.turnfold?.discarded ? [part.text] : [];
      }),
  });
}

const open = kind === "ag-ui" ? agUi : aiSdk;
const hasDraft = (tab) => until(() => tab.shown().includes("One two"));

const scenarios = {
  async text(tab) {
    await tab.send("hello");
    await tab.send("<b>again</b>\r\n\ndata: [DONE]");
  },
  reasoning: (tab) => tab.send("think"),
  tools: (tab) => tab.send('call stock {"item":"tea"} & call explode {}'),
  async approvals(tab) {
    await tab.send('call refund {"order":1} & call refund {"order":2}');
    tab.wasAsked = tab.asked();
    await tab.decide(false, true);
    await tab.send("thanks");
  },
  async besideAWait(tab, id) {
    await tab.send('call refund {"order":4} & call credit_check {}');
    await tab.decide(true);
    await post("bob", `/conversations/${id}/cancel`);
  },
  async subagent(tab) {
    await tab.send('call clerk {"task":"go"}');
    await tab.decide(true);
  },
  async customer(_, id) {
    const tab = await open("ada", id);
    await tab.send('call refund {"order":3}');
    tab.wasAsked = tab.asked();
    await tab.send("hello?");
    return tab;
  },
  clientTool: (tab) => tab.send("call locate {}"),
  async error(tab) {
    await tab.send("fail");
    await tab.send("hello");
  },
  async blocked(tab) {
    await tab.send("forbidden").catch((error) => tab.errors.push(error.message));
    await tab.send("hello");
  },
  async edit(tab) {
    await tab.send("hello");
    await tab.send('call refund {"order":5,"amount":500}');
    await tab.edit('call refund {"order":5,"amount":50}');
    await tab.decide(true);
  },
  async regenerate(tab) {
    await tab.send("count");
    tab.first = tab.shown();
    await tab.regenerate();
  },
  async regenerateAFailure(tab) {
    await tab.send("fail once");
    await tab.regenerate();
  },
  async tooLarge(tab) {
    await tab.sendFile(6_000_000).catch((error) => tab.errors.push(error.message));
    await tab.send("hello");
  },
  async manyPhotos(tab) {
    for (let turn = 0; turn < 7; turn++) await tab.sendFile(4_000_000);
    await tab.send("hello");
  },
  async typedInstead(tab) {
    await tab.send('call refund {"order":6}');
    if (kind !== "ag-ui") await tab.send("yes"); // whose client refuses to
    tab.wasAsked = tab.asked();
    await tab.decide(true);
  },
  retry: (tab) => tab.send("flaky"),
  async stop(tab, id) {
    const sent = tab.send("slow");
    await hasDraft(tab);
    await post("bob", `/conversations/${id}/cancel`);
    await sent;
  },
  // The last, since the gate stays open.
  async cut(tab, id) {
    const sent = tab.send("slow").catch(() => {});
    await hasDraft(tab);
    await tab.disconnect();
    await sent;
    tab.errors.length = 0;
    const reloaded = await open("bob", id);
    const resumed = [tab.resume(), reloaded.resume()];
    await hasDraft(reloaded);
    await sleep(200);
    await post("bob", "/gate");
    await Promise.all(resumed);
    await tab.resume();
    tab.reloaded = reloaded.shown();
  },
};

const results = {};
for (const [name, scenario] of Object.entries(scenarios)) {
  const id = crypto.randomUUID();
  const first = await open("bob", id);
  try {
    const tab = (await scenario(first, id)) ?? first;
    results[name] = { ...tab, id, shown: tab.shown(), reasoning: tab.reasoning() };
  } catch (error) {
    results[name] = { errors: [error.stack] };
  }
}
console.log(JSON.stringify(results));
