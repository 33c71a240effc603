"""A store, a model, a tool, a toolset and an executor of one's own, with 0.1.0's members alone."""

from pathlib import Path

from returns.result import Failure, Success

from turnfold import Agent, Compaction, Conversation, Delta, ExecutionContext, Group, ToolCall, ToolResult, load_skills
from turnfold.adapters import CommandResult, LogInfo, Store, Toolset
from turnfold.core import Fault, Message, ModelSpec, Problem, Response, Text, ToolSpec, Usage, decode_event, encode_event
from turnfold.testing import ScriptedModel, assert_promises, call


class Lines:
    def __init__(self):
        self.logs, self.locks, self.watchers = {}, set(), []

    async def read(self, id, after=0):
        return [decode_event(line).unwrap() for line in self.logs.get(id, [])[after:]]

    async def append(self, id, events):
        lines = self.logs.setdefault(id, [])
        if events[0].seq != len(lines) + 1:
            return False
        lines.extend(encode_event(event) for event in events)
        for watched, wake in list(self.watchers):
            if watched == id:
                wake(len(lines))
        return True

    def watch(self, id, wake):
        self.watchers.append((id, wake))
        wake(len(self.logs.get(id, [])))
        return lambda: self.watchers.remove((id, wake))

    async def try_lock(self, id):
        free = id not in self.locks
        self.locks.add(id)
        return free

    async def unlock(self, id):
        self.locks.discard(id)

    async def list_logs(self, *, user_id=None):
        return [LogInfo(id, "conversation", None, len(lines), 0, 0) for id, lines in self.logs.items()]

    async def delete(self, id):
        return self.logs.pop(id, None) is not None

    async def delete_user(self, user_id):
        return 0

    def close(self):
        raise AssertionError("a store object is closed by its owner")


class Clerk:
    spec = ModelSpec("clerk")
    attempts = 0

    async def respond(self, request, on_delta):
        self.attempts += 1
        if self.attempts == 1:
            return Failure(Fault(Problem("model_error", "busy"), "transient", 1))
        last = request.messages[-1]
        if last.role != "tool_result":
            return Success(Response(Message("tool_call", (ToolCall("same", "stamp", {"form": last.text}),))))
        if request.stream:
            on_delta(Delta("text", last.tool_result.content))
        return Success(Response(Message("assistant", (Text(last.tool_result.content),)), usage=Usage(10, 2)))


class Stamp:
    spec = ToolSpec("stamp", "Stamp a form.", '{"type":"object","properties":{"form":{"type":"string"}}}', guarded=True)
    timeout = 10

    async def screen(self, call):
        return call.arguments["form"] == "big"

    async def run(self, call, context):
        context.deps.append(call.arguments["form"])
        return ToolResult(call.id, f"stamped {call.arguments['form']}")


class Desk:
    def tools(self):
        return [Stamp()]


class Echo:
    def __init__(self):
        self.seen = []

    def check(self, context):
        self.seen.append("check")

    async def run(self, command, context, skills):
        self.seen.append("run")
        return CommandResult(f"{command} in {skills[0].name}", 0)

    async def cleanup(self):
        self.seen.append("cleanup")


store, stamped = Lines(), []
assert isinstance(store, Store) and isinstance(Desk(), Toolset)
agent = Agent(Clerk(), tools=[Desk()])
with Conversation(agent, id="forms", store=store, deps=stamped) as chat:
    assert chat.send_message("small", key="k").unwrap().content == "stamped small"
    assert chat.send_message("big").unwrap().status == "awaiting_approval"

policy = Compaction(keep_recent=1, model=ScriptedModel(["Forms were stamped."]))
with Conversation(agent, id="forms", store=store, deps=stamped, compaction=policy) as chat:
    [pending] = chat.pending_approvals()
    assert chat.approve(pending.id).unwrap().content == "stamped big"
    assert chat.compact().unwrap() is True
    assert chat.send_message("small", key="k").unwrap().content == "stamped small"
    *items, result = chat.stream_message("last")
    assert "".join(item.text for item in items if isinstance(item, Delta)) == "stamped last"
    assert result.unwrap().usage == Usage(10, 2)
    assert_promises(chat.events())
    with chat.fork(id="copy").unwrap() as copy:
        assert copy.get_messages() == chat.get_messages()
assert stamped == ["small", "big", "last"]

helper = Agent(ScriptedModel([call("stamp", form="inner"), "Stamped."]), name="helper", tools=[Stamp()])
boss = Agent(ScriptedModel([call("helper", task="Stamp it"), "Done."]), tools=[helper.as_tool()])
with Conversation(boss, store=store, deps=stamped) as chat:
    assert chat.send_message("Go").unwrap().content == "Done."
assert stamped[3:] == ["inner"]

with Group("forms", id="meeting", store=store) as group:
    group.add_agent(Agent(ScriptedModel(["Yes."]), name="Ann"))
    assert group.converse("Ann", "Well?").unwrap().content == "Yes."
with Group("forms", id="meeting", store=store) as group:
    assert group.last_response == "Yes."
assert not store.locks

Path("greet").mkdir()
Path("greet/SKILL.md").write_text("---\nname: greet\ndescription: Greet.\n---\nSay hello.\n")
executor, model = Echo(), ScriptedModel([call("bash_tool", command="hello"), "Done."])
context = ExecutionContext(working_directory="work")
with Conversation(Agent(model, tools=load_skills("greet").unwrap(), executor=executor, context=context)) as chat:
    chat.send_message("Greet me").unwrap()
assert "hello in greet" in model.requests[-1].messages[-1].tool_result.content
assert list(dict.fromkeys(executor.seen)) == ["check", "run", "cleanup"]
