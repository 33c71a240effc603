import asyncio
import threading

import pytest

from support.agents import add, echo, said
from support.fake_provider import FakeProvider, Say
from turnfold import Agent, AsyncConversation, Conversation, Delta
from turnfold.testing import ScriptedModel, call

GROUPS = {
    "loop": "conversation_started message_sent response_received conversation_ended",
    "manager": "user_message_added agent_response_processed tool_execution reset",
    "history": "message_added tool_response_added cleared",
    "context": "state_changed metadata_changed reset",
}


def recording(calls):
    def recorder(name):
        return lambda *args: calls.append((name, args))

    return {
        group: {f"on_{name}": recorder(f"{group}.{name}") for name in names.split()}
        for group, names in GROUPS.items()
    }


def adding():
    return Agent(ScriptedModel([call("add", a=1, b=2), "It is 3."]), tools=[add])


def test_every_handler_fires_in_log_order_and_never_on_reopening(tmp_path):
    calls, where = [], {"id": "s1", "store": tmp_path / "chat.db", "user_id": "u1"}
    with Conversation(adding(), handlers=recording(calls), **where) as chat:
        chat.update_state("user.name", "Alice")
        chat.update_metadata("plan", "pro")
        chat.send_message("1+2?")
        chat.end_conversation()
        chat.reset_conversation()
    Conversation(adding(), handlers=recording(calls), **where).refresh()

    assert [name for name, _ in calls] == [
        "loop.conversation_started",
        "context.state_changed",
        "context.metadata_changed",
        "loop.message_sent",
        "history.message_added",
        "manager.user_message_added",
        "history.message_added",
        "history.message_added",
        "manager.tool_execution",
        "history.tool_response_added",
        "history.message_added",
        "manager.agent_response_processed",
        "loop.response_received",
        "loop.conversation_ended",
        "history.cleared",
        "context.reset",
        "manager.reset",
    ]
    given = dict(calls)
    text, context = given["loop.message_sent"]
    assert (text, context.user_id, context.session_id) == ("1+2?", "u1", "s1")
    assert given["context.state_changed"] == ("user.name", "Alice")
    name, arguments, result = given["manager.tool_execution"]
    assert (name, arguments, result.content) == ("add", {"a": 1, "b": 2}, "3")
    assert given["loop.response_received"][0].content == "It is 3."
    assert given["loop.conversation_ended"][0].turn_count == 1


@pytest.mark.parametrize("handlers", [{"lop": {}}, {"loop": {"onMessageSent": print}}])
def test_an_unknown_handler_raises(handlers):
    with pytest.raises(ValueError, match=r"lop|onMessageSent"):
        Conversation(adding(), handlers=handlers)


def test_one_tool_turn_reports_its_progress_before_the_tool_runs():
    seen = []

    def get_weather() -> str:
        return seen[-1].metadata["tool_name"]

    agent = Agent(ScriptedModel([call("get_weather"), "Sunny"]), tools=[get_weather])
    Conversation(agent, on_progress=seen.append).send_message("Paris?").unwrap()
    assert [each.type for each in seen] == [
        "thinking",
        "tool_execution",
        "tool_result",
        "thinking",
        "complete",
    ]
    assert seen[2].metadata["result"] == "get_weather"
    assert all(each.message and each.timestamp for each in seen)


def test_initial_messages_come_before_the_first():
    async def greet(context):
        await chat.update_state("returning", context.user_id)
        earlier = [{"role": "user", "content": "before"}, {"role": "assistant", "content": "yes"}]
        return {"initial_messages": earlier}

    async def main():
        await asyncio.gather(chat.send_message("a"), chat.send_message("b"))

    handlers = {"loop": {"on_conversation_started": greet}}
    chat = AsyncConversation(Agent(ScriptedModel(echo)), user_id="u1", handlers=handlers)
    asyncio.run(main())
    assert said(chat.get_messages()) == ["before", "a", "b"]
    assert chat.get_state() == {"returning": "u1"}


def test_a_handler_that_raises_is_reported_and_the_turn_is_whole():
    errors = []
    chat = Conversation(adding(), on_message=lambda _: 1 / 0, on_error=errors.append)
    assert chat.send_message("1+2?").unwrap().content == "It is 3."
    assert [(each.kind, type(each.__cause__)) for each in errors] == [
        ("handler_error", ZeroDivisionError)
    ]


def test_a_failed_turn_is_reported_even_if_on_error_raises(caplog):
    progress = []
    agent = Agent(ScriptedModel([OSError("down")]))
    chat = Conversation(agent, on_error=lambda error: 1 / 0, on_progress=progress.append)
    assert chat.send_message("hi").failure().kind == "model_error"
    assert progress[-1].type == "error"
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("is_async", [False, True])
def test_handlers_and_tools_may_append_but_not_wait_for_a_turn(is_async):
    refused, changed = [], []

    def meddle(*_: object) -> None:
        chat.update_state("count", chat.get_state().get("count", 0) + 1).unwrap()
        with pytest.raises(RuntimeError, match="submit") as caught:
            chat.send_message("again")
        refused.append(caught.value)

    def plain() -> None:
        meddle()

    async def awaited() -> None:
        meddle()

    async def on_message(reply):
        meddle()

    async def on_state_changed(key, value):
        changed.append(value)

    agent = Agent(ScriptedModel([call("plain"), call("awaited"), "ok"]), tools=[plain, awaited])
    chat = Conversation(
        agent,
        on_message=on_message if is_async else meddle,
        handlers={"context": {"on_state_changed": on_state_changed}},
    )
    chat.send_message("go").unwrap()
    assert (len(refused), changed) == (3, [1, 2, 3])


def test_plain_handlers_run_on_the_calling_thread():
    threads = set()
    note = lambda _: threads.add(threading.current_thread())  # noqa: E731
    Conversation(adding(), on_progress=note, on_delta=note).send_message("1+2?").unwrap()
    assert threads == {threading.current_thread()}


def test_deltas_come_before_the_reply():
    seen = []

    async def slowly(item):
        await asyncio.sleep(0.001)
        seen.append(item.text if isinstance(item, Delta) else "reply")

    chat = AsyncConversation(adding(), on_delta=slowly, on_message=slowly)
    asyncio.run(chat.send_message("1+2?"))
    assert seen == ["It", " is", " 3.", "reply"]


@pytest.mark.parametrize("option", ["on_delta", "on_progress"])
def test_ctrl_c_inside_a_handler_cancels_the_turn(option):
    interrupts = [KeyboardInterrupt()]

    def interrupted(_):
        if interrupts:
            raise interrupts.pop()

    with FakeProvider([Say("one two", cut=-2, stall=True)]) as provider:
        chat = Conversation(Agent(provider.model()), **{option: interrupted})
        with pytest.raises(KeyboardInterrupt):
            chat.send_message("hi")
    assert chat.events()[-1].problem.kind == "cancelled"
