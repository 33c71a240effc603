"""`assert_promises` passes a good log, and names what is wrong with each kind of bad one."""

import pytest
from attrs import evolve

from support.walks import seeded_log
from turnfold import Agent, Group, ToolCall, ToolResult, run_loop, write_log
from turnfold.core import Config, Fault, Problem, ToolSpec
from turnfold.core.context import request
from turnfold.core.machine.transitions import calls, inputs
from turnfold.core.machine.tree import nest
from turnfold.core.values import events as e
from turnfold.core.values.config import SubagentSpec
from turnfold.core.values.messages import from_model, from_tool, said
from turnfold.testing import ScriptedModel, assert_promises, call
from turnfold.testing.promises import unpaired

TOOLS = (
    ToolSpec("charge"),
    ToolSpec("lookup", repeatable=True),
    ToolSpec("refund", guarded=True, approval_timeout=1),
    ToolSpec("export", background=True),
    ToolSpec("helper", subagent=SubagentSpec(asks=True)),
)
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


def inside(*events):
    """A subagent takes these steps."""
    started = e.ChildStarted("call:h", Config(tools=TOOLS), "Help")
    return [asks("helper", "h"), e.ToolStarted("h"), started, *nest(("call:h",), events)]


def exports(id):
    return [asks("export", id), e.CallScreened(id, False), e.CallBackgrounded(ToolResult(id, ""))]


DONE = [ANSWER, e.TurnEnded(1)]
DOWN = Problem("model_error", "it is down")
LOST, AGAIN = [asks("charge"), START, ends("unknown")], [asks("charge", "d"), e.ToolStarted("d")]
NOTICE = e.InputQueued(HELLO, call_id="c")
SHOWN = [asks("refund"), e.CallScreened("c", True, checked='{"order":7,"fee":0}')]
RELEASE = e.Configured(Config(tools=(evolve(TOOLS[2], schema="{}"),)))
OTHER = e.CallScreened("c", True, checked='{"order":7,"fee":5}', new_id="c-2")
EDIT = e.CallApproved("c", arguments='{"order":8}')

