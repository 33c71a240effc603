import asyncio
import contextvars
import copy
import json
import threading

import anthropic
import pytest
from returns.result import Failure, Success

from support.agents import add, refund_tool, user
from turnfold import LoopError, ToolContext, arun_loop, read_log, run_loop, tool, write_log
from turnfold.core import replay
from turnfold.testing import ScriptedModel, call


def asks(*calls, stop="tool_use"):
    blocks = [{"type": "tool_use", "id": id, "name": name, "input": it} for id, name, it in calls]
    return {"role": "assistant", "content": blocks, "stop_reason": stop}


def says(text, stop="end_turn"):
    return {"role": "assistant", "content": [{"type": "text", "text": text}], "stop_reason": stop}


def chat(finish="stop", **message):
    return {"choices": [{"message": {"role": "assistant", **message}, "finish_reason": finish}]}


def chat_call(id, name, arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


class Callback:
    def __init__(self, *responses):
        self.responses, self.seen = list(responses), []

    def __call__(self, messages):
        self.seen.append(messages)
        response = self.responses.pop(0)
        if isinstance(response, Exception):
            raise response
        return response


def test_given_messages_come_back_untouched_and_followed_by_the_new():
    messages = [{"role": "user", "content": "1+2?", "mine": {"tag": 1}}]
    original = copy.deepcopy(messages)
    callback = Callback(asks(("t1", "add", {"a": 1, "b": 2})), says("3"))
    transcript = run_loop(messages, [add], callback).unwrap()

    assert messages == original == transcript[:1]
    assert [each["role"] for each in transcript] == ["user", "assistant", "user", "assistant"]
    assert transcript[2]["content"][0].items() >= {"tool_use_id": "t1", "content": "3"}.items()
    assert [len(seen) for seen in callback.seen] == [1, 3]  # each list was the callback's to keep
    assert json.loads(json.dumps(transcript)) == transcript


def test_the_form_follows_the_response_and_keeps_unknown_fields():
    first = chat(tool_calls=[chat_call("c1", "add", '{"a":1,"b":2}')], reasoning_content="hm")
    transcript = run_loop([user("hi")], [add], Callback(first, chat(content="3"))).unwrap()
    assert transcript[1]["reasoning_content"] == "hm"
    assert transcript[2] == {"role": "tool", "tool_call_id": "c1", "content": "3"}


def test_a_callback_may_return_a_result():
    assert run_loop([user("hi")], [], Callback(Success(says("yo")))).unwrap()[-1]["content"]
    error = run_loop([user("hi")], [], Callback(Failure("no route"))).failure()
    assert (error.kind, error.messages) == ("model_error", [user("hi")])
    assert "no route" in error.message


def test_a_callback_that_raises_is_not_retried_and_shows_no_key():
    cause = ConnectionError("overloaded, key sk-ant-0123456789abcdef")
    callback = Callback(asks(("t1", "add", {"a": 1, "b": 2})), cause)
    error = run_loop([user("hi")], [add], callback).failure()
    assert (error.kind, len(error.messages), len(callback.seen)) == ("model_error", 3, 2)
    assert error.__cause__ is cause
    assert "overloaded" in str(error)
    assert "0123456789" not in str(error)


def test_unwrap_shows_the_error_as_its_cause():
    with pytest.raises(Exception, match=r"^$") as caught:
        run_loop([user("hi")], [], Callback("nonsense")).unwrap()
    assert isinstance(caught.value.__cause__, LoopError)


@pytest.mark.parametrize(
    ("response", "kind"),
    [
        (None, "invalid_response"),
        ({"surprise": 1}, "invalid_response"),
        ({"type": "error", "error": {"type": "overloaded_error", "message": "x"}}, "model_error"),
        ({"error": {"message": "prompt is too long"}}, "context_overflow"),
        (says("I will not", stop="refusal"), "refused"),
    ],
)
def test_a_response_that_is_no_answer_fails_with_its_kind(response, kind):
    error = run_loop([user("hi")], [], Callback(response)).failure()
    assert (error.kind, error.messages[0]) == (kind, user("hi"))


def test_max_iterations_counts_model_calls_and_the_transcript_continues():
    model = ScriptedModel([call("add", a=1, b=1), call("add", a=2, b=2), "done"])
    error = run_loop([user("go")], [add], model, max_iterations=2).failure()
    assert (error.kind, len(model.requests), len(error.messages)) == ("max_iterations", 2, 5)
    assert run_loop(error.messages, [add], model).unwrap()[:5] == error.messages


def test_a_truncated_call_never_runs_and_its_text_is_kept():
    ledger = []
    cut = chat("length", content="Let me", tool_calls=[chat_call("c", "refund", '{"order":"7"')])
    error = run_loop([user("hi")], [refund_tool(ledger)], Callback(cut)).failure()
    assert (error.kind, ledger) == ("truncated", [])
    assert error.messages[1:] == [{"role": "assistant", "content": "Let me"}]

    callback = Callback(chat(content="finish"))
    run_loop(error.messages, [], callback).unwrap()
    assert callback.seen[0][-1]["role"] == "user"


def test_bad_calls_become_error_results_that_help():
    def boom() -> None:
        raise KeyError("nope")

    calls = [
        chat_call("1", "missing", "{}"),
        chat_call("2", "add", "{"),
        chat_call("3", "add", '{"a": "x"}'),
        chat_call("4", "boom", ""),
    ]
    callback = Callback(chat(tool_calls=calls), chat(content="sorry"))
    transcript = run_loop([user("hi")], [add, boom], callback).unwrap()
    unknown, unparsed, invalid, raised = (each["content"] for each in transcript[2:6])
    assert "add, boom" in unknown
    assert unparsed.endswith(": {")
    assert "int" in invalid
    assert "KeyError" in raised
    assert transcript[1]["tool_calls"][1]["function"]["arguments"] == "{}"


def test_empty_repeated_and_reused_ids_each_get_their_own_result():
    one = {"a": 1, "b": 0}
    first = asks(("", "add", one), ("x", "add", {"a": 2, "b": 0}), ("x", "add", {"a": 3, "b": 0}))
    callback = Callback(first, asks(("x", "add", {"a": 4, "b": 0})), says("ok"))
    transcript = run_loop([user("hi")], [add], callback).unwrap()
    blocks = [block for message in transcript[1:-1] for block in message["content"]]
    asked = {each["id"]: str(each["input"]["a"]) for each in blocks if "input" in each}
    answered = {each["tool_use_id"]: each["content"] for each in blocks if "input" not in each}
    assert asked == answered
    assert len(asked) == 4
    assert "" not in asked


@pytest.mark.parametrize(
    "messages",
    [
        [user("hi"), asks(("lost", "add", {})), user("well?")],
        [user([{"type": "tool_result", "tool_use_id": "lost", "content": "3"}])],
        [user("hi"), {"role": "tool", "tool_call_id": "lost", "content": "3"}],
        [
            user("hi"),
            asks(("ok", "add", {}), ("lost", "add", {})),
            user([{"type": "tool_result", "tool_use_id": "ok", "content": "3"}]),
        ],
    ],
)
def test_broken_pairing_is_invalid_input_that_names_the_call(messages):
    error = run_loop(messages, [add], Callback()).failure()
    assert (error.kind, error.messages) == ("invalid_input", messages)
    assert "lost" in error.message


@pytest.mark.parametrize("messages", [[], "hi", None, [1], [{"content": "no role"}]])
def test_what_is_no_history_is_invalid_input(messages):
    assert run_loop(messages, [], Callback()).failure().kind == "invalid_input"


def test_a_trailing_call_is_never_run_even_if_the_model_asks_again():
    ledger = []
    messages = [user("refund 7"), asks(("old", "refund", {"order": "7"}))]
    callback = Callback(asks(("new", "refund", {"order": "7"})), says("I will check"))
    transcript = run_loop(messages, [refund_tool(ledger)], callback).unwrap()
    assert ledger == []
    assert transcript[2]["content"][0]["tool_use_id"] == "old"
    assert "outcome unknown" in transcript[2]["content"][0]["content"]
    assert "not run" in transcript[4]["content"][0]["content"]


def test_an_empty_reply_ends_the_run_and_is_left_out():
    callback = Callback({"role": "assistant", "content": [], "stop_reason": "end_turn"})
    assert run_loop([user("hi")], [], callback).unwrap() == [user("hi")]


def test_a_paused_turn_is_sent_again_unchanged_but_not_for_ever():
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
    paused = {"role": "assistant", "content": [search], "stop_reason": "pause_turn"}
    callback = Callback(paused, says("found"))
    run_loop([user("hi")], [], callback).unwrap()
    assert callback.seen[1][1:] == [{"role": "assistant", "content": [search]}]

    error = run_loop([user("hi")], [], lambda _: paused, max_iterations=100).failure()
    assert "paused 11 times" in error.message


def test_calls_run_together_up_to_a_bound_and_answer_in_call_order():
    running, peak = 0, 0

    async def slow(n: int) -> int:
        nonlocal running, peak
        running += 1
        peak = max(peak, running)
        await asyncio.sleep((20 - n) / 2000)
        running -= 1
        return n

    model = ScriptedModel([[call("slow", n=n) for n in range(20)], "ok"])
    transcript = run_loop([user("go")], [slow], model).unwrap()
    assert [int(block["content"]) for block in transcript[2]["content"]] == list(range(20))
    assert peak == 8


def test_a_call_that_timed_out_is_not_repeated_however_it_is_spelled():
    release, started = threading.Event(), []

    @tool(timeout=0.05)
    def pay(amount: float, currency: str = "EUR") -> None:
        started.append(amount)
        release.wait(30)

    again = [call("pay", amount=5.0, currency="EUR"), call("pay", amount="5")]
    model = ScriptedModel([call("pay", amount=5), again, "unsure"])
    transcript = run_loop([user("pay")], [pay], model).unwrap()
    release.set()
    timed_out = transcript[2]["content"][0]
    assert (timed_out["tool_use_id"], timed_out["is_error"]) == ("call_1", True)
    assert "may have taken effect" in timed_out["content"]
    assert all("not run" in block["content"] for block in transcript[4]["content"])
    assert len(started) <= 1


def test_a_repeatable_call_may_be_tried_again_after_a_timeout():
    waits = [60, 0]

    @tool(timeout=0.2, repeatable=True)
    async def look() -> str:
        await asyncio.sleep(waits.pop(0))
        return "found"

    model = ScriptedModel([call("look"), call("look"), "ok"])
    assert run_loop([user("go")], [look], model).unwrap()[4]["content"][0]["content"] == "found"


def test_a_huge_result_is_capped_before_it_is_stored():
    def dump() -> str:
        return "head" + "x" * 20_000_000 + "tail"

    events = []
    run_loop([user("go")], [dump], ScriptedModel([call("dump"), "ok"]), on_event=events.append)
    content = next(each.result.content for each in events if each.type == "tool_finished")
    assert (len(content), content[:4], content[-4:]) == (100_000, "head", "tail")
    assert "truncated" in content


@pytest.mark.parametrize(
    ("approve", "refunds"),
    [(None, []), (lambda call: False, []), (lambda call: 1 / 0, []), (lambda call: True, ["7"])],
)
def test_a_guarded_call_is_denied_unless_approve_says_yes(approve, refunds):
    ledger = []
    model = ScriptedModel([call("refund", order="7"), "ok"])
    tools = [refund_tool(ledger, needs_approval=True)]
    result = run_loop([user("go")], tools, model, approve=approve).unwrap()[2]["content"][0]
    assert (ledger, result["is_error"]) == (refunds, not refunds)


def test_callbacks_see_each_call_and_the_events_replay(tmp_path):
    seen, events = [], []
    run_loop(
        [user("go \ud800 \0 \u2028")],
        [add],
        ScriptedModel([call("add", a=1, b=2), "3"]),
        on_tool_call=lambda call: seen.append((call.name, call.arguments)),
        on_tool_result=lambda result: seen.append(result.content),
        on_event=events.append,
    ).unwrap()
    assert seen == [("add", {"a": 1, "b": 2}), "3"]
    write_log(events, tmp_path / "run.jsonl")
    assert read_log(tmp_path / "run.jsonl").unwrap() == events
    messages = replay(events).unwrap().messages
    assert (messages[0].text, messages[-1].text) == ("go \ufffd \0 \u2028", "3")


def test_tools_get_deps_a_key_and_the_callers_context_variables():
    tenant, seen = contextvars.ContextVar("tenant"), []

    def plain(context: ToolContext) -> None:
        seen.append((tenant.get(), context.deps, context.idempotency_key))

    async def awaited(context: ToolContext) -> None:
        plain(context)

    tenant.set("acme")
    model = ScriptedModel([[call("plain"), call("awaited")], "ok"])
    run_loop([user("go")], [plain, awaited], model, deps="db").unwrap()
    assert [each[:2] for each in seen] == [("acme", "db")] * 2
    assert len({each[2] for each in seen}) == 2


def test_the_blocking_form_works_inside_a_running_loop_and_inside_a_tool():
    threads = []

    def callback(messages):
        threads.append(threading.current_thread())
        return says("inner")

    async def nested() -> str:
        return run_loop([user("hi")], [], callback).unwrap()[-1]["content"][0]["text"]

    async def notebook():
        run_loop([user("hi")], [], callback).unwrap()
        return run_loop([user("go")], [nested], ScriptedModel([call("nested"), "ok"])).unwrap()

    assert asyncio.run(notebook())[2]["content"][0]["content"] == "inner"
    assert threads[0] is threading.current_thread()


def test_arun_loop_takes_plain_and_async_callbacks():
    async def answer(messages):
        return asks(("t", "add", {"a": 1, "b": 2})) if len(messages) == 1 else says("3")

    for callback in (answer, lambda m: answer(m), lambda m: asyncio.run(answer(m))):
        assert len(asyncio.run(arun_loop([user("hi")], [add], callback)).unwrap()) == 4


def test_programmer_mistakes_raise_at_once():
    with pytest.raises(ValueError, match="max_iterations"):
        run_loop([user("hi")], [], Callback(), max_iterations=0)
    with pytest.raises(ValueError, match="two tools"):
        run_loop([user("hi")], [add, tool(lambda: 1, name="add")], Callback())
    with pytest.raises(TypeError, match="a model is"):
        run_loop([user("hi")], [], None)


def test_a_callback_that_edits_its_messages_leaves_the_callers_alone():
    def mark(messages):
        messages[0]["content"][0]["cache_control"] = {"type": "ephemeral"}
        return says("ok")

    block = anthropic.types.TextBlock(type="text", text="a")
    messages = [user([block, {"type": "text", "text": "b"}])]
    original = copy.deepcopy(messages)
    transcript = run_loop(messages, [], mark).unwrap()
    assert messages == original
    assert json.loads(json.dumps(transcript))[0]["content"][0]["text"] == "a"


def test_a_given_result_of_an_unknown_kind_still_reaches_a_model():
    found = {"type": "search_result", "title": "Returns policy"}
    result = {"type": "tool_result", "tool_use_id": "t", "content": [found]}
    model = ScriptedModel(["ok"])
    run_loop([user("hi"), asks(("t", "search", {})), user([result])], [], model).unwrap()
    assert json.loads(model.requests[0].messages[-1].tool_result.content) == found


@pytest.mark.parametrize("quoted", ["made/up+key", "made%2Fup%2Bkey", "sk-made-up-too"])
def test_a_callbacks_error_shows_no_key_in_any_spelling(monkeypatch, quoted):
    def refuse(messages):
        raise PermissionError(f"bad key {quoted}")

    monkeypatch.setenv("SOME_API_KEY", "made/up+key")
    assert run_loop([user("hi")], [], refuse).failure().message.endswith("bad key [hidden]")
