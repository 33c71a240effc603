"""Time travel: a log as the states that it passed through, and the request at each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from attrs import evolve
from returns.result import Failure, Result, Success

from ... import groups
from ...context.request import build_request
from ...groups.events import GroupStep
from ...kinds import GROUP, kind_of
from ...log.codec import to_data
from ...machine import tree
from ...machine.decider import decide
from ...machine.reducer import Rejected, step
from ...machine.state import State
from ...machine.transitions import Impossible
from ...providers import encode_request
from ...values import events as e
from ...values.commands import CallModel
from ...values.exchange import Request
from ...values.frozen import copy_with
from ...values.jsontext import dump
from ...values.messages import Message, from_tool
from ...values.problem import Problem


class Basis(NamedTuple):
    """The state that a request is built from, and the event of the log that led to it."""

    seq: int
    state: State


class Moment(NamedTuple):
    """One event, and what it did.

    `event`, `before` and `state` are those of the conversation that it happened in: the child at
    `path`, or the `root`. In a group, the root is the latest episode.
    """

    seq: int
    logged: e.Event
    event: e.Event
    before: State
    state: State
    group: groups.GroupState | None
    basis: Basis | None  # of a model call
    path: tree.Path
    root: State

    @property
    def side_task(self) -> str | None:
        """The name of its child, if that is a summary or the distiller."""
        return self.path[-1] if self.path and e.served_call(self.path[-1]) is None else None


class LazyRequest(NamedTuple):
    """A request, before it is built."""

    basis: Basis
    model: int
    streamed: bool
    outcome: int | None  # the `seq` of its reply or failure; None if the log has neither

    def request(self) -> Request:
        return build_request(self.basis.state, self.model, stream=self.streamed)


def request_at(events: Sequence[e.Event], seq: int) -> Result[Request, Problem]:
    """The request of the model call that event `seq` records, or else of the latest one begun."""
    if problem := out_of_range(events, seq):
        return Failure(problem)
    moments = unfold(events)
    if isinstance(moments, Problem):
        return Failure(moments)
    lazy = lazy_requests(moments)[seq - 1]
    if lazy is None:
        return Failure(Problem("invalid_input", f"no request had been made by event {seq}"))
    return Success(lazy.request())


def request_body(request: Request) -> bytes:
    """The bytes that go to the provider. A model with no wire format gets the log's own JSON."""
    if request.model.dialect is not None:
        return encode_request(request)
    tools = [to_data(tool) for tool in request.tools]
    head = dump({"model": str(request.model), "system": request.system, "tools": tools})
    messages = [each.derive("neutral", _neutral) for each in request.messages]
    return b'%b,"messages":[%b]}' % (head[:-1].encode(), b",".join(messages))


def _neutral(message: Message) -> bytes:
    """Less what a result notes for programs, which no model is told."""
    if (result := message.tool_result) is not None:
        message = from_tool(evolve(result, is_json=False, is_lost=False))
    return dump(to_data(message)).encode()


def out_of_range(events: Sequence[e.Event], seq: int) -> Problem | None:
    if type(seq) is int and 1 <= seq <= len(events):
        return None
    return Problem("invalid_input", f"there is no event {seq!r}: the log has {len(events)}")


def unfold(events: Sequence[e.Event]) -> list[Moment] | Problem:
    """Every moment of a conversation's log or a group's. States share their histories."""
    moments: list[Moment] = []
    passed: dict[tree.Path, list[Basis]] = {}  # each conversation's states, by its own `seq`
    root, whole = State(), GROUP.empty if kind_of(events) is GROUP else None
    for seq, logged in enumerate(events, 1):
        old_root, event = root, logged
        after = step(root, logged) if whole is None else groups.step(whole, logged)
        if isinstance(after, Impossible):
            return Problem("corrupt_log", str(Rejected(logged, after.reason)))
        if isinstance(after, State):
            root = after
        else:
            if whole and whole.episode and isinstance(logged, GroupStep):
                event = groups.unwrap(whole.episode, logged)
            whole, root = after, after.episode.state if after.episode else State()
        path, event, before, state = _innermost(event, old_root, root)
        basis = None
        is_request = not (before.turn and before.turn.run)  # a program is sent none
        if (
            isinstance(event, e.ModelCalled)
            and is_request
            and (basis := _basis(event, passed[path])) is None
        ):
            return Problem("corrupt_log", f"event {seq} has no request at its basis {event.basis}")
        if root is not old_root:
            _note_states(passed, path, Basis(seq, root))
        moments.append(Moment(seq, logged, event, before, state, whole, basis, path, root))
    return moments


def _innermost(
    outer: e.Event, before: State, after: State
) -> tuple[tree.Path, e.Event, State, State]:
    path, event = tree.unnest(outer)
    old, new = tree.at_path(before, path) or State(), tree.at_path(after, path) or State()
    if path:
        event = copy_with(event, seq=new.seq, id=outer.id, at=outer.at, epoch=outer.epoch)
    if isinstance(event, e.ChildStarted):  # the first moment of the child
        return (*path, event.child), event, State(), new.children[event.child].state
    return path, event, old, new


def _note_states(passed: dict[tree.Path, list[Basis]], path: tree.Path, root: Basis) -> None:
    """A child's event is a step of each conversation above it too."""
    for above in (path[:depth] for depth in range(len(path) + 1)):
        state = tree.at_path(root.state, above) or State()
        # A new episode, or a new child of the same name, starts again from nothing.
        states = passed.setdefault(above, [])
        states[max(state.seq - 1, 0) :] = [Basis(root.seq, state)] if state.seq else []


def _basis(event: e.ModelCalled, own: list[Basis]) -> Basis | None:
    if not 0 <= event.basis <= len(own):
        return None
    basis = own[event.basis - 1]  # an event that was made without a driver has 0: the one before
    return basis if event.model < len(basis.state.config.models) else None


def lazy_requests(moments: Sequence[Moment]) -> list[LazyRequest | None]:
    """The request at each moment, in the conversation that the moment belongs to."""
    by_path: dict[tree.Path, list[Moment]] = {}
    for moment in moments:
        by_path.setdefault(moment.path, []).append(moment)
    found = {path: iter(list(_lazy_requests(own))) for path, own in by_path.items()}
    return [next(found[moment.path]) for moment in moments]


def _lazy_requests(moments: Sequence[Moment]) -> Iterator[LazyRequest | None]:
    """A call that a crash or a cancel cut off left no event, but `decide` says that it was due."""
    recorded = (
        LazyRequest(moment.basis, moment.event.model, moment.event.streamed, moment.seq)
        for moment in moments
        if moment.basis is not None and isinstance(moment.event, e.ModelCalled)
    )
    latest, upcoming = None, next(recorded, None)
    for moment, following in zip(moments, [*moments[1:], moments[-1]], strict=True):
        if upcoming is not None and upcoming.basis.seq <= moment.seq:
            latest = upcoming
            if moment.seq == upcoming.outcome:
                upcoming = next(recorded, None)
        elif moment.state is not moment.before and isinstance(
            due := decide(moment.state), CallModel
        ):
            stream, neighbour = moment.state.config.models[due.model].stream, upcoming or latest
            if stream is None:  # up to the reader of the deltas, who is seldom replaced
                stream = neighbour is not None and neighbour.streamed
            # Nothing is sent before the agent's functions have been asked.
            ready = following if isinstance(following.event, e.Prepared) else moment
            latest = LazyRequest(Basis(ready.seq, ready.state), due.model, stream, None)
        yield latest
