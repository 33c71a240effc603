"""What the driver and its effects work with, and where tracing attaches to them."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol

from attrs import Factory, define, frozen

from turnfold.adapters.tools import RunContext
from turnfold.core.groups import GroupState
from turnfold.core.groups.events import GroupStep
from turnfold.core.machine import outcomes, tree
from turnfold.core.machine.decider import Action
from turnfold.core.machine.state import State
from turnfold.core.values.events import Event, ModelFailed, ModelReplied, ToolFinished
from turnfold.core.values.exchange import Fault, Request, Response
from turnfold.core.values.messages import ToolCall

from .execution import Executions
from .log import Log
from .observer import Observer
from .registry import BuiltAgent, Registry

Answer = tuple[Response | Fault, ModelReplied | ModelFailed]  # as the guards have left it


class Tracer(Protocol):
    """The spans of one conversation object. Until tracing is turned on, there is none."""

    def follow(self, state: State) -> None:
        """The log has grown while we drive it."""

    def stop(self, state: State) -> None:
        """We have stopped driving."""

    def raised(self, call: ToolCall, error: BaseException) -> None:
        """The error result that this call is about to give comes of an exception."""

    async def effect(self, action: Action, work: Awaitable[list[Event]]) -> list[Event]: ...

    async def model(self, action: Action, request: Request, work: Awaitable[Answer]) -> Answer: ...


new_tracer: Callable[[str], Tracer] | None = None


def tracer_for(conversation_id: str) -> Tracer | None:
    return None if new_tracer is None else new_tracer(conversation_id)


@frozen
class Runtime:
    """All that the work on one conversation needs."""

    log: Log[Any]
    registry: Registry
    observer: Observer
    deps: Any = None
    episode: int = 0  # in a group's log: the `seq` of the episode that is the conversation
    tracer: Tracer | None = Factory(lambda self: tracer_for(self.log.id), True)
    own_inputs: set[int] = Factory(set)  # the unanswered ones that this object has stored
    # By the id of a running call: how to get what its tool has put out so far.
    outputs: dict[str, Callable[[], str]] = Factory(dict)
    executions: Executions = Factory(lambda self: Executions(self.log.clock), True)

    @property
    def state(self) -> State:
        state: State = self.conversation_in(self.log.state) if self.episode else self.log.state
        return state

    def conversation_in(self, whole: State | GroupState) -> State:
        if isinstance(whole, State):
            return whole
        # An episode that another has followed is as good as gone.
        return (
            whole.episode.state if whole.episode and whole.episode.seq == self.episode else State()
        )

    def wrapped(self, event: Event) -> Event:
        return GroupStep(event) if self.episode else event

    def with_outputs(self, events: Sequence[Event]) -> Sequence[Event]:
        """Each of our calls that these events cut off keeps what its tool has put out so far."""
        if not self.outputs or not any(map(_ends_call, events)):
            return events
        return outcomes.with_outputs(events, {id: read() for id, read in [*self.outputs.items()]})

    def for_user(self, draft: State | None = None) -> RunContext:
        """What guards, rules and other functions of the user's are told."""
        setup = (draft or self.state).setup
        return RunContext(
            conversation_id=self.log.id, user_id=setup.user_id, deps=self.deps, values=setup.values
        )


def _ends_call(event: Event) -> bool:
    return isinstance(tree.unnest(event)[1], ToolFinished)


@define
class Effect:
    """One effect: what it is to do, and with what."""

    action: Action
    agent: BuiltAgent
    runtime: Runtime
    give_up: Callable[[Action, list[Event]], None]  # ends it with this outcome, and without waiting
    if_cancelled: Sequence[Event] = ()  # its outcome then
    root: State | None = None  # for a program's step: the draft's, which may be ahead of the log
    shown: set[str] = Factory(set)  # the types of the deltas that its model has streamed
