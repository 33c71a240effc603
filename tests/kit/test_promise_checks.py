"""`assert_promises` passes a good log, and names what is wrong with each kind of bad one."""

import pytest
from attrs import evolve

from support.walks import seeded_log
from turnfold import Agent, Group, ToolCall, ToolResult, run_loop, write_log
from turnfold.core import Config, ToolSpec
from turnfold.core.context import request
from turnfold.core.machine.transitions import calls, inputs
from turnfold.core.values import events as e
from turnfold.core.values.messages import from_model, from_tool, said
from turnfold.testing import ScriptedModel, assert_promises, call
from turnfold.testing.promises import unpaired

TOOLS = (ToolSpec("charge"), ToolSpec("lookup", repeatable=True), ToolSpec("refund", guarded=True))
HELLO = said("user", "Hello")
BEGUN = [e.Opened(), e.Configured(Config(tools=TOOLS)), e.InputQueued(HELLO), e.TurnStarted()]
START, CRASH = e.ToolStarted("c"), e.DriverStarted()
SCREEN, APPROVE = e.CallScreened("c", True), e.CallApproved("c")
ANSWER = e.ModelReplied(said("assistant", "Hi"))


def asks(tool, id="c"):
    return e.ModelReplied(from_model((ToolCall(id, tool, {"order": 7}),)))


def ends(outcome="ran", id="c"):
    return e.ToolFinished(ToolResult(id, "done"), outcome)


def stamped(events):
    return [evolve(event, seq=seq) for seq, event in enumerate([*BEGUN, *events], 1)]


BROKEN = {
    "a reply before a result": (1, [asks("charge"), ANSWER], "have no result"),
    "two results": (1, [asks("charge"), START, ends(), ends()], "is no open call"),
    "a charge after a crash": (3, [asks("charge"), START, CRASH, START], "not repeatable"),
    "a second start without a crash": (3, [asks("lookup"), START, START], "without a crash"),
    "a fourth attempt": (3, [asks("lookup"), *[START, CRASH] * 3, START], "too often"),
    "a start after the result": (3, [asks("lookup"), START, ends(), CRASH, START], "no open call"),
    "an uncertain call made again": (
        3,
        [asks("charge"), START, ends("unknown"), asks("charge", "d"), e.ToolStarted("d")],
        "repeats a call whose outcome is unknown",
    ),
    "a started call said not to have run": (3, [asks("charge"), START, ends("not_run")], "started"),
    "a result out of nothing": (3, [asks("charge"), ends()], "never started"),
    "no screening": (4, [asks("refund"), START], "not screened"),
    "no approval": (4, [asks("refund"), SCREEN, START], "awaiting approval"),
    "a denial ignored": (4, [asks("refund"), SCREEN, e.CallDenied("c"), START], "it is denied"),
    "two approvals": (4, [asks("refund"), SCREEN, APPROVE, APPROVE], "gets a verdict"),
    "asking twice": (4, [asks("refund"), SCREEN, APPROVE, SCREEN], "screened again"),
    "an old driver": (5, [CRASH, CRASH, e.Nudged("Go", epoch=5)], "wrote after"),
    "an impossible event": (6, [e.Opened()], "cannot be replayed"),
    "an event stored twice": (6, [e.Paused(id="a"), e.Paused(id="a")], "appended twice"),
    "a value of the wrong type": (6, [e.Resumed(reopens=None)], "does not read back"),
    "text that cannot be stored": (6, [e.Transferred("\ud800")], "does not read back"),
}


@pytest.mark.parametrize(("promise", "events", "how"), BROKEN.values(), ids=BROKEN)
def test_a_broken_promise_is_named_with_its_event(promise, events, how):
    log = stamped(events)
    with pytest.raises(AssertionError, match=rf"promise {promise} .* at event {len(log)} .*{how}"):
        assert_promises(log)
    assert_promises(log[:-1])


def test_a_core_that_dropped_queued_input_would_be_caught(monkeypatch):
    monkeypatch.setattr(calls, "take_over", lambda state, now: inputs.drop_work(state))
    with pytest.raises(AssertionError, match=r"promise 2 .* the inbox should hold \['Hello'\]"):
        assert_promises(stamped([e.InputQueued(HELLO), CRASH]))


def test_a_core_that_cut_requests_short_would_be_caught(monkeypatch):
    monkeypatch.setattr(request, "window_start", lambda state: state.history.length - 1)
    with pytest.raises(AssertionError, match=r"promise 1 .* out of place\n.* not sent 'Hello'"):
        assert_promises(stamped([asks("charge"), START, ends(), ANSWER]))


def test_each_fault_of_pairing_is_found():
    asking, result = asks("charge").message, from_tool(ToolResult("c", "done"))
    assert list(
        unpaired([HELLO, asking, result, asking, HELLO, result, asks("charge", "d").message])
    ) == [
        "the call id 'c' is used twice",
        "call 'c' has no result straight after it",
        "the result of 'c' is out of place",
        "call 'd' has no result",
    ]


def test_a_long_list_of_breaches_is_cut_short():
    with pytest.raises(AssertionError, match=r"\nand 4 more$"):
        assert_promises(stamped([e.Paused(id="a")] * 15))


def test_it_reads_a_file_and_reports_one_that_it_cannot(tmp_path):
    path = tmp_path / "log.jsonl"
    with pytest.raises(AssertionError, match=r"log\.jsonl"):
        assert_promises(path)
    write_log(seeded_log(1), path)
    assert_promises(path)
    write_log(stamped([asks("refund"), START]), path)
    with pytest.raises(AssertionError, match="promise 4"):
        assert_promises(str(path))


def test_it_takes_the_log_of_run_loop_and_refuses_a_groups():
    events, model = [], ScriptedModel([call("missing"), "Sorry"])
    run_loop([{"role": "user", "content": "Hi"}], [], model, on_event=events.append).unwrap()
    assert_promises(events)
    group = Group("Tea or coffee")
    group.add_agent(Agent(model))
    group.add_message("Ada", "Tea")
    with pytest.raises(ValueError, match="a group's log"):
        assert_promises(group.events())
