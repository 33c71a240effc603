"""Time travel: a log as the states that it passed through, and the request at each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from returns.result import Failure, Result, Success

from turnfold.core.context.request import build_request
from turnfold.core.formats.codec import to_data
from turnfold.core.formats.dialects import encode_request
from turnfold.core.machine import groups as group
from turnfold.core.machine.decider import decide
from turnfold.core.machine.groups.events import GroupStep
from turnfold.core.machine.reducer import Rejected, step
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.commands import CallModel
from turnfold.core.values.exchange import Request
from turnfold.core.values.jsontext import dump
from turnfold.core.values.problem import Problem


class Moment(NamedTuple):
    """One event, and what it did. In a group, `event` and the states are the latest episode's."""

    seq: int
    logged: e.Event
    event: e.Event
    before: State
    state: State
    group: group.GroupState | None
    basis: "Moment | None"  # of a model call: the moment that its request was built from


class Asking(NamedTuple):
    """A request, before it is built."""

    basis: Moment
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
    asking = list(askings(moments))[seq - 1]
    if asking is None:
        return Failure(Problem("invalid_input", f"no request had been made by event {seq}"))
    return Success(asking.request())


def request_body(request: Request) -> bytes:
    """The bytes that go to the provider. A model with no wire format gets the log's own JSON."""
    if request.model.dialect is not None:
        return encode_request(request)
    tools = [to_data(tool) for tool in request.tools]
    head = dump({"model": str(request.model), "system": request.system, "tools": tools})
    messages = [each.derive("neutral", _neutral) for each in request.messages]
    return b'%b,"messages":[%b]}' % (head[:-1].encode(), b",".join(messages))


def _neutral(message: object) -> bytes:
    return dump(to_data(message)).encode()


def out_of_range(events: Sequence[e.Event], seq: int) -> Problem | None:
    if type(seq) is int and 1 <= seq <= len(events):
        return None
    return Problem("invalid_input", f"there is no event {seq!r}: the log has {len(events)}")


def unfold(events: Sequence[e.Event]) -> list[Moment] | Problem:
    """Every moment of a conversation's log or a group's. States share their histories."""
    moments: list[Moment] = []
    own: list[Moment] = []  # those of the conversation, or of the latest episode
    state, whole = State(), group.GroupState() if group.is_group_log(events) else None
    for seq, logged in enumerate(events, 1):
        before, event = state, logged
        after = step(state, logged) if whole is None else group.step(whole, logged)
        if isinstance(after, str):
            return Problem("corrupt_log", str(Rejected(logged, after)))
        if isinstance(after, State):
            state = after
        else:
            whole = after
            state = whole.episode.state if whole.episode else State()
            if whole.episode and isinstance(logged, GroupStep):
                event = whole.episode.events[-1]
        del own[state.seq :]  # a new episode starts again from nothing
        basis = None
        if isinstance(event, e.ModelCalled) and (basis := _basis(event, own)) is None:
            return Problem("corrupt_log", f"event {seq} has no request at its basis {event.basis}")
        moments.append(Moment(seq, logged, event, before, state, whole, basis))
        if state.seq > len(own):
            own.append(moments[-1])
    return moments


def _basis(event: e.ModelCalled, own: list[Moment]) -> Moment | None:
    if not 0 <= event.basis <= len(own):
        return None
    basis = own[event.basis - 1]  # an event that was made without a driver has 0: the one before
    return basis if event.model < len(basis.state.config.models) else None


def askings(moments: Sequence[Moment]) -> Iterator[Asking | None]:
    """The request at each moment.

    A call that a crash or a cancel cut off left no event, but `decide` still says that it was due.
    """
    recorded = (
        Asking(moment.basis, moment.event.model, moment.event.streamed, moment.seq)
        for moment in moments
        if moment.basis is not None and isinstance(moment.event, e.ModelCalled)
    )
    latest, upcoming = None, next(recorded, None)
    for moment in moments:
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
            latest = Asking(moment, due.model, stream, None)
        yield latest
