import asyncio
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.groups import asked, group_of, lines, speaker
from turnfold import (
    Agent,
    AsyncGroup,
    Conversation,
    Group,
    LoopError,
    Summarizer,
    read_log,
    write_log,
)
from turnfold.adapters.stores.opening import open_store
from turnfold.core import GroupState, decode_event, encode_event, replay, request_at
from turnfold.core.groups import events as g
from turnfold.core.groups import is_group_log
from turnfold.core.groups.decider import Plan, decide
from turnfold.core.values import events as e
from turnfold.testing import ScriptedModel, call

PRELUDE = """
import os, signal, sys
from turnfold import *
from turnfold.testing import ScriptedModel, call
def die(*_): os.kill(os.getpid(), signal.SIGKILL)
stored = {"id": "g", "store": sys.argv[1]}
"""


def elsewhere(store, code):
    command = [sys.executable, "-c", PRELUDE + code, str(store)]
    return subprocess.run(command, capture_output=True, text=True, timeout=100)


def killed_while_paying(store):
    code = """
def pay() -> None:
    print("paid", flush=True)
    die()
group = Group("tides", **stored)
group.add_agent(Agent(ScriptedModel([call("pay")]), name="Ann", tools=[pay]))
group.add_message("Host", "Pay up.")
group.converse("Ann", "Go.")
"""
    child = elsewhere(store, code)
    assert (child.returncode, child.stdout) == (-signal.SIGKILL, "paid\n"), child.stderr


def test_a_speech_killed_in_a_tool_is_finished_without_running_it_again(store_location):
    killed_while_paying(store_location)
    paid = []

    def pay() -> None:
        paid.append(True)

    ann, bob = speaker("Ann", call("pay"), "I will check.", tools=[pay]), speaker("Bob", "Do.")
    with group_of(bob, id="g", store=store_location) as group:
        error = group.converse("Bob", "Go.").failure()
        assert error.kind == "unknown_agent" and "'Ann'" in error.message
        group.add_agent(ann)
        group.converse("Bob", "Go.").unwrap()

    assert paid == []
    prompt, _, result = ann.model.requests[0].messages
    assert "Host: Pay up." in prompt.content and "outcome unknown" in result.content
    assert "Ann: I will check." in asked(bob)
    assert [entry.speaker for entry in group.conversation_history] == ["Host", "Ann", "Bob"]


def test_a_reset_ends_an_interrupted_speech_without_its_agent(tmp_path):
    killed_while_paying(tmp_path / "g.db")
    with group_of(speaker("Bob", "Hi."), id="g", store=tmp_path / "g.db") as group:
        group.reset_conversation().unwrap()
        assert group.resume().unwrap() is None
        assert group.converse("Bob", "Go.").unwrap().content == "Hi."


def test_a_new_group_has_nothing_to_resume():
    assert group_of().resume().unwrap() is None


def test_a_summariser_killed_half_way_loses_nothing(store_location):
    code = """
group = Group("tides", summarizer=Summarizer(ScriptedModel(die), threshold=3), **stored)
group.add_message("Host", "one two")
group.add_message("Guest", "three four")
"""
    assert elsewhere(store_location, code).returncode == -signal.SIGKILL
    policy = Summarizer(ScriptedModel(["Counting."]), threshold=3)
    with Group("tides", summarizer=policy, id="g", store=store_location) as group:
        assert lines(group.conversation_history) == [("Host", "one two"), ("Guest", "three four")]
        assert group.maybe_summarize_conversation().unwrap() is True
        assert lines(group.conversation_history) == [("summary", "Counting.")]