BROKEN = {
    "a subagent's reply before a result": (1, inside(asks("charge"), ANSWER), "have no result"),
    "a subagent left with a call open": (1, [*inside(asks("charge")), ends(id="h")], "subagent's"),
    "a call id of the parent's": (1, inside(asks("charge", "h")), "another agent"),
    "a reset over a background call": (1, [*exports("c"), *DONE, e.Reset()], "background calls"),
    "a timer that fires early": (
        2,
        [e.InputScheduled(HELLO, 9), e.InputQueued(HELLO, timer=5, at=8)],
        "1 ms early",
    ),
    "a subagent's charge after a crash": (
        3,
        [*inside(asks("charge"), START), CRASH, e.ChildStep("call:h", START)],
        "not repeatable",
    ),
    "a subagent's uncertain call made by its parent": (
        3,
        [
            *inside(asks("charge"), START, ends("unknown"), *DONE),
            *[ends(id="h"), asks("charge", "d"), e.ToolStarted("d")],
        ],
        "outcome is unknown",
    ),
    "a background call's doubt forgotten by its notice's turn": (
        3,
        [*exports("c"), *DONE, START, ends("unknown"), NOTICE, e.TurnStarted(), *exports("d")],
        "outcome is unknown",
    ),
    "a background call made twice": (3, [*exports("c"), *exports("d")], "under way"),
    "two notices": (3, [*exports("c"), START, ends(), NOTICE, NOTICE], "has had its notice"),
    "a deferred call run again": (
        3,
        [asks("lookup"), START, e.CallDeferred("c"), CRASH, START],
        "it was deferred",
    ),
    "no approval in a subagent": (4, inside(asks("refund"), SCREEN, START), "awaiting approval"),
    "a late approval": (4, [*SHOWN, evolve(APPROVE, at=1001)], "1 ms too late"),
    "an edit that is not checked": (4, [*SHOWN, EDIT, START], "it is edited"),
    "other arguments under one approval": (
        4,
        [*SHOWN, APPROVE, RELEASE, evolve(OTHER, needs_approval=False, new_id=None)],
        "other arguments than its approver saw",
    ),
    "a verdict under the old id": (4, [*SHOWN, RELEASE, OTHER, APPROVE], "now asked as 'c-2'"),
    "a release that clears a pending call": (
        4,
        [*SHOWN, RELEASE, evolve(SHOWN[1], needs_approval=False)],
        "cleared without one",
    ),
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
    "screening what has started": (
        4,
        [asks("refund"), SCREEN, APPROVE, START, SCREEN],
        "screened again",
    ),
    "repeating in a turn that nobody asked for after an answer": (
        3,
        [*LOST, e.TurnEnded(1, DOWN), e.InputQueued(HELLO), e.TurnStarted(), *AGAIN],
        "outcome is unknown",
    ),
    "repeating on a message from before the answer": (
        3,
        [*LOST, e.InputQueued(HELLO), *DONE, e.TurnStarted(), *AGAIN],
        "outcome is unknown",
    ),
    "repeating on an approval without a warning": (
        3,
        [*LOST, AGAIN[0], e.CallScreened("d", True), e.CallApproved("d"), AGAIN[1]],
        "outcome is unknown",
    ),
    "giving up in an outage": (
        2,
        [e.ModelFailed(Fault(DOWN, "transient"), retry_for_ms=60_000), e.TurnEnded(1, DOWN)],
        "could still come back",
    ),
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
    monkeypatch.setattr(calls, "take_over", lambda state, *_: inputs.drop_work(state))
    with pytest.raises(AssertionError, match=r"promise 2 .* the inbox should hold \['Hello'\]"):
        assert_promises(stamped([e.InputQueued(HELLO), CRASH]))


def test_a_core_that_dropped_a_timer_or_an_added_message_would_be_caught(monkeypatch):
    monkeypatch.setattr(inputs, "schedule", lambda state, event: state)
    monkeypatch.setattr(inputs, "add_message", lambda state, event: state)
    with pytest.raises(AssertionError, match=r"promise 2 .* timers should be .* \[5\]"):
        assert_promises(stamped([e.InputScheduled(HELLO, 9)]))
    with pytest.raises(AssertionError, match=r"promise 2 .* lacks the added message 'Psst'"):
        assert_promises(stamped([e.MessageAdded(said("user", "Psst")), *DONE]))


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


def test_it_takes_the_log_of_run_loop_and_a_groups():
    events, model = [], ScriptedModel([call("missing"), "Sorry"])
    run_loop([{"role": "user", "content": "Hi"}], [], model, on_event=events.append).unwrap()
    assert_promises(events)
    group = Group("Tea or coffee")
    group.add_agent(Agent(ScriptedModel([call("pour"), "Tea it is"]), tools=[pour]))
    group.add_message("Ada", "Tea")
    group.converse("assistant", "What now?").unwrap()
    assert_promises(log := group.events())
    at = next(it.seq for it in log if isinstance(getattr(it, "event", None), e.ToolStarted))
    with pytest.raises(AssertionError, match=f"promise 3 .* at event {at + 1} .* not repeatable"):
        assert_promises([*log[:at], evolve(log[at - 1], seq=at + 1, id="again")])


def pour(): ...


@pytest.mark.parametrize(
    ("intrusion", "how"),
    [
        (e.Configured(Config(name="payroll")), "'payroll' answers in a log of 'shop'"),
        (e.Configured(Config(name="shop"), owner="other"), "'other' answers in a log of 'shop'"),
        (e.Transferred("payroll", epoch=3), "a driver hands the conversation to 'payroll'"),
    ],
)
def test_another_agent_in_a_log_is_named(intrusion, how):
    def log_with(*events):
        own = [e.Opened(owner="shop"), e.Configured(Config(name="shop")), CRASH]
        return [evolve(event, seq=seq) for seq, event in enumerate([*own, *events], 1)]

    with pytest.raises(AssertionError, match=f"promise 8 .* at event 4 .*{how}"):
        assert_promises(log_with(intrusion))
    handed_over = e.Transferred("payroll", owner="payroll")
    assert_promises(log_with(handed_over, e.Configured(Config(name="payroll"))))
