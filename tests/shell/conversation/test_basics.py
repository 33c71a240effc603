"""Sending, state, history modes, analytics, ending, and export."""

import asyncio
import gc
import json
import weakref

import attrs
import pytest

from support.agents import add, echo, refund_tool, results, said
from turnfold import Agent, AsyncConversation, Conversation, Image, LoopError, ToolContext
from turnfold.core import Fault, Problem, needs_user_input, replay
from turnfold.testing import ScriptedModel, call


def conversation(script, *, tools=(add,), **options):
    model = ScriptedModel(script)
    return Conversation(Agent(model, instructions="Be brief.", tools=tools), **options), model


def test_a_second_message_has_the_first_as_context():
    chat, model = conversation(["Hello!", "Qubits."])
    reply = chat.send_message("Hi").unwrap()
    assert (reply.content, reply.role, reply.status) == ("Hello!", "assistant", "done")
    chat.send_message(["Explain this", Image(url="https://example.invalid/a.png")]).unwrap()
    assert model.requests[1].system == "Be brief."
    assert [each.text for each in model.requests[1].messages] == ["Hi", "Hello!", "Explain this"]
    assert [each.role for each in chat.get_messages()][:3] == ["system", "user", "assistant"]


def test_three_turns_with_one_tool_call_count_6_3_3_1_3():
    chat, _ = conversation(["Hi", "Sure", call("add", a=50, b=50), "100"])
    replies = [chat.send_message(text).unwrap() for text in ("Hello!", "Math?", "25 * 4?")]
    assert [each.name for each in replies[2].tool_calls] == ["add"]
    seen = chat.get_analytics()
    assert (
        seen.message_count,
        seen.user_message_count,
        seen.assistant_message_count,
        seen.tool_call_count,
        seen.turn_count,
        seen.is_active,
    ) == (6, 3, 3, 1, 3, True)
    assert seen.usage.total_tokens == sum(each.usage.total_tokens for each in replies) > 0
    assert seen.duration_ms == chat.events()[-1].at - chat.events()[0].at


@pytest.mark.parametrize("blank", ["", " \n", []])
def test_a_blank_message_is_refused(blank):
    chat, model = conversation([])
    assert chat.send_message(blank).failure().kind == "invalid_input"
    assert model.requests == []


def test_a_second_empty_reply_ends_the_turn_and_is_not_sent_again():
    chat, model = conversation(["", " ", "ok"])
    assert chat.send_message("a").unwrap().content == " "
    assert needs_user_input(replay(chat.events()).unwrap())
    chat.send_message("b").unwrap()
    assert [each.role for each in model.requests[2].messages] == ["user", "user"]


def test_a_repeated_key_gives_the_first_reply():
    chat, model = conversation(["first", "second"])
    assert chat.send_message("a", key="k") == chat.send_message("a", key="k")
    assert len(model.requests) == 1


def test_state_nests_and_is_seen_while_metadata_is_not():
    def peek(context: ToolContext) -> str:
        return f"{context.state['user']['name']} {context.user_id} {context.conversation_id}"

    chat, model = conversation([call("peek"), "ok"], tools=[peek], id="c1", user_id="u1")
    chat.update_state("user.name", "Alice").unwrap()
    chat.update_state("conversation.topic", "support").unwrap()
    chat.update_metadata("plan", "secret-tier").unwrap()
    chat.send_message("What's my name?").unwrap()
    assert chat.get_state() == {"user": {"name": "Alice"}, "conversation": {"topic": "support"}}
    assert "Alice" in model.requests[0].system
    assert "secret-tier" not in repr(model.requests)
    assert results(chat.get_messages())[0].content == "Alice u1 c1"


def test_state_can_be_kept_from_the_model():
    model = ScriptedModel(["ok"])
    chat = Conversation(Agent(model, share_state=False))
    chat.update_state("card", "4111")
    chat.send_message("hi").unwrap()
    assert model.requests[0].system == ""


@pytest.mark.parametrize(("key", "value"), [("a.b", 1), ("", 1), ("b", object()), ("c..d", 1)])
def test_a_bad_state_change_fails_and_loses_nothing(key, value):
    chat, _ = conversation([])
    chat.update_state("a", "text")
    assert chat.update_state(key, value).failure().kind == "invalid_input"
    assert chat.get_state() == {"a": "text"}