def test_objects_and_processes_take_turns_and_lose_nothing(store_location):
    """Each speaker says how many lines it saw, so any overlap would repeat a number."""
    code = """
count = lambda request: f"saw {request.messages[0].content.count(': saw')}"
with Group("tides", **stored) as group:
    group.add_agent(Agent(ScriptedModel(count), name="Far"))
    print(flush=True)
    for _ in range(8):
        group.converse("Far", "Go.").unwrap()
"""

    async def count(request):
        await asyncio.sleep(0.002)
        return f"saw {request.messages[0].content.count(': saw')}"

    def talk(name):
        with group_of(Agent(ScriptedModel(count), name=name), id="g", store=store_location) as it:
            for _ in range(8):
                it.converse(name, "Go.").unwrap()

    command = [sys.executable, "-c", PRELUDE + code, store_location]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child, ThreadPoolExecutor() as pool:
        child.stdout.readline()
        list(pool.map(talk, ["Ann", "Bob"]))
    assert child.returncode == 0
    with Group("tides", id="g", store=store_location) as group:
        assert [it.text for it in group.conversation_history] == [f"saw {n}" for n in range(24)]


def test_a_holder_that_has_lost_the_lock_stops():
    async def main():
        store = open_store(None)
        first, rival = (AsyncGroup("tides", id="g", store=store) for _ in range(2))
        stalled, overtaken = asyncio.Event(), asyncio.Event()

        async def stall(request):
            stalled.set()
            await overtaken.wait()
            return "Stale."

        first.add_agent(speaker("Ann", stall))
        rival.add_agent(speaker("Ann", "Finished.", "Next."))
        speech = asyncio.create_task(first.converse("Ann", "Go."))
        await stalled.wait()
        await store.unlock("g")
        (await rival.converse("Ann", "Go.")).unwrap()
        overtaken.set()
        assert (await speech).failure().kind == "lock_lost"
        assert [entry.text for entry in first.conversation_history] == ["Finished.", "Next."]

    asyncio.run(main())


def test_a_conversation_and_a_group_are_not_mistaken_for_each_other(any_store):
    agent = speaker("Ann", "Hi.")
    Conversation(agent, id="c", store=any_store).send_message("Hi.").unwrap()
    Group("tides", id="g", store=any_store).add_message("Host", "Hi.").unwrap()
    before = asyncio.run(any_store.list_logs())
    assert {log.id: log.kind for log in before} == {"c": "conversation", "g": "group"}

    with pytest.raises(LoopError, match="not a group's log"), Group("t", id="c", store=any_store):
        pass
    error = Group("t", id="c", store=any_store).add_message("Host", "Hi.").failure()
    assert "not a group's log" in error.message
    error = Conversation(agent, id="g", store=any_store).send_message("Hi.").failure()
    assert "open its id with Group" in error.message
    assert asyncio.run(any_store.list_logs()) == before


def test_the_log_replays_and_rebuilds_every_request(tmp_path):
    def add(a: int, b: int) -> int:
        return a + b

    ann = speaker("Ann", call("add", a=1, b=2), "It is 3.", "Ann added.", "Bye.", tools=[add])
    group = group_of(ann)
    group.add_message("Host", "Add\nthem.")
    group.converse("Ann", "{{conversation}} / {{conversation}}")
    group.summarize_conversation()
    group.converse("Ann", "Close.")
    write_log(group.events(), tmp_path / "g.jsonl")
    events = read_log(tmp_path / "g.jsonl").unwrap()

    assert events == group.events() and is_group_log(events)
    state = replay(events).unwrap()
    assert isinstance(state, GroupState) and state.history == group.conversation_history
    assert state.usage.input_tokens == group.total_tokens_sent
    speakers = [each.speaker for each in events if isinstance(each, g.EpisodeStarted)]
    assert speakers == ["Ann", "summary", "Ann"]
    replies = [it.seq for it in events if getattr(it, "event", it).type == "model_replied"]
    assert [request_at(events, seq).unwrap() for seq in replies] == ann.model.requests

    code = "print(len(read_log(sys.argv[1]).unwrap()))"
    assert elsewhere(tmp_path / "g.jsonl", code).stdout == f"{len(events)}\n"
    assert "next position is 3" in str(replay(events[:2] + events[3:]).failure())


