"""Reading an export: ours, other people's shapes, and all that can be wrong with one."""

import json

import pytest

from support.walks import seeded_log, states_of
from turnfold import ToolCall, ToolResult
from turnfold.core import Problem, State, ValueSet, reduce, replay
from turnfold.core.log.exports import export, read_export, read_initial
from turnfold.core.machine.intents import begin_with, closed
from turnfold.core.values.messages import Text, from_model, from_tool, said

HI = {"role": "user", "content": "Hi"}
CALL = {"id": "c1", "name": "add", "arguments": {"a": 1}}


def seed(state, messages):
    return begin_with(state, read_initial(messages))


def of(*messages, **rest):
    return {"messages": list(messages), **rest}


def nested(depth):
    value = {}
    for _ in range(depth):
        value = {"a": value}
    return value


INVALID = {
    "not JSON": ("{", "Expecting"),
    "a number": (7, "an object with a list of messages"),
    "no messages": ({"state": {}}, "an object with a list of messages"),
    "a message as text": (of(HI, "Hi"), "message 1: it is not an object"),
    "an unknown role": (of({"role": "robot", "content": "Hi"}), "message 0"),
    "a number as content": (of({"role": "user", "content": 7}), "message 0"),
    "a part of no type": (of({"role": "user", "parts": [{}]}), "message 0: parts"),
    "a broken call row": (of({"role": "tool_call", "content": "{"}), "not a well-formed tool_call"),
    "toolCalls as text": (of({"role": "assistant", "toolCalls": "add"}), "list of objects"),
    "a call without a name": (of({"role": "assistant", "toolCalls": [{"id": "c"}]}), "name is"),
    "a result without an id": (of({"role": "tool", "content": "3"}), "call_id is missing"),
    "a lone result": (of(HI, {"role": "tool", "toolCallId": "c9", "content": "3"}), "'c9'"),
    "a broken block": (of({"role": "user", "content": [7]}), "message 0"),
    "a list as state": (of(state=[1]), "state must be an object"),
    "text as metadata": (of(metadata="x"), "metadata must be an object"),
    "state that JSON cannot hold": (of(state={"a": object()}), "cannot be written as JSON"),
    "state nested too deep": (of(state=nested(200)), "nested more than 100"),
    "a negative count": (of(analytics={"turnCount": -1}), "turnCount is out of range"),
    "an endless duration": (of(analytics={"duration": float("inf")}), "out of range"),
    "a count as text": (of(analytics={"turn_count": "3"}), "turn_count: expected int"),
}


@pytest.mark.parametrize(("data", "cause"), INVALID.values(), ids=INVALID)
def test_a_bad_export_is_refused_with_its_cause(data, cause):
    problem = read_export(data)
    assert problem.kind == "invalid_input"
    assert cause in problem.message


def test_an_export_from_a_newer_release_says_to_upgrade():
    assert read_export(of(version=2)).kind == "unsupported_log"


@pytest.mark.parametrize("encode", [str, "\ufeff{}\r\n".format, lambda it: it.encode("utf-8-sig")])
def test_json_text_reads_like_its_data(encode):
    assert read_export(encode(json.dumps(of(HI)))).messages == (said("user", "Hi"),)


ASKS = from_model((ToolCall("c1", "add", {"a": 1}),))
ANSWERED = (ASKS, from_tool(ToolResult("c1", "3")))
OPENAI_CALL = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": '{"a":1}'}}
SHAPES = {
    "camelCase": [
        {"role": "assistant", "content": None, "toolCalls": [CALL]},
        {"role": "tool", "toolCallId": "c1", "content": "3"},
    ],
    "rows": [
        {"role": "tool_call", "content": json.dumps(CALL)},
        {"role": "tool_result", "content": '{"call_id":"c1","content":"3"}'},
    ],
    "chat completions": [
        {"role": "assistant", "content": None, "tool_calls": [OPENAI_CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "3"},
    ],
    "values": ANSWERED,
}


@pytest.mark.parametrize("rows", SHAPES.values(), ids=SHAPES)
def test_each_shape_gives_the_same_history(rows):
    assert read_export(of(*rows)).messages == ANSWERED


def test_plain_blocks_and_null_content_are_text():
    blocks = {"role": "user", "content": [{"type": "text", "text": "Hi"}]}
    imported = read_export(of(blocks, {"role": "assistant", "content": None}))
    assert [(it.role, it.text) for it in imported.messages] == [("user", "Hi"), ("assistant", "")]


def test_calls_in_rows_of_their_own_are_one_reply_and_gaps_are_closed():
    first = {"role": "assistant", "content": "Adding", "toolCalls": [CALL]}
    second = {"role": "tool_call", "content": json.dumps(CALL | {"id": "c2"})}
    reply, *results, last = read_export(of(first, second, HI)).messages
    assert reply.parts[0] == Text("Adding") and [it.id for it in reply.tool_calls] == ["c1", "c2"]
    assert ["outcome unknown" in it.tool_result.content for it in results] == [True, True]
    assert last == said("user", "Hi")


def test_counters_are_taken_as_given_and_otherwise_counted():
    given = {"avgResponseTime": 12.6, "duration": 90, "turnCount": 4}
    analytics = read_export(of(HI, HI, analytics=given)).analytics
    assert (analytics.avg_response_time_ms, analytics.duration_ms) == (13, 90)
    assert (analytics.turn_count, analytics.user_message_count) == (4, 2)


def test_initial_messages_keep_the_state_and_are_checked():
    assert seed(replay([ValueSet("state", "a", "1")]).unwrap(), [HI])[0].state == '{"a":1}'
    assert seed(replay(seed(State(), [HI])).unwrap(), [HI]).kind == "busy"
    cause = "initial_messages cannot be used: message 0: it is not an object"
    assert seed(State(), ["Hi"]) == Problem("invalid_input", cause)


def test_any_state_survives_export_and_import():
    for state in (state for n in range(8) for state in states_of(seeded_log(n))[::7]):
        data = json.loads(json.dumps(export(state, "Be brief.", now=0)))
        after = reduce(State(), read_export(data)).unwrap()
        assert after.messages == closed(state).messages
        assert (after.setup.values, after.setup.metadata) == (
            state.setup.values,
            state.setup.metadata,
        )
        assert after.setup.imported_system == "Be brief."
        assert after.analytics.message_count == state.analytics.message_count
        assert after.analytics.usage == state.analytics.usage
