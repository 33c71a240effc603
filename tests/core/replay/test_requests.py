"""The request of any step, rebuilt from the log, is the one that the provider received."""

import json
import os
import subprocess
import sys
import threading

import pytest
from attrs import evolve

from support.agents import add, user
from support.fake_provider import DIALECTS, Call, FakeProvider, Say
from support.recordings import eventful, model_calls, seqs_of
from turnfold import Agent, Conversation, Group, Summarizer, run_loop, write_log
from turnfold.core import (
    Config,
    ModelFailed,
    ModelSpec,
    ToolFinished,
    TurnStarted,
    request_at,
    request_body,
)
from turnfold.core.values import events as e
from turnfold.core.values.messages import said
from turnfold.testing import ScriptedModel, call

REBUILD = """
import sys
from turnfold import read_log
from turnfold.core import request_at, request_body
events = read_log(sys.argv[1]).unwrap()
for seq in sys.argv[2:]:
    sys.stdout.buffer.write(request_body(request_at(events, int(seq)).unwrap()) + b"\\n")
"""


def body_at(events, seq):
    return request_body(request_at(events, seq).unwrap())


@pytest.mark.parametrize("index", range(3), ids=DIALECTS)
def test_every_body_is_rebuilt_here_and_in_another_process(index, tmp_path):
    events, bodies = eventful(DIALECTS[index], DIALECTS[index - 1], tmp_path / "store.db")
    seqs = model_calls(events)
    calls = [events[seq - 1] for seq in seqs]
    assert any(isinstance(each, ModelFailed) for each in calls)
    assert any(each.model for each in calls) and any(each.streamed for each in calls)
    assert any(each.basis < each.seq - 1 for each in calls), "nobody appended in mid-call"
    assert [body_at(events, seq) for seq in seqs] == bodies

    write_log(events, tmp_path / "log.jsonl")
    other_seed = str(index + 1) if os.environ.get("PYTHONHASHSEED") != str(index + 1) else "9"
    printed = subprocess.check_output(
        [sys.executable, "-c", REBUILD, tmp_path / "log.jsonl", *map(str, seqs)],
        env=os.environ | {"PYTHONHASHSEED": other_seed},
    )
    assert printed.splitlines() == bodies


def test_between_calls_the_request_is_the_latest_one_begun(tmp_path):
    events, bodies = eventful("anthropic", "openai", tmp_path / "store.db")
    for body, seq in zip(bodies, model_calls(events), strict=True):
        in_flight = range(events[seq - 1].basis + 1, seq + 1)
        assert {body_at(events, each) for each in in_flight} == {body}
    first_result = seqs_of(events, ToolFinished)[0]  # its sibling is still open
    assert body_at(events, first_result) == bodies[1]
    assert body_at(events, len(events)) == bodies[-1]


def test_a_call_that_was_cancelled_left_no_event_and_is_still_rebuilt():
    with FakeProvider([Say("Too late.", gate=threading.Event())]) as provider:
        with Conversation(Agent(provider.model("openai"))) as chat:
            sender = threading.Thread(target=chat.send_message, args=["Hello"])
            sender.start()
            provider.wait_for(lambda: provider.bodies)
            assert chat.cancel().unwrap()
            sender.join()
            events = chat.events()
        assert not model_calls(events)
        assert [body_at(events, len(events))] == provider.bodies


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_with_no_outcome_streams_if_its_model_says_so(stream):
    configured = e.Configured(Config(models=(ModelSpec("openai", "m", "openai", stream=stream),)))
    events = [e.Opened(), configured, e.InputQueued(said("user", "Hi")), TurnStarted()]
    assert request_at(events, 4).unwrap().stream is stream


def test_a_run_loop_log():
    events = []
    with FakeProvider([Call("add", {"a": 1, "b": 2}), "3"]) as provider:
        messages = [{"role": "system", "content": "Be brief."}, user("1 + 2?")]
        run_loop(messages, [add], provider.model("openai"), on_event=events.append).unwrap()
    assert [body_at(events, seq) for seq in model_calls(events)] == provider.bodies


def test_a_group_log_with_its_summaries():
    script = [Call("add", {"a": 1, "b": 2}), "It is three.", "Surely it is not.", "They differ."]
    with FakeProvider(script) as provider:
        with Group("sums", summarizer=Summarizer(threshold=5)) as group:
            group.add_agent(Agent(provider.model("anthropic"), name="Ada", tools=[add]))
            group.add_agent(Agent(provider.model("openai-responses"), name="Bob"))
            group.run(["Ada", "Bob"], "Go on.").unwrap()
            events = group.events()
        seqs = [each.seq for each in events if hasattr(getattr(each, "event", None), "basis")]
        assert [body_at(events, seq) for seq in seqs] == provider.bodies
        assert len(seqs) == 4


@pytest.fixture
def scripted():
    model = ScriptedModel([call("add", a=1, b=2), "3"])
    with Conversation(Agent(model, instructions="Add.", tools=[add])) as chat:
        chat.send_message("1 + 2?").unwrap()
        return chat.events(), model.requests


def test_a_model_without_a_wire_format_gets_neutral_json(scripted):
    events, requests = scripted
    assert [request_at(events, seq).unwrap() for seq in model_calls(events)] == requests
    body = json.loads(body_at(events, len(events)))
    assert (body["model"], body["system"], body["tools"][0]["name"]) == ("scripted", "Add.", "add")
    assert body["messages"][-1] == {
        "role": "tool_result",
        "parts": [{"type": "tool_result", "call_id": "call_1", "content": "3"}],
    }


@pytest.mark.parametrize("seq", [0, -1, 99, "5", True])
def test_a_seq_outside_the_log_is_refused(scripted, seq):
    assert "there is no event" in request_at(scripted[0], seq).failure().message


def test_before_the_first_turn_there_is_no_request(scripted):
    events, _ = scripted
    seq = seqs_of(events, TurnStarted)[0] - 1
    assert request_at(events, seq).failure().message == f"no request had been made by event {seq}"


@pytest.mark.parametrize("change", [{"basis": 99}, {"basis": -1}, {"model": 3}])
def test_a_call_that_cannot_have_been_made_is_a_corrupt_log(scripted, change):
    events, _ = scripted
    seq = model_calls(events)[0]
    events[seq - 1] = evolve(events[seq - 1], **change)
    problem = request_at(events, seq).failure()
    assert problem.kind == "corrupt_log" and f"event {seq} " in problem.message