@pytest.mark.parametrize("template", ["Go.", "{{conversation}} Go."])
def test_the_log_grows_linearly(template):
    group = group_of(Agent(ScriptedModel(lambda _: "word " * 200), name="Ann"))

    def size_after(speeches):
        group.run(["Ann"] * speeches, template).unwrap()
        return sum(len(encode_event(event)) for event in group.events())

    half = size_after(20)
    assert size_after(20) < 2.05 * half


def record(seq, type, **data):
    return json.dumps({"v": 1, "seq": seq, "id": f"e{seq}", "at": 0, "type": type, "data": data})


def test_the_stored_format_stays_readable():
    log = [
        record(1, "group_topic_set", topic="tides"),
        record(2, "group_line_added", speaker="Old", text="gone"),
        record(3, "group_reset"),
        record(4, "group_line_added", speaker="Host", text="long"),
        record(5, "group_summarized", text="short", upto=1),
        record(6, "group_line_added", speaker="Guest", text="a\r\nb"),
        record(7, "group_episode_started", speaker="Ann", prompt=["<", ">"]),
        record(8, "group_step", event={"type": "imported", "data": {"messages": []}}),
    ]
    speech = replay(decode_event(line).unwrap() for line in log).unwrap().episode.state
    assert speech.messages[0].content == "<summary: short\nGuest: a\n  b>"


def spoken_log():
    group = group_of(speaker("Ann", "Hi."))
    group.converse("Ann", "Go.").unwrap()
    return group.events()


@pytest.mark.parametrize(
    ("after", "event", "reason"),
    [
        ("group_topic_set", g.GroupStep(e.Opened()), "it cannot happen in a group now"),
        ("turn_ended", e.Paused(), "it cannot happen in a group now"),
        ("turn_started", g.GroupReset(), "'Ann' has not finished speaking"),
        ("turn_started", g.EpisodeStarted("Bob", ("Go.",)), "'Ann' has not finished speaking"),
        ("turn_ended", g.GroupStep(e.ToolStarted("c1")), "outside a turn"),
        ("turn_ended", g.GroupSummarized(" ", 1), "the summary is empty"),
        ("turn_ended", g.GroupSummarized("Greetings.", 2), "the history has no entry 2"),
        ("turn_ended", g.GroupSummarized("Greetings.", 0), "the history has no entry 0"),
    ],
)
def test_an_event_out_of_place_is_rejected(after, event, reason):
    events = spoken_log()
    last = next(each.seq for each in events if getattr(each, "event", each).type == after)
    log = [*events[:last], event]
    rejected = replay(log).failure()
    assert rejected.event == event and reason in rejected.reason


def test_the_repr_of_a_state_leaves_out_what_was_said():
    events = spoken_log()
    assert repr(replay(events).unwrap()) == f"<GroupState seq={len(events)} entries=1>"


@pytest.mark.parametrize(
    ("inner", "kind"),
    [
        ({"type": "group_reset", "data": {}}, "corrupt_log"),
        ({"type": "from_the_future", "data": {}}, "unsupported_log"),
        ({"type": "paused"}, "corrupt_log"),
        ({"type": [], "data": {}}, "corrupt_log"),
        (None, "corrupt_log"),
    ],
)
def test_a_bad_step_is_refused(inner, kind):
    assert decode_event(record(1, "group_step", event=inner)).failure().kind == kind


def test_a_group_whose_speech_is_no_longer_the_latest_stops():
    group = Group("tides")
    group.add_agent(speaker("Ann", "One.", "Two."))
    for _ in range(2):
        group.converse("Ann", "Go.").unwrap()
    first = next(event for event in group.events() if event.type == "group_episode_started")
    command, _ = decide(
        replay(group.events()).unwrap(), Plan(speakers=frozenset(), playing=first.seq)
    )
    assert command.problem.kind == "lock_lost"
