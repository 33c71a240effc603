"""A log as the checks read it: each event with the conversation or child that it belongs to."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from returns.result import Failure

from turnfold.core.context.request import build_request
from turnfold.core.machine import tree
from turnfold.core.machine.reducer import reduce
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.config import Config
from turnfold.core.values.messages import Message

Breach = tuple[e.Event, str]  # the event as it is in the log, and what is wrong with it


class Step(NamedTuple):
    logged: e.Event
    path: tree.Path
    event: e.Event  # unwrapped
    root: State  # after it
    sent: Sequence[Message]  # the request, if it is a model call


def replayed(events: Sequence[e.Event]) -> tuple[list[Step], list[Breach]]:
    """The steps up to the first event that is rejected, and that rejection."""
    root = State()
    steps: list[Step] = []
    past: dict[tuple[tree.Path, int], State] = {}  # by its own `seq`, which `basis` names
    for logged in events:
        if isinstance(after := reduce(root, logged), Failure):
            return steps, [(logged, f"it cannot be replayed: {after.failure().reason}")]
        (path, event), before, root = tree.unnest(logged), root, after.unwrap()
        sent: Sequence[Message] = ()
        if isinstance(event, e.ModelCalled) and (state := tree.at_path(before, path)):
            is_earlier = 0 < event.basis < state.seq
            sent = build_request(past[path, event.basis] if is_earlier else state).messages
        past.update(((at, state.seq), state) for at, state in tree.walk(root))
        steps.append(Step(logged, path, event, root, sent))
    return steps, []


def with_configs(events: Iterable[e.Event]) -> Iterator[tuple[e.Event, tree.Path, e.Event, Config]]:
    """Each event, its path, the event unwrapped, and the config there."""
    configs: dict[tree.Path, Config] = {}
    for logged in events:
        path, event = tree.unnest(logged)
        if isinstance(event, e.Configured):
            configs[path] = event.config
        elif isinstance(event, e.ChildStarted):
            configs[*path, event.child] = event.config
        yield logged, path, event, configs.get(path) or Config()
