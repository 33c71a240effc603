"""Users' own tools, models and stores, and what they may do that we did not expect."""

import asyncio
import os
import sys
import threading
from dataclasses import dataclass
from uuid import UUID

import attrs
import pytest
from returns.result import Success

from support.agents import add, echo, results
from turnfold import (
    Agent,
    AsyncConversation,
    Conversation,
    Delta,
    Image,
    LoopError,
    OutcomeUnknown,
    ToolCall,
    ToolResult,
    tool,
)
from turnfold.adapters import open_store
from turnfold.core import Fault, Message, ModelSpec, Problem, Response, Text, ToolSpec, Usage
from turnfold.testing import ScriptedModel, call

GETTERS = [name for name in dir(Conversation) if name.startswith("get_")]


def test_another_users_conversation_is_refused_by_every_getter_and_method():
    where = {"id": "c", "store": open_store(None)}
    agent = Agent(ScriptedModel(echo))
    Conversation(agent, user_id="ann", **where).send_message("secret", key="k").unwrap()
    before = asyncio.run(where["store"].read("c"))
    for getter in [*GETTERS, "events", "export_conversation", "pending_approvals"]:
        with pytest.raises(LoopError, match="does not belong"):
            getattr(Conversation(agent, user_id="bob", **where), getter)()

    early = Conversation(agent, user_id="bob", **where)
    uses = {"send_message": ["hi"], "submit": ["hi"], "approve": ["c"], "resolve": ["c", 1]}
    uses |= {"update_state": ["a", 1], "unschedule": ["k"], "add_message": ["user", "hi"]}
    plain = "resume compact cancel pause refresh fork load_history reset_conversation"
    for method, arguments in (uses | dict.fromkeys(plain.split(), ())).items():
        error = getattr(early, method)(*arguments).failure()
        assert ("does not belong" in error.message, error.messages) == (True, []), method
    assert asyncio.run(where["store"].read("c")) == before


class Own:
    """A tool with nothing but what the protocol asks for."""

    timeout = None

    def __init__(self, answer, **options):
        self.spec, self._answer = ToolSpec("own", **options), answer

    async def screen(self, call):
        return 0

    async def run(self, call, context):
        return self._answer(call)


def test_numbers_in_place_of_flags_and_counts_are_stored_readably(tmp_path):
    asking = Message("tool_call", (ToolCall("", "own"),))
    script = [
        Fault(Problem("model_error", "busy"), "transient", retry_after_ms=0.5),
        Response(asking, usage=Usage(12.0, 3.6, None), context_tokens=9.5),
        "ok",
    ]
    own = Own(lambda it: ToolResult(it.id, "no", is_error=1), repeatable=1, guarded="yes")
    agent = Agent(ScriptedModel(script), tools=[own])
    with Conversation(agent, id="c", store=tmp_path / "c.db") as chat:
        chat.send_message("go").unwrap()
    with Conversation(agent, id="c", store=tmp_path / "c.db") as again:
        assert again.events() == chat.events()
    with pytest.raises(ValueError, match="not a count"):
        Usage(float("inf"))


@pytest.mark.parametrize(
    "reply",
    [
        Response(Message("assistant", ("bare text",))),
        Response(Message("user", (Text("hi"),))),
        Response(Message("assistant", (Text("hi"),)), usage={"input_tokens": 1}),
        Response(Message("assistant", (Text("hi"),)), stop="tired"),
        Fault("gone"),
        "hi",
    ],
)
def test_a_reply_that_could_not_be_read_back_fails_the_turn_and_not_the_log(reply, tmp_path):
    where = {"id": "c", "store": tmp_path / "c.db"}

    class Odd:
        spec = ModelSpec("odd")

        async def respond(self, request, on_delta):
            return Success(reply)

    error = Conversation(Agent(Odd()), **where).send_message("a").failure()
    assert error.kind == "invalid_response"
    chat = Conversation(Agent(ScriptedModel(echo)), **where)
    assert chat.send_message("b").unwrap().content.endswith("b")


class Failed(BaseException):
    pass


async def fails() -> None:
    raise Failed("boom")


