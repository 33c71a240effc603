"""Making a history from outside fit for the log."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from returns.result import Success

from support.walks import quick
from turnfold import Message, ToolCall, ToolResult
from turnfold.core.context.pairing import (
    is_paired,
    pair,
    unanswered,
    uncertain_calls,
    unique_call_ids,
)
from turnfold.core.values.messages import Text, from_model, from_tool, said
from turnfold.testing.promises import unpaired

USER = said("user", "Hi")


def asks(*ids):
    return from_model(tuple(ToolCall(id, "add") for id in ids))


def result(id, content="3"):
    return from_tool(ToolResult(id, content))


def test_results_are_put_in_call_order():
    paired = pair([USER, asks("a", "b"), result("b"), result("a")])
    assert paired == Success((USER, asks("a", "b"), result("a"), result("b")))


def test_calls_that_share_an_id_each_keep_their_own_result():
    reply, first, second = pair([asks("a", "a"), result("a", "1"), result("a", "2")]).unwrap()
    ids = [call.id for call in reply.tool_calls]
    assert ids[0] == "a" != ids[1]
    assert [first, second] == [result(ids[0], "1"), result(ids[1], "2")]


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        ([result("a")], "the result for call 'a' follows no unanswered call"),
        ([USER, result("a")], "the result for call 'a' follows no unanswered call"),
        ([asks("a"), result("a"), result("a")], "the result for call 'a' follows no"),
        ([asks("a"), USER, result("a")], "call 'a' to add has no result straight after it"),
        ([USER, Message("tool_result", (Text("3"),))], "the result for call None"),
    ],
)
def test_broken_pairing_names_the_call(history, cause):
    problem = pair(history).failure()
    assert problem.kind == "invalid_input" and cause in problem.message


def test_trailing_calls_are_closed_and_stay_uncertain_until_the_user_speaks_after_an_answer():
    history = [USER, asks("a", "b"), result("a")]
    assert unanswered(history) == (ToolCall("b", "add"),)
    assert unanswered([]) == unanswered([*history, USER]) == ()
    closed = pair(history).unwrap()
    assert uncertain_calls(closed) == (ToolCall("b", "add"),)
    assert uncertain_calls([*closed, USER]) == (ToolCall("b", "add"),)
    assert uncertain_calls([*closed, said("assistant", "It may have."), USER]) == ()


def test_fresh_ids_suit_every_provider_and_good_ones_are_kept():
    message = from_model((Text("Adding"), *asks("", "taken", "good", "good").parts))
    empty, taken, good, again = (it.id for it in unique_call_ids(message, {"taken"}).tool_calls)
    assert good == "good" and len({empty, taken, again, good}) == 4
    assert all(len(id) == 9 and id.isalnum() for id in (empty, taken, again))


IDS = st.sampled_from(["a", "b", ""])
ITEMS = st.just(USER) | st.lists(IDS, min_size=1, max_size=3).map(lambda ids: asks(*ids))


@quick(100)
@given(st.lists(ITEMS | IDS.map(result), max_size=6), st.booleans())
def test_whatever_is_accepted_is_valid_and_stays_as_it_is(history, close_gaps):
    if (paired := pair(history, close_gaps=close_gaps).value_or(None)) is not None:
        assert list(unpaired(paired)) == []
        assert is_paired(paired)
    if list(unpaired(history)):
        assert not is_paired(history)