def test_history_modes_change_the_request_and_not_the_log():
    chat, model = conversation(lambda _: "ok")

    def sent(text):
        chat.send_message(text).unwrap()
        assert model.requests[-1].system == "Be brief."
        return [each.text for each in model.requests[-1].messages]

    sent("a")
    sent("b")
    chat.set_history_mode("none")
    assert sent("c") == ["c"]
    chat.set_history_mode("last-n", 3)
    assert sent("d") == ["c", "ok", "d"]
    chat.set_history_mode("full")
    assert tuple(chat.get_history_mode()) == ("full", 3)
    assert len(sent("e")) == 9
    with pytest.raises(ValueError, match="last-n"):
        chat.set_history_mode("recent")
    with pytest.raises(ValueError, match="at least 1"):
        chat.set_history_mode("last-n", 0)


@pytest.mark.parametrize(
    ("limit", "roles"),
    [
        (1, ["user"]),
        (3, ["assistant", "user"]),
        (4, ["tool_call", "tool_result", "assistant", "user"]),
    ],
)
def test_a_window_never_parts_a_call_from_its_result(limit, roles):
    script = [call("add", a=1, b=2), "3", "ok"]
    chat, model = conversation(script, history_mode="last-n", history_limit=limit)
    chat.send_message("add")
    chat.send_message("thanks")
    assert len(model.requests[1].messages) == 3  # the current turn is whole
    assert [each.role for each in model.requests[2].messages] == roles


def test_the_history_mode_is_kept_on_reopening_unless_another_is_given(store_location):
    where = {"id": "c", "store": store_location}
    conversation(["ok"], history_mode="none", **where)[0].send_message("hi")
    assert conversation([], **where)[0].get_history_mode().mode == "none"
    assert conversation([], history_mode="full", **where)[0].get_history_mode().mode == "full"


def test_the_last_turn_completes_and_then_the_conversation_ends():
    ends = []
    chat, _ = conversation(echo, max_turns=2, on_complete=ends.append)
    assert [chat.send_message(text).unwrap().content for text in "ab"] == ["a", "b"]
    assert chat.send_message("c").failure().kind == "ended"
    assert chat.resume().failure().kind == "ended"
    chat.end_conversation().unwrap()
    assert [(each.turn_count, each.is_active) for each in ends] == [(2, False)]


def test_reset_keeps_the_prompt_and_the_mode_and_reopens():
    chat, _ = conversation(echo, history_mode="last-n")
    chat.update_state("a", 1)
    chat.send_message("old")
    chat.end_conversation()
    chat.reset_conversation().unwrap()
    assert [each.role for each in chat.get_messages()] == ["system"]
    assert (chat.get_state(), chat.get_analytics().message_count) == ({}, 0)
    assert chat.get_history_mode().mode == "last-n"
    assert chat.send_message("new").unwrap().content == "new"


def test_a_failed_turn_is_reopened_by_resume_or_left_by_a_send():
    chat, _ = conversation([call("add", a=1, b=2), OSError("down"), "3", OSError("down"), echo])
    error = chat.send_message("add").failure()
    assert (error.kind, len(error.messages)) == ("model_error", 3)
    reply = chat.resume().unwrap()
    assert (reply.content, len(reply.tool_calls)) == ("3", 1)
    assert chat.resume().unwrap() == reply
    chat.send_message("a")
    assert chat.send_message("b").unwrap().content == "a+b"


@pytest.mark.parametrize("budget", [{"max_tool_calls": 2}, {"max_total_tokens": 100}])
def test_a_budget_ends_the_turn_with_every_call_answered(budget):
    ledger = []
    model = ScriptedModel(lambda request: call("refund", order=str(len(request.messages))))
    chat = Conversation(Agent(model, tools=[refund_tool(ledger)], **budget))
    assert chat.send_message("go").failure().kind == "budget_exceeded"
    assert len(ledger) == 2
    assert len(results(chat.get_messages())) == chat.get_analytics().tool_call_count


def test_typed_output_is_validated_and_sent_back_a_bounded_number_of_times():
    @attrs.frozen
    class Ticket:
        priority: int

    model = ScriptedModel(["soon", '```json\n{"priority": 2}\n```', "no", "no", "no"])
    chat = Conversation(Agent(model, output_type=Ticket))
    assert chat.send_message("triage").unwrap().output == Ticket(2)
    assert "priority" in model.requests[0].system
    assert "JSON" in model.requests[1].messages[-1].text
    assert chat.send_message("again").failure().kind == "invalid_output"
    assert (len(model.requests), chat.get_analytics().user_message_count) == (5, 2)


