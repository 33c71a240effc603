"""`ScriptedModel`, and that it can be had without Hypothesis."""

import subprocess
import sys

import pytest

import turnfold.testing
from turnfold import Agent, Conversation, Delta
from turnfold.core import Fault, Problem
from turnfold.testing import ScriptedModel, call


def add(a: int, b: int) -> int:
    return a + b


def send(model, text="Hello"):
    with Conversation(Agent(model, tools=[add])) as chat:
        return chat.send_message(text)


def test_a_list_is_one_reply_and_each_call_gets_an_id():
    model = ScriptedModel([["Adding", call("add", a=1, b=2), call("add", a=3, b=4)], "3 and 7"])
    reply = send(model).unwrap()
    assert (reply.content, [it.id for it in reply.tool_calls]) == ("3 and 7", ["call_1", "call_2"])
    assert [it.tool_result.content for it in model.requests[1].messages[-2:]] == ["3", "7"]


def test_a_function_of_the_request_may_be_plain_or_async():
    async def shout(request):
        return request.messages[-1].text.upper()

    assert send(ScriptedModel(shout)).unwrap().content == "HELLO"
    assert send(ScriptedModel([lambda it: it.tools[0].name])).unwrap().content == "add"


def test_a_transient_fault_is_retried():
    busy = Fault(Problem("model_error", "busy"), "transient", retry_after_ms=0)
    assert send(ScriptedModel([busy, "Hi"])).unwrap().content == "Hi"


@pytest.mark.parametrize(
    ("script", "cause"),
    [([], "run out of replies"), ([OSError("down")], "OSError: down"), ([7], "not int")],
)
def test_what_cannot_be_a_reply_fails_the_turn(script, cause):
    assert cause in send(ScriptedModel(script)).failure().message


def test_text_streams_word_by_word():
    with Conversation(Agent(ScriptedModel("One two three"))) as chat:
        pieces = [it.text for it in chat.stream_message("Count") if isinstance(it, Delta)]
    assert pieces == ["One", " two", " three"]


def test_without_hypothesis_the_rest_works_and_the_error_names_the_extra():
    program = """
import sys
sys.modules["hypothesis"] = None
from turnfold.testing import ScriptedModel, assert_promises, assert_replays, call
try:
    from turnfold.testing import event_logs
except ImportError as error:
    print(error)
"""
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert "event_logs needs `pip install 'turnfold[testing]'`" in run.stdout


def test_every_export_exists_and_nothing_else_does():
    assert all(callable(getattr(turnfold.testing, name)) for name in turnfold.testing.__all__)
    assert not hasattr(turnfold.testing, "event_log")