@pytest.mark.parametrize(
    "odd",
    [
        Own(lambda call: "text"),
        Own(lambda it: ToolResult(it.id, "", attachments=("a",))),
        tool(fails, name="own"),
    ],
)
def test_a_tool_that_gives_no_result_gets_an_error_result(odd):
    chat = Conversation(Agent(ScriptedModel([call("own"), "ok"]), tools=[odd]))
    assert chat.send_message("go").unwrap().content == "ok"
    (result,) = results(chat.get_messages())
    assert result.is_error and ("gave str" in result.content or "Failed: boom" in result.content)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_tool_that_cancels_its_own_task_has_its_outcome_unknown(is_async):
    async def quits() -> None:
        asyncio.current_task().cancel()
        await asyncio.sleep(1)

    agent = Agent(ScriptedModel([call("quits"), lambda it: it.messages[-1].content]), tools=[quits])
    sent = (AsyncConversation if is_async else Conversation)(agent).send_message("go")
    assert "outcome unknown" in (asyncio.run(sent) if is_async else sent).unwrap().content


def test_what_a_tool_or_a_rule_raises_is_logged_with_its_traceback(caplog):
    guarded = tool(add, needs_approval=lambda call: {}["rule"])
    script = [[call("fails"), call("add", a=1, b=2)]]
    reply = Conversation(Agent(ScriptedModel(script), tools=[fails, guarded])).send_message("go")
    assert [each.name for each in reply.unwrap().pending] == ["add"]
    raised = {type(each.exc_info[1]) for each in caplog.records if each.name == "turnfold"}
    assert raised == {Failed, KeyError}


async def awaits_what_was_cancelled(*_):
    (future := asyncio.get_running_loop().create_future()).cancel()
    await future


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("where", "outcome"),
    [
        ("script", "model_error"),
        ("instructions", "handler_error"),
        ("validate_output", "handler_error"),
        ("needs_approval", "awaiting_approval"),
        ("enabled", "done"),
        ("on_progress", "done"),
    ],
)
def test_a_cancel_inside_the_users_code_is_its_failure_and_not_the_callers(
    where, outcome, is_async
):
    def given(*names):
        return {where: awaits_what_was_cancelled} if where in names else {}

    script = given("script").get("script", [call("add", a=1, b=2), "3"])
    tools = [tool(add, **given("needs_approval", "enabled"))]
    agent = Agent(ScriptedModel(script), tools=tools, **given("instructions", "validate_output"))
    chat = (AsyncConversation if is_async else Conversation)(agent, **given("on_progress"))
    sent = asyncio.run(chat.send_message("go")) if is_async else chat.send_message("go")
    assert (sent.map(lambda it: it.status).value_or(None) or sent.failure().kind) == outcome


def test_what_a_tool_raises_as_it_is_stopped_is_logged_like_the_rest(caplog):
    async def hangs() -> None:
        try:
            await asyncio.Event().wait()
        finally:
            raise OSError("could not roll back")

    agent = Agent(ScriptedModel([call("hangs"), "ok"]), tools=[tool(hangs, timeout=0.05)])
    assert Conversation(agent).send_message("go").unwrap().content == "ok"
    assert [(it.name, it.exc_info[0]) for it in caplog.records] == [("turnfold", OSError)]


@pytest.mark.parametrize("attachments", [None, [], [Image(url="https://example.com/a.png")]])
def test_attachments_may_be_a_list_or_none(attachments, tmp_path):
    own = Own(lambda it: ToolResult(it.id, "here", attachments=attachments))
    agent = Agent(ScriptedModel([call("own"), "ok"]), tools=[own])
    with Conversation(agent, store=tmp_path / "c.db") as chat:
        chat.send_message("go").unwrap()
    (result,) = results(chat.get_messages())
    assert (result.content, result.attachments) == ("here", tuple(attachments or ()))


@pytest.mark.parametrize("timeout", [float("inf"), sys.maxsize])
def test_an_own_tools_spec_takes_what_a_functions_options_do(timeout, tmp_path):
    class Guarded(Own):
        async def screen(self, call):
            return 1

    flags = {"guarded": 1, "exclusive": 1, "final": 1, "background": None, "searchable": ""}
    own = Guarded(lambda it: ToolResult(it.id, "paid"), approval_timeout=timeout, **flags)
    agent = Agent(ScriptedModel([call("own")]), tools=[own])
    with Conversation(agent, store=tmp_path / "c.db") as chat:
        (pending,) = chat.send_message("go").unwrap().pending
        assert chat.approve(pending.id).unwrap().content == "paid"


@dataclass
class Address:
    town: str
    country: str = "UK"


def test_an_uncertain_call_is_known_by_what_its_function_would_get():
    runs, id = [], "abcdefab-1234-1234-1234-abcdefabcdef"

    def ship(order: UUID, to: Address) -> None:
        runs.append(to.town)
        raise OutcomeUnknown("the line dropped")

    script = [
        call("ship", order=id, to={"town": "Ely"}),
        call("ship", order=id.upper(), to={"town": "Ely", "country": "UK"}),
        call("ship", order=id, to={"town": "Bath"}),
        "Unsure.",
    ]
    Conversation(Agent(ScriptedModel(script), tools=[ship])).send_message("go").unwrap()
    assert runs == ["Ely", "Bath"]


