"""One case for each reason why `reduce` rejects an event."""

import pytest
from returns.result import Failure

from turnfold import Message, ToolCall, ToolResult
from turnfold.core import Config, Fault, Problem, Rejected, State, ToolSpec, reduce, replay
from turnfold.core.values import events as e
from turnfold.core.values.config import HistoryMode
from turnfold.core.values.messages import from_model, from_tool, said

PROBLEM = Problem("model_error", "no")
CALL = ToolCall("c1", "refund")
ASKS, RESULT = from_model((CALL,)), ToolResult("c1", "done")
HELLO, ANSWER = said("user", "Hello"), said("assistant", "Hi")

# Logs that end in each phase.
OPEN = [e.Opened(), e.Configured(Config(tools=(ToolSpec("refund", guarded=True),)))]
QUEUED = [*OPEN, e.InputQueued(HELLO, key="k")]
IN_TURN = [*QUEUED, e.TurnStarted()]
NEW_CALL = [*IN_TURN, e.ModelReplied(ASKS)]
AWAITING = [*NEW_CALL, e.CallScreened("c1", True)]
APPROVED = [*AWAITING, e.CallApproved("c1")]
RUNNING = [*APPROVED, e.ToolStarted("c1")]
FINISHED = [*RUNNING, e.ToolFinished(RESULT)]
ANSWERED = [*FINISHED, e.ModelReplied(ANSWER), e.TurnEnded(1)]  # user, call, result, answer
HALF_DONE = [
    *IN_TURN,
    e.ModelReplied(from_model((CALL, ToolCall("c2", "refund")))),
    e.ToolFinished(RESULT, "not_run"),
]
TIMED = [*OPEN, e.InputScheduled(HELLO, 9, key="t")]
DEFERRED = [*RUNNING, e.CallDeferred("c1")]
SENT_AWAY = [*APPROVED, e.CallBackgrounded(RESULT)]
NOTICE = e.InputQueued(HELLO, call_id="c1")
ANNOUNCED = [*SENT_AWAY, e.ToolStarted("c1"), e.ToolFinished(RESULT), NOTICE]
CHILD, CHUNK = e.ChildStarted("call:c1", Config(), "Help"), e.Chunk(1, 0, 100)
DELEGATED = [*RUNNING, CHILD]
CHILD_ENDED = [*DELEGATED, e.ChildStep("call:c1", e.TurnEnded(1, PROBLEM))]
FAILED = [*IN_TURN, e.TurnEnded(1, PROBLEM)]
WORKFLOW = [e.Opened(), e.Configured(Config(program="workflow")), *IN_TURN[2:]]
HALTED = [*WORKFLOW, e.ProgramFailed(PROBLEM)]


class GroupEvent(e.Event):
    @property
    def type(self):  # not a plain string, so that the codec never takes it for a stored type
        return "group_topic_set"


