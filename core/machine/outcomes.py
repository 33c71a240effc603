"""What an effect has brought back, as the events that record it.

Others write to the log while an effect is under way, so its outcome may have lost its point.
"""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import get_args

from ..context.pairing import unique_call_ids
from ..context.request import window_start
from ..values import commands as c
from ..values import events as e
from ..values import results
from ..values.exchange import Fault, Nature, Response, StopReason, Usage
from ..values.frozen import copy_with
from ..values.jsontext import clean, parse
from ..values.messages import (
    Message,
    Part,
    Text,
    ToolCall,
    checked_json,
    is_from_model,
    with_checked,
)
from ..values.problem import Problem
from . import tree
from .decider import Action
from .ledger import CALLS
from .policy.repeats import is_same, of_path, refusal_to_repeat
from .state import Call, State

_STOPS = get_args(StopReason)
_NATURES = get_args(Nature)


def recognised(answer: object) -> Response | Fault:
    """A model of the user's own may give anything. What the log could not hold is a failure."""
    if isinstance(answer, Response):
        if (flaw := _flaw_in(answer)) is None:
            return answer
    elif isinstance(answer, Fault):
        is_sound = isinstance(answer.problem, Problem) and isinstance(answer.usage, Usage)
        if is_sound and answer.nature in _NATURES:
            return answer
        flaw = "a Fault of no known kind"
    else:
        flaw = f"{type(answer).__name__}, and not a Response or a Fault"
    return Fault(Problem("invalid_response", f"the model gave {flaw}"))


def _flaw_in(response: Response) -> str | None:
    message = response.message
    if response.stop not in _STOPS:
        return f"the unknown stop reason {response.stop!r}"
    if not isinstance(response.usage, Usage):
        return "a usage that is no Usage"
    if not isinstance(message, Message) or not is_from_model(message):
        return "a reply that is no assistant's Message"
    for part in message.parts:
        if not isinstance(part, Part):
            return f"a reply with {type(part).__name__} as a part"
    return None


def of_model(
    state: State,
    answer: Response | Fault,
    model: int,
    *,
    streamed: bool = False,
    took_ms: int = 0,
    jitter: float = 0.0,
    cost: Decimal | None = None,
    guarded: e.Guarded | None = None,
) -> e.ModelReplied | e.ModelFailed:
    """The answer to the request that was built from `state`. Its call ids are still raw."""
    basis = state.seq
    if isinstance(answer, Response):
        return e.ModelReplied(
            to_store(answer),
            answer.stop,
            answer.usage,
            answer.context_tokens,
            window_start(state),
            model=model,
            basis=basis,
            streamed=streamed,
            took_ms=took_ms,
            cost=cost,
            guarded=guarded,
        )
    return e.ModelFailed(
        answer, jitter, model=model, basis=basis, streamed=streamed, took_ms=took_ms, cost=cost
    )


def to_store(response: Response) -> Message:
    message = response.message
    if response.stop in ("truncated", "refused"):
        # A call that was cut short is never run, repaired or stored. Nor is half a thought.
        texts = (Text(part.text) for part in message.parts if isinstance(part, Text))
        return Message("assistant", tuple(texts))
    for part in message.parts:
        if isinstance(part, ToolCall) and checked_json(part) is not None:  # that is ours to say
            parts = (
                with_checked(it, None) if isinstance(it, ToolCall) else it for it in message.parts
            )
            return Message(message.role, tuple(parts))
    return message


class _CallIds:
    def __init__(self, root: State) -> None:
        self._root = root

    def __contains__(self, id: object) -> bool:
        return CALLS.peek(self._root, str(id)) is not None

    def __len__(self) -> int:
        return self._root.seq  # no count, but it grows with them


def with_unique_ids(root: State, event: e.ModelReplied) -> e.ModelReplied:
    """Call ids are unique across the whole log, children included."""
    message = unique_call_ids(event.message, _CallIds(root))
    if root.snapshot_seq:
        CALLS.require(root, (call.id for call in message.tool_calls))
    return event if message is event.message else copy_with(event, message=message)


def has_been_prepared(state: State) -> bool:
    """Whether an agent's functions have left anything in its requests."""
    return bool(state.setup.instructions or state.setup.disabled_tools)


def of_preparing(state: State, instructions: str, disabled: tuple[str, ...]) -> list[e.Event]:
    """Only changes are logged."""
    changed = None if clean(instructions) == state.setup.instructions else clean(instructions)
    is_same = changed is None and disabled == state.setup.disabled_tools
    return [] if is_same else [e.Prepared(changed, disabled)]