def test_an_export_restores_everything_counters_included():
    chat, _ = conversation([call("add", a=1, b=2), "3"])
    chat.update_state("user.name", "Alice")
    chat.update_metadata("plan", "pro")
    chat.send_message(["add", Image(b"GIF89a")])
    exported = json.loads(json.dumps(chat.export_conversation()))

    other, _ = conversation(["We were adding."])
    other.import_conversation(exported).unwrap()
    assert other.get_messages() == chat.get_messages()
    assert other.export_conversation() | {"exported_at": 0} == exported | {"exported_at": 0}
    other.send_message("What were we discussing?").unwrap()
    assert other.get_analytics().turn_count == 2


def test_the_camel_case_form_imports():
    asked = {"toolCallId": "t1", "toolName": "add", "args": {"a": 1, "b": 2}}
    chat, _ = conversation([])
    data = {
        "messages": [
            {"role": "user", "content": "add"},
            {"role": "assistant", "content": None, "toolCalls": [asked]},
            {"role": "tool", "content": "3", "tool_call_id": "t1"},
            {"role": "assistant", "content": "3"},
        ],
        "state": {"a": 1},
        "metadata": {},
        "analytics": {"turnCount": 7, "duration": 15000, "avgResponseTime": 5000.4},
        "exportedAt": 1,
    }
    chat.import_conversation(data).unwrap()
    seen = chat.get_analytics()
    assert (seen.turn_count, seen.duration_ms, seen.avg_response_time_ms) == (7, 15000, 5000)
    assert results(chat.get_messages())[0].content == "3"


@pytest.mark.parametrize(
    "broken",
    [
        None,
        {"messages": [{"role": "wizard", "content": "x"}]},
        {"messages": [{"role": "tool", "tool_call_id": "nobody", "content": "x"}]},
        {"messages": [], "state": []},
        {"messages": [], "analytics": {"turn_count": "many"}},
        {"messages": [], "version": 2},
    ],
)
def test_a_broken_import_changes_nothing(broken):
    chat, _ = conversation(["ok"])
    chat.send_message("hi")
    before = chat.events()
    assert chat.import_conversation(broken).failure().kind in ("invalid_input", "unsupported_log")
    assert chat.events() == before


def test_a_conversation_is_found_again_and_only_by_its_user(store_location):
    where = {"id": "c", "store": store_location}
    with conversation(["ok"], user_id="ann", **where)[0] as chat:
        chat.send_message("nul \0 and \ud83d")
    with conversation([], **where)[0] as again:
        assert said(again.get_messages()) == ["nul \0 and \ufffd"]
        assert again.events() == chat.events()
    with pytest.raises(RuntimeError, match="closed"):
        again.send_message("hi")

    intruder, _ = conversation([], user_id="bob", **where)
    error = intruder.send_message("hi").failure()
    assert (error.kind, error.messages) == ("invalid_input", [])
    with pytest.raises(LoopError, match="user_id"):
        intruder.get_messages()


def test_a_fork_goes_its_own_way(store_location):
    chat, _ = conversation(echo, store=store_location)
    chat.send_message("a")
    at = chat.events()[-1].seq
    chat.send_message("b")
    with chat.fork(at).unwrap() as fork:
        fork.send_message("c").unwrap()
        assert (said(fork.get_messages()), said(chat.get_messages())) == (["a", "c"], ["a", "b"])
        assert chat.fork(at, id=fork.id).failure().kind == "conflict"
    assert chat.fork(999).failure().kind == "invalid_input"


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_rejected_message_stays_out_of_requests_after_an_import(goes_on):
    chat, _ = conversation([Fault(Problem("model_error", "cannot take that"), "rejected"), "ok"])
    chat.send_message("poison")
    if goes_on:
        chat.send_message("fine").unwrap()
    other, model = conversation(["ok"])
    other.import_conversation(chat.export_conversation()).unwrap()
    other.send_message("more").unwrap()
    assert "poison" in said(other.get_messages())
    assert said(model.requests[0].messages) == ["fine"] * goes_on + ["more"]


def test_a_history_is_freed_with_its_conversation_and_does_not_wait_for_the_collector():
    async def talk():
        async with AsyncConversation(Agent(ScriptedModel(["Hello!"]))) as chat:
            (await chat.send_message("Hi")).unwrap()
            return weakref.ref(chat.events()[-1])

    gc.disable()
    try:
        assert asyncio.run(talk())() is None
    finally:
        gc.enable()