class Plain:
    """A store with only the released methods, which takes a batch as the list that it is."""

    def __init__(self):
        self._store = open_store(None)
        for name in [
            "read",
            "watch",
            "try_lock",
            "unlock",
            "list_logs",
            "delete",
            "delete_user",
            "close",
        ]:
            setattr(self, name, getattr(self._store, name))

    async def append(self, id, events):
        return await self._store.append(id, list(events))


@pytest.mark.parametrize("is_own_store", [False, True])
def test_a_deleted_logs_reply_never_lands_in_a_new_log_of_its_id(any_store, is_own_store):
    store = Plain() if is_own_store else any_store

    async def main():
        async def delete_and_reuse(request):
            events = await store.read("c")
            await store.delete_user("ann")
            others = [attrs.evolve(event, id=f"new{event.seq}") for event in events]
            assert await store.append("c", others)
            return "Ann's secret"

        agent = Agent(ScriptedModel([delete_and_reuse]))
        async with AsyncConversation(agent, id="c", store=store, user_id="ann") as chat:
            assert "deleted" in (await chat.send_message("hi")).failure().message
        assert (await store.read("c"))[-1].type == "turn_started"

    asyncio.run(main())


def test_a_transfer_in_mid_turn_to_an_agent_of_the_same_name_applies():
    model = ScriptedModel([call("add", a=1, b=2), "3"])

    def swap() -> None:
        chat.transfer(Agent(model, instructions="New.", tools=[add])).unwrap()

    old = Agent(ScriptedModel([[call("swap"), call("swap")]]), instructions="Old.", tools=[swap])
    chat = Conversation(attrs.evolve(old, max_parallel_tools=1))
    assert chat.send_message("go").unwrap().content == "3"
    assert [request.system for request in model.requests] == ["New.", "New."]
    assert not any(result.is_error for result in results(chat.get_messages()))


def test_deltas_from_another_thread_are_shown():
    class Threaded:
        spec = ModelSpec("threaded")

        async def respond(self, request, on_delta):
            await asyncio.to_thread(on_delta, Delta("text", "hi"))
            return Success(Response(Message("assistant", (Text("hi"),))))

    async def stream():
        return [item async for item in AsyncConversation(Agent(Threaded())).stream_message("a")]

    for items in (asyncio.run(stream()), list(Conversation(Agent(Threaded())).stream_message("a"))):
        assert [item for item in items if isinstance(item, Delta)] == [Delta("text", "hi")]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_in_a_forked_child_a_busy_conversation_fails_at_once_and_an_idle_one_works():
    entered, leave = threading.Event(), threading.Event()

    def wait() -> None:
        entered.set()
        leave.wait()

    busy = Conversation(Agent(ScriptedModel([call("wait"), "done"]), tools=[wait]))
    idle = Conversation(Agent(ScriptedModel(echo)))
    idle.send_message("a").unwrap()
    (sender := threading.Thread(target=busy.send_message, args=["go"])).start()
    entered.wait()
    if (pid := os.fork()) == 0:
        try:
            with pytest.raises(RuntimeError, match="forked"):
                busy.send_message("in the child")
            os._exit(idle.send_message("b").unwrap().content != "b")
        finally:
            os._exit(2)
    leave.set()
    sender.join()
    assert os.waitpid(pid, 0)[1] == 0


def test_a_long_fold_lets_other_conversations_run():
    store, agent = open_store(None), Agent(ScriptedModel(echo))

    async def main():
        writer = AsyncConversation(agent, id="c", store=store)
        for number in range(2000):
            await writer.update_metadata(f"seen.{number}", number)
        reader = AsyncConversation(agent, id="c", store=store)
        opening, turns = asyncio.create_task(reader.refresh()), 0
        while not opening.done():
            turns += 1
            await asyncio.sleep(0)
        assert turns >= 4
        assert reader.get_metadata() == {"seen": {str(number): number for number in range(2000)}}

    asyncio.run(main())


def test_a_huge_reply_gets_all_its_results_in_call_order():
    async def same(number: int) -> int:
        return number

    calls = tuple(ToolCall("id", "same", {"number": number}) for number in range(2000))
    chat = AsyncConversation(Agent(ScriptedModel([calls, "ok"]), tools=[same]))
    asyncio.run(chat.send_message("go")).unwrap()
    assert [int(each.content) for each in results(chat.get_messages())] == list(range(2000))