def of_screening(
    state: State, call: Call, request: ToolCall, needs_approval: bool, guarded: e.Guarded | None
) -> e.CallScreened:
    """`request` is the call as it would now run, and `needs_approval` what its tool's rule said."""
    id, checked, before = request.id, checked_json(request), checked_json(call.request)
    is_replaced = guarded is not None and guarded.action == "replaced"
    new_id = None
    if call.approval is not None:  # an approval covers only what its approver saw
        has_changed = is_replaced or (
            before is not None and parse(before) != request.checked_arguments
        )
        needs_approval = has_changed or call.status == "awaiting"
        new_id = f"{id}-{state.seq}" if has_changed else None
    is_fixed = needs_approval or call.approval is not None or guarded is not None
    return e.CallScreened(
        id,
        needs_approval,
        arguments=request.arguments_json if is_replaced else None,
        checked=checked if is_fixed else None,
        new_id=new_id,
        guarded=guarded,
    )


def is_overtaken(action: Action, root: State) -> bool:
    """Whether an effect has lost its point since it was decided, as after a cancel."""
    began, now = action.state, tree.at_path(root, action.path)
    if now and isinstance(action.command, c.Delegate) and _would_repeat(action, root):
        return True
    if now is began:
        return False
    if now is None or now.ended or now.setup.restarted_seq != began.setup.restarted_seq:
        return True
    match action.command:
        case c.RunTools() as command:
            running = now.call(command.calls[0].id)
            return running is None or running.status != "running"
        case c.ScreenCall(call) | c.Delegate(call) | c.GuardResult(call):
            return now.call(call.id) != began.call(call.id)
        case c.GuardInput(queued):
            return queued not in now.inbox
        case _:
            return (began.turn and began.turn.number) != (now.turn and now.turn.number)


def _would_repeat(action: Action, root: State) -> bool:
    """A subagent starts only once its prompt is made, and its call may be uncertain by then."""
    call = action.call
    tool = action.state.tool_of(call) if call and call.background is None else None
    if call is None or tool is None:
        return False
    inherited = of_path(root, action.path)
    return refusal_to_repeat(call.request, inherited, partial(is_same, tool=tool)) is not None


def is_held_up(due: Action, in_flight: Iterable[Action], root: State) -> bool:
    """Tools run side by side. Any other effect is awaited before its line of work goes on."""
    return any(
        (action.path, action.is_background) == (due.path, due.is_background)
        and not isinstance(action.command, c.RunTools)
        and not is_overtaken(action, root)
        for action in in_flight
    )


def to_record(action: Action, events: Sequence[e.Event], root: State) -> list[e.Event]:
    """An effect's events, as the root's log is to hold them now."""
    if is_overtaken(action, root):
        return [] if root.ended else bills(action, events)
    recorded: list[e.Event] = []
    for event in events:
        if isinstance(event, e.ModelReplied):
            event = with_unique_ids(root, event)
        elif isinstance(event, e.ToolFinished) and isinstance(action.command, c.RunTools):
            maker, id = tree.at_path(root, action.path), event.result.call_id
            if maker and (call := maker.call(id)) and call.resolution:  # which came first, and wins
                event = e.CallDeferred(id)
        # Only the root has values, which a subagent's tools share, and stray bills.
        is_roots = not action.path or isinstance(event, e.ValueSet | e.ReplyDiscarded)
        recorded += [event] if is_roots else tree.nest(action.path, [event])
    return recorded


def if_cut_off(action: Action, events: Sequence[e.Event]) -> Sequence[e.Event]:
    """Its driver was cancelled before it could store them. A call keeps its result."""
    return events if isinstance(action.command, c.RunTools) else bills(action, events)


def with_outputs(events: Iterable[e.Event], outputs: Mapping[str, str]) -> list[e.Event]:
    """A result that says "outcome unknown" ends with what its tool had put out, by call id."""
    kept = []
    for path, event in map(tree.unnest, events):
        if isinstance(event, e.ToolFinished) and (output := outputs.get(event.result.call_id)):
            event = copy_with(event, result=results.with_output(event.result, output))
        kept += tree.nest(path, [event])
    return kept


def bills(action: Action, events: Iterable[e.Event]) -> list[e.Event]:
    """All that is kept of an outcome that is thrown away: what the model was paid for it."""
    config = action.state.config
    kept: list[e.Event] = []
    for event in events:
        if isinstance(event, e.ModelReplied | e.ModelFailed) and event.billed.total_tokens:
            model = str(config.models[event.model])
            event = e.ReplyDiscarded(config.name, model, event.billed, event.cost)
        if isinstance(event, e.ReplyDiscarded):
            kept.append(event)
    return kept