CASES = {
    # Any event.
    "a gap in seq": (OPEN, e.Paused(seq=4), "the next position is 3"),
    "an old driver": ([*OPEN, *[e.DriverStarted()] * 2], e.Paused(epoch=3), "a newer driver"),
    "after the end": ([*OPEN, e.Ended()], e.InputQueued(HELLO), "has ended"),
    "an abstract event": (OPEN, e.Event(), "outside a turn"),
    "a group's event": (OPEN, GroupEvent(), "a group's log"),
    "opened twice": (OPEN, e.Opened(), "outside a turn"),
    # Input.
    "input as the assistant": (OPEN, e.InputQueued(ANSWER), "input is a user message"),
    "input with a call": (OPEN, e.InputQueued(Message("user", (CALL,))), "input is a user"),
    "blank input": (OPEN, e.InputQueued(said("user", " \n")), "empty"),
    "input without parts": (OPEN, e.InputQueued(Message("user", ())), "empty"),
    "a used key": (QUEUED, e.InputQueued(HELLO, key="k"), "the key 'k' has been used"),
    "a key with an empty part": (OPEN, e.ValueSet("state", "a..b", "1"), "empty part"),
    "a value that is not JSON": (OPEN, e.ValueSet("metadata", "a", "{"), "Expecting"),
    "a key through a number": (
        [*OPEN, e.ValueSet("state", "a", "1")],
        e.ValueSet("state", "a.b", "2"),
        "not an object",
    ),
    "a window of nothing": (OPEN, e.HistoryModeSet(HistoryMode("last-n", 0)), "cannot happen"),
    "a blank timer": (OPEN, e.InputScheduled(said("user", " "), 9), "empty"),
    "a timer under a used key": (QUEUED, e.InputScheduled(HELLO, 9, key="k"), "has been used"),
    "a timer that was never set": (TIMED, e.InputQueued(HELLO, timer=2), "no timer was set"),
    "a timer that fires twice": (
        [*TIMED, e.InputQueued(HELLO, timer=3)],
        e.InputQueued(HELLO, timer=3),
        "no timer was set",
    ),
    "taking back what is not queued": (IN_TURN, e.Unqueued((3,)), "still queued"),
    "dropping an unknown timer": (TIMED, e.Unscheduled("k"), "no timer has the key 'k'"),
    "guarding what is not queued": (IN_TURN, e.InputGuarded(e.Guarded(), 3), "no message from"),
    "guarding it to a blank": (QUEUED, e.InputGuarded(e.Guarded(), 3, said("user", "")), "empty"),
    "adding a call": (OPEN, e.MessageAdded(ASKS), "input is a user message"),
    "adding under another role": (OPEN, e.MessageAdded(said("transfer", "Hi")), "input is a user"),
    "adding a blank answer": (OPEN, e.MessageAdded(said("assistant", " ")), "empty"),
    # Turns.
    "preparing outside a turn": (OPEN, e.Prepared("Be brief"), "outside a turn"),
    "a final answer with calls open": (RUNNING, e.Answered("Done"), "while calls are open"),
    "a turn without messages": (OPEN, e.TurnStarted(), "nothing to answer"),
    "a turn within a turn": (IN_TURN, e.TurnStarted(), "at this point of a turn"),
    "steering without a steer": ([*IN_TURN, e.InputQueued(HELLO)], e.Steered(), "no queued"),
    "steering between call and result": (RUNNING, e.Steered(), "while calls are open"),
    "a nudge between call and result": (RUNNING, e.Nudged("Go on"), "while calls are open"),
    "ending another turn": (IN_TURN, e.TurnEnded(2, PROBLEM), "turn 2 is not running"),
    "ending without an answer": (IN_TURN, e.TurnEnded(1), "has no answer"),
    "ending with a call open": (RUNNING, e.TurnEnded(1, PROBLEM), "while calls are open"),
    "ending a turn twice": (ANSWERED, e.TurnEnded(1), "outside a turn"),
    "a check without an answer": (IN_TURN, e.AnswerChecked(), "at this point of a turn"),
    "reopening before any turn": (OPEN, e.Resumed(reopens=True), "did not fail"),
    "reopening an answered turn": (ANSWERED, e.Resumed(reopens=True), "did not fail"),
    "reopening after a reset": ([*FAILED, e.Reset()], e.Resumed(reopens=True), "did not fail"),
    "reopening a running turn": (IN_TURN, e.Resumed(reopens=True), "at this point of a turn"),
    "a reset within a turn": (IN_TURN, e.Reset(), "at this point of a turn"),
    "the end within a turn": (IN_TURN, e.Ended(), "at this point of a turn"),
    # Replies.
    "a reply outside a turn": (OPEN, e.ModelReplied(ANSWER), "outside a turn"),
    "a reply before the results": (RUNNING, e.ModelReplied(ANSWER), "while calls are open"),
    "a reply from no model": (IN_TURN, e.ModelReplied(ANSWER, model=1), "no model 1"),
    "a fault from no model": (IN_TURN, e.ModelFailed(Fault(PROBLEM), model=-1), "no model -1"),
    "a reply as the user": (IN_TURN, e.ModelReplied(HELLO), "a reply is an assistant"),
    "calls under the wrong role": (
        IN_TURN,
        e.ModelReplied(Message("assistant", (CALL,))),
        "a reply",
    ),
    "a truncated call": (IN_TURN, e.ModelReplied(ASKS, "truncated"), "unfinished reply"),
    "an empty call id": (IN_TURN, e.ModelReplied(from_model((ToolCall("", "a"),))), "empty or"),
    "one id twice in a reply": (IN_TURN, e.ModelReplied(from_model((CALL, CALL))), "or taken"),
    "an id from an earlier reply": (FINISHED, e.ModelReplied(ASKS), "or taken"),
    # Calls.
    "screening an unknown call": (NEW_CALL, e.CallScreened("c9", False), "'c9' is not waiting"),
    "screening away an approval": (AWAITING, e.CallScreened("c1", False), "awaits a verdict"),
    "approving an unknown call": (AWAITING, e.CallApproved("c9"), "not awaiting approval"),
    "approving before screening": (NEW_CALL, e.CallApproved("c1"), "not awaiting approval"),
    "approving twice": (APPROVED, e.CallApproved("c1"), "not awaiting approval"),
    "denying what is approved": (APPROVED, e.CallDenied("c1"), "not awaiting approval"),
    "starting an unknown call": (NEW_CALL, e.ToolStarted("c9"), "not ready to start"),
    "starting without approval": (AWAITING, e.ToolStarted("c1"), "not ready to start"),
    "starting when denied": ([*AWAITING, e.CallDenied("c1")], e.ToolStarted("c1"), "not ready"),
    "starting twice": (RUNNING, e.ToolStarted("c1"), "not ready to start"),
    "starting a finished call": (HALF_DONE, e.ToolStarted("c1"), "not ready to start"),
    "a result for no call": (RUNNING, e.ToolFinished(ToolResult("c9", "")), "'c9' is not open"),
    "a second result": (HALF_DONE, e.ToolFinished(RESULT, "not_run"), "'c1' is not open"),
    "a result without a start": (APPROVED, e.ToolFinished(RESULT), "is not running"),
    "a result after a takeover": ([*RUNNING, e.DriverStarted()], e.ToolFinished(RESULT), "running"),
    "a result after the last": (FINISHED, e.ToolFinished(RESULT), "at this point of a turn"),
    "an abstract event of a call": (RUNNING, e.CallEvent(), "no event of a call"),
    "screening to a list": (NEW_CALL, e.CallScreened("c1", True, checked="[]"), "a JSON object"),
    "editing to a list": (AWAITING, e.CallApproved("c1", arguments="[]"), "a JSON object"),
    # Waits, and the background.
    "deferring before the start": (APPROVED, e.CallDeferred("c1"), "is not running"),
    "deferring twice": (DEFERRED, e.CallDeferred("c1"), "is not running"),
    "starting a deferred call": (DEFERRED, e.ToolStarted("c1"), "not ready to start"),
    "a deferred call's own result": (DEFERRED, e.ToolFinished(RESULT), "is not running"),
    "resolving before the start": (APPROVED, e.CallResolved(RESULT), "not waiting for a result"),
    "resolving twice": ([*DEFERRED, e.CallResolved(RESULT)], e.CallResolved(RESULT), "not waiting"),
    "the background before screening": (NEW_CALL, e.CallBackgrounded(RESULT), "not been screened"),
    "the background twice": (SENT_AWAY, e.CallBackgrounded(RESULT), "not been screened"),
    "a notice before the end": (SENT_AWAY, NOTICE, "has not ended in the background"),
    "a second notice": (ANNOUNCED, NOTICE, "has had its notice"),
    "a second result in the background": (ANNOUNCED, e.ToolFinished(RESULT), "is not open"),
    "an import over a background call": (
        [*SENT_AWAY, e.TurnEnded(1, PROBLEM)],
        e.Imported(()),
        "open in the background",
    ),
    # Children.
    "a subagent before the start": (APPROVED, CHILD, "not waiting for a subagent"),
    "a second subagent": (DELEGATED, CHILD, "not waiting for a subagent"),
    "a child of no known kind": (OPEN, e.ChildStarted("x", Config(), "", CHUNK), "names no child"),
    "a summary without a chunk": (OPEN, e.ChildStarted("summary", Config(), ""), "no chunk"),
    "a child without a model": (
        RUNNING,
        e.ChildStarted("call:c1", Config(models=()), "Help"),
        "needs a model",
    ),
    "a step of no child": (RUNNING, e.ChildStep("call:c1", e.Nudged("Go")), "no child named"),
    "a step after its end": (CHILD_ENDED, e.ChildStep("call:c1", e.Nudged("Go")), "no child named"),
    "input for a child": (DELEGATED, e.ChildStep("call:c1", e.InputQueued(HELLO)), "in a child"),
    "a child's impossible step": (DELEGATED, e.ChildStep("call:c1", e.TurnEnded(1)), "no answer"),
    "a parent's id in a child": (DELEGATED, e.ChildStep("call:c1", e.ModelReplied(ASKS)), "taken"),
    "a result before the subagent's end": (DELEGATED, e.ToolFinished(RESULT), "has not ended"),
    "resolving a subagent's call": (DELEGATED, e.CallResolved(RESULT), "not waiting for a result"),
    # Agents.
    "an agent without a model": (OPEN, e.Configured(Config(models=())), "needs a model"),
    "another agent's config": (OPEN, e.Configured(Config("billing")), "the active agent is"),
    "the next agent's, with calls open": (
        [*RUNNING, e.Transferred("billing")],
        e.Configured(Config("billing")),
        "the active agent is 'assistant'",
    ),
    "a transfer from nobody": ([e.Opened()], e.Transferred("billing"), "a transfer goes"),
    "a transfer to oneself": (OPEN, e.Transferred("assistant"), "a transfer goes"),
    # The history.
    "withdrawing past the end": (FAILED, e.Withdrawn(1), "no position 1"),
    "withdrawing before the start": (FAILED, e.Withdrawn(-1), "no position -1"),
    "withdrawing within a turn": (IN_TURN, e.Withdrawn(0), "at this point of a turn"),
    "withdrawing backwards": (ANSWERED, e.Withdrawn(2, stop=1), "no position 2"),
    "postponing with no outage": (IN_TURN, e.TurnPostponed(9, Problem("x", "y")), "no provider"),
    "retrying what is not postponed": (IN_TURN, e.RetryDue(), "has not been postponed"),
    "leaving out with no fault": (IN_TURN, e.LeftOut("reasoning"), "nothing has gone wrong"),
    "a blank summary": (ANSWERED, e.Summarized(" ", 4), "the summary is empty"),
    "a summary of nothing": (ANSWERED, e.Summarized("s", 0), "cannot be cut at 0"),
    "a summary past the end": (ANSWERED, e.Summarized("s", 5), "cannot be cut at 5"),
    "a cut between call and result": (ANSWERED, e.Summarized("s", 2), "cannot be cut at 2"),
    "a summary of the running turn": (FINISHED, e.Summarized("s", 1), "cannot be cut at 1"),
    "the same summary again": ([*ANSWERED, e.Summarized("s", 4)], e.Summarized("s", 4), "cut at 4"),
    "asking for such a cut": (ANSWERED, e.CompactionRequested(2), "cannot happen"),
    "distilling past the end": (ANSWERED, e.Distilled(5), "no undistilled position 5"),
    "distilling backwards": ([*ANSWERED, e.Distilled(4)], e.Distilled(3), "no undistilled"),
    "an import with an open call": (OPEN, e.Imported((HELLO, ASKS)), "do not pair up"),
    "an import with a lone result": (OPEN, e.Imported((from_tool(RESULT),)), "do not pair up"),
    "an import of a list as state": (OPEN, e.Imported((), state="[]"), "JSON objects"),
    "an import of broken metadata": (OPEN, e.Imported((), metadata="{"), "JSON objects"),
    # Programs and rewinds.
    "a program's cut reply": (WORKFLOW, e.ModelReplied(ANSWER, stop="truncated"), "whole answer"),
    "a program that goes on when halted": (HALTED, e.ModelReplied(ASKS), "has ended"),
    "a step after an unknown outcome": (WORKFLOW, e.ProgramRan(1), "no outcome 1"),
    "a program that fails twice": (HALTED, e.ProgramFailed(PROBLEM), "failed already"),
    "a rewind with input queued": (QUEUED, e.Rewound(3, since=4, position=0), "open work"),
    "a rewind between call and result": (
        ANSWERED,
        e.Rewound(3, since=4, position=2),
        "cannot be cut at 2",
    ),
    "a rewind to a list as state": (
        ANSWERED,
        e.Rewound(3, since=4, position=0, state="[]"),
        "a JSON object",
    ),
}


@pytest.mark.parametrize(("log", "event", "reason"), CASES.values(), ids=CASES)
def test_the_event_is_rejected(log, event, reason):
    state = replay(log).unwrap()
    rejected = reduce(state, event).failure()
    assert reason in rejected.reason
    assert state == replay(log).unwrap()
    assert replay([*log, event, e.Paused()]) == Failure(Rejected(event, rejected.reason))


def test_a_rejection_names_its_event():
    rejected = reduce(State(), e.TurnStarted(seq=1)).failure()
    assert str(rejected) == "event 1 (TurnStarted) is rejected: there is nothing to answer"


@pytest.mark.parametrize("event", [e.Reset(), e.Imported(()), e.Forked("parent")])
def test_only_a_fresh_start_follows_the_end(event):
    assert not replay([*ANSWERED, e.Ended(), event]).unwrap().ended
