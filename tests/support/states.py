"""Short ways to bring the pure core to a state, event by event."""

from turnfold import ToolCall, ToolResult
from turnfold.core import (
    AwaitTools,
    Config,
    Problem,
    Record,
    StartTurn,
    ToolSpec,
    build_request,
    decide,
    reduce,
    replay,
)
from turnfold.core.machine.decider import agenda
from turnfold.core.values import events as e
from turnfold.core.values.config import SubagentSpec
from turnfold.core.values.messages import from_model, said

HELLO = e.InputQueued(said("user", "Hello"))
ANSWER = e.ModelReplied(said("assistant", "Hi"))
ANSWERED = [ANSWER, e.TurnEnded(1)]
PROBLEM = Problem("model_error", "no")
PAY = ToolSpec("pay")
CLERK = ToolSpec("clerk", subagent=SubagentSpec(asks=True))


def opened(*events, **config):
    return replay([e.Opened(), e.Configured(Config(**config)), *events]).unwrap()


def in_turn(*events, **config):
    """The state after these events, in a first turn that answers "Hello"."""
    return opened(HELLO, e.TurnStarted(), *events, **config)


def after(state, *events):
    for event in events:
        state = reduce(state, event).unwrap()
    return state


def settled(state):
    """The state after all that the rules do by themselves."""
    while isinstance(command := decide(state), Record | StartTurn):
        state = after(state, *command.events)
    return state


def work(state):
    """All that a driver has to do, at any depth, besides wait."""
    return [action for action in agenda(state) if action.command != AwaitTools()]


def queued(text, **fields):
    return e.InputQueued(said("user", text), **fields)


def asks(id, arguments="{}", name="pay", **fields):
    return e.ModelReplied(from_model((ToolCall(id, name, arguments),)), **fields)


def asks_all(**tools_by_id):
    return e.ModelReplied(from_model(tuple(ToolCall(*each) for each in tools_by_id.items())))


def runs(id, content="done", outcome="ran"):
    return [e.ToolStarted(id), e.ToolFinished(ToolResult(id, content), outcome)]


def backgrounded(id, name="pay"):
    stand_in = ToolResult(id, "under way")
    return [asks(id, name=name), e.CallScreened(id, False), e.CallBackgrounded(stand_in)]


def delegates(id, *, at=0, tools=(PAY,)):
    child = e.ChildStarted(f"call:{id}", Config("clerk", tools=tools), "Do it", at=at)
    return [e.ToolStarted(id, at=at), child]


def inside(id, *events):
    """As the events of the subagent that serves this call."""
    return [e.ChildStep(f"call:{id}", event, at=event.at) for event in events]


def texts(messages):
    return [it.tool_result.content if it.tool_result else it.text for it in messages]


def failure_in(command):
    [ended] = command.events
    return ended.problem.kind


def sent(state):
    """The texts of the next request."""
    return texts(build_request(settled(state)).messages)
